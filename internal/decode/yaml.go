package decode

import (
	"bytes"
	"errors"
	"io"
	"iter"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/provgate/provgate/internal/text"
)

// YAML decodes a file's first document. As with the library, a value of the wrong type does not stop the others.
func YAML(data []byte, into any) error {
	for document, err := range YAMLDocuments(data) {
		if err != nil {
			return err
		}
		return YAMLNode(document, into)
	}
	return nil
}

// YAMLDocuments yields each document as it is written, within the limits. It ends with the first error.
func YAMLDocuments(data []byte) iter.Seq2[*yaml.Node, error] {
	return func(yield func(*yaml.Node, error) bool) {
		if mostValues(data) > MaxYAMLValues {
			yield(nil, overLimit("it has more than %d values", MaxYAMLValues))
			return
		}
		aliases := expansion{anchors: map[*yaml.Node]extent{}}
		for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
			document := new(yaml.Node)
			err := decoder.Decode(document)
			switch {
			case errors.Is(err, io.EOF):
				return
			case err == nil:
				_, err = aliases.measure(document, 0)
			case IsTooDeep(err):
				err = tooDeep(MaxYAMLNesting)
			default:
				err = explainYAML(err)
			}
			if !yield(document, err) || err != nil {
				return
			}
		}
	}
}

// YAMLNode decodes what YAMLDocuments has yielded. It rearranges large mappings, so a yaml.Node in the result should
// only be decoded further, and not walked.
func YAMLNode(document *yaml.Node, into any) error {
	shorten(document)
	if err := document.Decode(into); err != nil {
		return explainYAML(err)
	}
	return nil
}

// explainYAML puts the library's first complaint on one line.
func explainYAML(err error) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	if wrong, ok := errors.AsType[*yaml.TypeError](err); ok {
		message = wrong.Errors[0]
	}
	return errors.New(strings.Join(strings.Fields(text.Cut(message, 300)), " "))
}

// mostValues counts, without parsing, the marks that can start a value.
func mostValues(data []byte) (values int) {
	for i, c := range data {
		switch c {
		case ',', '[', '{':
			values++
		case '-', ':', '?':
			if i+1 < len(data) && data[i+1] > ' ' && data[i+1] <= '~' {
				continue // part of a word
			}
			values++
			if c != '-' {
				values++ // its key
			}
		}
	}
	return values
}

// An extent is what a node comes to once its aliases are followed.
type extent struct{ values, depth int }

// An expansion adds up what aliases stand for, without following any twice.
type expansion struct {
	anchors map[*yaml.Node]extent
	aliased int
}

// bytesInValue makes a long text count as several values, since a reader may copy it for each alias.
const bytesInValue = 64

func (e *expansion) measure(node *yaml.Node, depth int) (extent, error) {
	whole := extent{values: 1 + len(node.Value)/bytesInValue}
	if node.Kind == yaml.AliasNode {
		target, closed := e.anchors[node.Alias]
		if e.aliased += target.values; !closed || e.aliased > MaxAliased {
			return whole, overLimit("its aliases stand for more than %d values", MaxAliased)
		}
		whole = target
	}
	// The document and the innermost value are no levels.
	if depth+whole.depth > MaxYAMLNesting+1 {
		return whole, tooDeep(MaxYAMLNesting)
	}
	for _, child := range node.Content {
		part, err := e.measure(child, depth+1)
		if err != nil {
			return whole, err
		}
		whole.values += part.values
		whole.depth = max(whole.depth, part.depth+1)
	}
	if node.Anchor != "" {
		e.anchors[node] = whole
	}
	return whole, nil
}

// fewKeys is how many keys the library may compare pair by pair.
const fewKeys = 32

// shorten leaves no mapping with more than a few keys. The library compares each pair, and keeps an error for each
// that is the same. So a long mapping becomes a merge of short ones, which means the same.
func shorten(node *yaml.Node) {
	for _, child := range node.Content {
		shorten(child)
	}
	if node.Kind != yaml.MappingNode || len(node.Content) <= 2*fewKeys {
		return
	}
	var own, merged []*yaml.Node
	seen := make(map[string][]*yaml.Node, len(node.Content)/2)
	for pair := range slices.Chunk(node.Content, 2) {
		key := pair[0]
		if key.Kind == yaml.AliasNode {
			key = key.Alias
			pair[0] = key
		}
		if first := seen[key.Value]; first != nil {
			node.Content = slices.Concat(first, pair) // the library objects to this, if it ever reads it
			return
		}
		seen[key.Value] = pair
		if key.ShortTag() == "!!merge" {
			merged = pair
		} else {
			own = append(own, pair...)
		}
	}
	parts := &yaml.Node{Kind: yaml.SequenceNode}
	// What the mapping itself merges comes last, since the first to give a key wins.
	for part := range slices.Chunk(append(own, merged...), 2*fewKeys) {
		parts.Content = append(parts.Content, &yaml.Node{Kind: yaml.MappingNode, Line: node.Line, Content: part})
	}
	node.Content = []*yaml.Node{{Kind: yaml.ScalarNode, Tag: "!!merge", Value: "<<"}, parts}
}
