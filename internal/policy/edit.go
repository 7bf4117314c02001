package policy

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/git-pkgs/purl"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/provgate/provgate/internal/problem"
	outside "github.com/provgate/provgate/internal/text"
)

// Policy text is edited by byte ranges, which keeps the author's comments and
// layout. hclwrite would do that too, but it slows every start of provgate.

// quote writes s as an HCL string. A variable after "kind:" stays one.
func quote(s string) string {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(s) // a string always encodes
	return strings.NewReplacer(
		":"+projectVariable, ":"+projectVariable, ":"+homeVariable, ":"+homeVariable,
		"${", "$${", "%{", "%%{", `\\`, `\\`, `\b`, `\u0008`, `\f`, `\u000c`,
	).Replace(strings.TrimSuffix(encoded.String(), "\n"))
}

func splice(text []byte, at hcl.Range, with string) []byte {
	return slices.Concat(text[:at.Start.Byte], []byte(with), text[at.End.Byte:])
}

// Load reads a policy file as it would be signed: with LF line endings, and each
// file("NAME") replaced by that file's text, so that the signature covers it.
func Load(path string) ([]byte, error) {
	text, err := readBounded(path)
	if err != nil {
		return nil, err
	}
	return Embed(path, filepath.Dir(path), text)
}

func readBounded(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, MaxSize+1)) // a pipe has no size
	if len(text) > MaxSize {
		return nil, problem.Refuse("%s: it is larger than the limit of 4 MiB for a policy", path)
	}
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, notText(path)
	}
	return text, err
}

// Embed is Load for text whose files lie in dir.
func Embed(filename, dir string, text []byte) ([]byte, error) {
	text = outside.Unix(text)
	top, err := document(filename, text)
	if err != nil {
		return nil, err
	}
	top.checkEcosystems()
	var calls []*hclsyntax.FunctionCallExpr
	_ = hclsyntax.VisitAll(top.body, func(node hclsyntax.Node) hcl.Diagnostics {
		if call, ok := node.(*hclsyntax.FunctionCallExpr); ok && call.Name == "file" && len(call.Args) == 1 {
			calls = append(calls, call)
		}
		return nil
	})
	slices.SortFunc(calls, func(a, b *hclsyntax.FunctionCallExpr) int { return b.Range().Start.Byte - a.Range().Start.Byte })
	for _, call := range calls {
		name, ok := top.value("file", call.Args[0], cty.String)
		if !ok {
			return nil, top.report()
		}
		path := name.AsString()
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		content, err := readBounded(path)
		if err == nil && bytes.Contains(content, []byte("PRIVATE KEY")) {
			err = errors.New("it holds a private key, and a policy is no secret")
		}
		if err != nil {
			top.fail(call.Range(), fmt.Errorf("cannot embed %s: %w", name.AsString(), err))
			continue
		}
		text = splice(text, call.Range(), quote(string(content)))
	}
	return text, top.report()
}

// checkEcosystems catches a block that would match nothing, and so leave a private name to the public registry.
// It is no part of Parse, because loading the purl types would slow every run.
func (b *block) checkEcosystems() {
	for _, nested := range b.body.Blocks {
		if len(nested.Labels) == 0 {
			continue
		}
		var err error
		if nested.Type == "source" {
			err = checkEcosystem(nested.Labels[0])
		} else if pattern, malformed := parsePURL(nested.Labels[0]); nested.Type == "package" && malformed == nil {
			err = checkEcosystem(pattern.Ecosystem)
		}
		if err != nil {
			b.fail(nested.DefRange(), err)
		}
	}
}

func checkEcosystem(name string) error {
	if !purl.IsKnownType(strings.ToLower(name)) {
		return problem.Fail("unknown ecosystem %q", name).Hint("write its purl type, such as npm, pypi, golang, cargo, maven or deb")
	}
	return nil
}

// A blockName is a block's type followed by its labels.
type blockName []string

func (n blockName) find(body *hclsyntax.Body) *hclsyntax.Block {
	for _, b := range slices.Backward(body.Blocks) {
		if b.Type == n[0] && slices.Equal(b.Labels, n[1:]) {
			return b
		}
	}
	return nil
}

func (n blockName) String() string {
	words := []string{n[0]}
	for _, label := range n[1:] {
		words = append(words, quote(label))
	}
	return strings.Join(words, " ")
}

func appendBlock(text []byte, name blockName, lines ...string) []byte {
	return fmt.Appendf(bytes.TrimRight(bytes.Clone(text), "\n"), "\n\n%s {\n  %s\n}\n", name, strings.Join(lines, "\n  "))
}

// addLine opens the block out, since one written on a single line can hold only one key.
func addLine(text []byte, block *hclsyntax.Block, depth int, line string) []byte {
	inner := hcl.Range{Start: block.OpenBraceRange.End, End: block.CloseBraceRange.Start}
	outer := strings.Repeat("  ", depth)
	content := strings.TrimRight(string(inner.SliceBytes(text)), " \t\n")
	if content != "" && !strings.Contains(content, "\n") {
		content = "\n " + outer + content
	}
	return splice(text, inner, fmt.Sprintf("%s\n%s  %s\n%s", content, outer, line, outer))
}

// addToList adds an item to a list in an existing block, and reports whether there is such a block.
func addToList(text []byte, path []blockName, key, item string) (edited []byte, found bool, err error) {
	top, err := syntax("sandbox.hcl", text)
	if err != nil {
		return nil, false, err
	}
	var block *hclsyntax.Block
	body := top.body
	for _, name := range path {
		if block = name.find(body); block == nil {
			return text, false, nil
		}
		body = block.Body
	}
	attribute := body.Attributes[key]
	if attribute == nil {
		return addLine(text, block, len(path)-1, fmt.Sprintf("%s = [%s]", key, quote(item))), true, nil
	}
	items, diagnostics := hcl.ExprList(attribute.Expr)
	if diagnostics.HasErrors() {
		return nil, true, diagnostics
	}
	if len(items) == 0 {
		return splice(text, attribute.Expr.Range(), "["+quote(item)+"]"), true, nil
	}
	last := items[len(items)-1].Range()
	separator := ", "
	if last.Start.Line != attribute.NameRange.Start.Line {
		separator = ",\n" + strings.Repeat(" ", last.Start.Column-1)
	}
	return splice(text, hcl.Range{Start: last.End, End: last.End}, separator+quote(item)), true, nil
}

func notText(file string) error {
	return problem.Fail("%s is not UTF-8 text", file).Hint("if it is saved as UTF-16, save it as UTF-8")
}
