package imagefile

import (
	"bytes"
	"errors"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/provgate/provgate/internal/decode"
	"github.com/provgate/provgate/internal/text"
)

// A node is YAML with its aliases and merge keys resolved. An absent one is nil.
type node struct {
	place
	kind      yaml.Kind
	tag, text string
	block     bool
	items     []*node
	keys      []string
	fields    map[string]*node
	// contested are merged mappings that follow a key of theirs. Kubernetes lets them win, against the standard.
	contested []*node
	// origin is set in Compose files, whose nodes get merged with those of others.
	origin *origin
}

func (n *node) is(kind yaml.Kind) bool { return !n.isNull() && n.kind == kind }

func (n *node) isNull() bool { return n == nil || n.tag == "!!null" || n.tag == "!reset" }

// get returns nil for a key that is absent or null.
func (n *node) get(key string) *node {
	if n == nil || n.fields[key].isNull() {
		return nil
	}
	return n.fields[key]
}

func (n *node) textOf(key string) string {
	if field := n.get(key); field != nil {
		return field.text
	}
	return ""
}

// list takes a lone value for a list of one.
func (n *node) list() []*node {
	switch {
	case n.isNull():
		return nil
	case n.kind == yaml.SequenceNode:
		return n.items
	}
	return []*node{n}
}

func (n *node) set(key string, value *node) {
	if n.fields == nil {
		n.fields = map[string]*node{}
	}
	if n.fields[key] == nil {
		n.keys = append(n.keys, key)
	}
	n.fields[key] = value
}

func (s *scan) yaml(name string, data []byte) error {
	documents, err := s.documents(name, data, nil)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(documents, isCompose) {
		return s.compose(name, data)
	}
	for _, document := range documents {
		for _, object := range document.list() {
			if err := s.kubernetes(object); err != nil {
				return err
			}
		}
	}
	return nil
}

// documents returns those that are not empty.
func (s *scan) documents(name string, data []byte, from *origin) (documents []*node, err error) {
	for raw, err := range decode.YAMLDocuments(data) {
		if errors.Is(err, decode.ErrLimit) {
			return nil, place{file: name}.fail("%w", err)
		}
		if err != nil {
			failure := place{file: name}.fail("it is not valid YAML: %s", text.Line(err.Error()))
			if action := bytes.Index(data, []byte("{{")); action >= 0 {
				failure = failure.Hint("line %d looks like a template; %s", lineAt(data, action), renderHelm)
			}
			return nil, failure
		}
		for _, content := range raw.Content {
			document, err := resolver{s, name, from}.resolve(content, false)
			if err != nil {
				return nil, err
			}
			if !document.isNull() {
				documents = append(documents, document)
			}
		}
	}
	return documents, nil
}

type resolver struct {
	scan   *scan
	file   string
	origin *origin
}

func (r resolver) resolve(raw *yaml.Node, aliased bool) (*node, error) {
	n := &node{
		place: place{r.file, raw.Line}, kind: raw.Kind, tag: raw.ShortTag(), text: raw.Value, block: raw.Style&yaml.LiteralStyle != 0,
		origin: r.origin,
	}
	if aliased {
		r.scan.aliased++
	}
	// Files that include one another share the limit.
	if r.scan.aliased > decode.MaxAliased {
		return nil, n.fail("its aliases stand for more than %d values, which is the limit", decode.MaxAliased)
	}
	if raw.Kind == yaml.AliasNode {
		return r.resolve(raw.Alias, true)
	}
	if n.tag == "!!binary" && raw.Decode(&n.text) != nil {
		return nil, n.fail("the binary value is not base64")
	}
	for _, child := range raw.Content {
		item, err := r.resolve(child, aliased)
		if err != nil {
			return nil, err
		}
		n.items = append(n.items, item)
	}
	if n.kind == yaml.MappingNode {
		return n, n.pairUp()
	}
	return n, nil
}

// pairUp turns a mapping's alternating keys and values into fields.
func (n *node) pairUp() error {
	var merged []*node
	for pair := range slices.Chunk(n.items, 2) {
		key := pair[0]
		value := pair[1]
		switch {
		case key.kind != yaml.ScalarNode: // which is how {{ x }} parses
			return unrendered(key.place)
		case key.tag == "!!merge":
			for _, other := range value.list() {
				if !other.is(yaml.MappingNode) {
					return key.fail("<< merges something that is not a mapping")
				}
				merged = append(merged, other)
				n.contested = append(n.contested, other.contested...)
				if slices.ContainsFunc(other.keys, func(key string) bool { return n.fields[key] != nil }) {
					n.contested = append(n.contested, other)
				}
			}
		case n.fields[key.text] != nil:
			return key.fail("the key %q appears twice", key.text)
		default:
			n.set(key.text, value)
		}
	}
	n.items = nil
	for _, other := range merged {
		for _, key := range other.keys {
			if n.fields[key] == nil {
				n.set(key, other.fields[key])
			}
		}
	}
	return nil
}
