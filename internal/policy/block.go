package policy

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agext/levenshtein"
	"github.com/dustin/go-humanize"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/provgate/provgate/internal/problem"
)

// The variables stand for themselves until a run fills them in.
const (
	projectVariable = "${project}"
	homeVariable    = "${home}"
)

var variables = &hcl.EvalContext{Variables: map[string]cty.Value{
	"project": cty.StringVal(projectVariable),
	"home":    cty.StringVal(homeVariable),
}}

// A block reads the keys of one HCL body and collects what is wrong with them.
// It remembers which keys were asked for, so that done can report the others as unknown.
type block struct {
	body     *hclsyntax.Body
	labels   []string
	at       hcl.Range
	keys     []string // asked for so far
	kinds    []string // block types asked for so far
	mistakes *[]mistake
}

type mistake struct {
	at  hcl.Range
	err error
}

func (b *block) fail(at hcl.Range, err error) { *b.mistakes = append(*b.mistakes, mistake{at, err}) }

func (b *block) failDiagnostics(diagnostics hcl.Diagnostics) {
	for _, d := range diagnostics {
		at := b.at
		if d.Subject != nil {
			at = *d.Subject
		}
		b.fail(at, problem.Fail("%s", strings.ToLower(d.Summary)).Hint("%s", d.Detail))
	}
}

// isPlain leaves out HCL's loops and operators: a few of them in a stranger's recipe could take all memory.
func isPlain(expr hcl.Expression) bool {
	switch expr := expr.(type) {
	case *hclsyntax.LiteralValueExpr, *hclsyntax.ScopeTraversalExpr:
		return true
	case *hclsyntax.TemplateWrapExpr:
		return isPlain(expr.Wrapped)
	case *hclsyntax.TemplateExpr:
		return !slices.ContainsFunc(expr.Parts, func(part hclsyntax.Expression) bool { return !isPlain(part) })
	}
	return false
}

// value evaluates expr, which must have the wanted type.
func (b *block) value(key string, expr hcl.Expression, want cty.Type) (cty.Value, bool) {
	if !isPlain(expr) {
		b.fail(expr.Range(), fmt.Errorf("%s takes a plain %s here", key, want.FriendlyName()))
		return cty.NilVal, false
	}
	v, diagnostics := expr.Value(variables)
	if diagnostics.HasErrors() {
		b.failDiagnostics(diagnostics)
		return v, false
	}
	if v.IsNull() || !v.Type().Equals(want) {
		b.fail(expr.Range(), fmt.Errorf("%s takes a %s here", key, want.FriendlyName()))
		return v, false
	}
	return v, true
}

func (b *block) expression(key string) hcl.Expression {
	b.keys = append(b.keys, key)
	if attribute := b.body.Attributes[key]; attribute != nil {
		return attribute.Expr
	}
	return nil
}

func (b *block) require(keys ...string) {
	for _, key := range keys {
		if b.body.Attributes[key] == nil {
			b.fail(b.at, fmt.Errorf("this block needs the key %q", key))
		}
	}
}

func (b *block) use(key string, expr hcl.Expression, use func(string) error) {
	if v, ok := b.value(key, expr, cty.String); ok {
		if err := use(v.AsString()); err != nil {
			b.fail(expr.Range(), err)
		}
	}
}

// text calls use with the string under key, if there is one.
func (b *block) text(key string, use func(string) error) {
	if expr := b.expression(key); expr != nil {
		b.use(key, expr, use)
	}
}

// list calls use with each string of the list under key, and reports whether there is one.
func (b *block) list(key string, use func(string) error) bool {
	expr := b.expression(key)
	if expr == nil {
		return false
	}
	items, diagnostics := hcl.ExprList(expr)
	if diagnostics.HasErrors() {
		b.fail(expr.Range(), problem.Fail("%s takes a list", key).Hint(`write %s = ["...", "..."]`, key))
	}
	for _, item := range items {
		b.use(key, item, use)
	}
	return true
}

func (b *block) flag(key string) bool {
	expr := b.expression(key)
	if expr == nil {
		return false
	}
	v, ok := b.value(key, expr, cty.Bool)
	return ok && v.True()
}

func (b *block) count(key string, into *int64) {
	expr := b.expression(key)
	if expr == nil {
		return
	}
	if v, ok := b.value(key, expr, cty.Number); ok {
		if *into, _ = v.AsBigFloat().Int64(); *into < 1 || !v.AsBigFloat().IsInt() {
			b.fail(expr.Range(), fmt.Errorf("%s takes a whole number above 0", key))
		}
	}
}

func (b *block) size(key string, into *int64) {
	b.text(key, func(s string) error {
		n, err := humanize.ParseBytes(s)
		if err != nil || n == 0 || n > 1<<62 {
			return problem.Fail("%q is not a size", s).Hint(`write it like "512MiB" or "2GiB"`)
		}
		*into = int64(n)
		return nil
	})
}

// duration returns nil if the key is absent.
func (b *block) duration(key string) (d *time.Duration) {
	b.text(key, func(s string) error {
		length, err := ParseDuration(s)
		d = &length
		return err
	})
	return d
}

// period leaves into as it is if the key is absent.
func (b *block) period(key string, into *time.Duration) { b.text(key, parsed(into, ParseDuration)) }

// ParseDuration is time.ParseDuration with whole days, and without negative values.
func ParseDuration(s string) (time.Duration, error) {
	d, err := time.ParseDuration(s)
	if digits, ok := strings.CutSuffix(s, "d"); ok {
		var days uint64
		days, err = strconv.ParseUint(digits, 10, 16)
		d = time.Duration(days) * 24 * time.Hour
	}
	if err != nil || d < 0 {
		return 0, problem.Fail("%q is not a length of time", s).Hint(`write it like "90s", "24h" or "7d"`)
	}
	return d, nil
}

// blocks calls read for each nested block of a type. labels shows what follows the type.
func (b *block) blocks(kind string, labels []string, read func(*block)) {
	b.kinds = append(b.kinds, kind)
	for _, nested := range b.body.Blocks {
		if nested.Type != kind {
			continue
		}
		if len(nested.Labels) != len(labels) {
			form := append(blockName{kind}, labels...)
			b.fail(nested.DefRange(), problem.Fail("a %s block takes %d labels", kind, len(labels)).Hint("write %s { ... }", form))
			continue
		}
		inner := &block{body: nested.Body, labels: nested.Labels, at: nested.DefRange(), mistakes: b.mistakes}
		read(inner)
		inner.done()
	}
}

// unique is blocks for a type where repeating the labels would be ambiguous.
func (b *block) unique(kind string, labels []string, read func(*block)) {
	lines := map[string]int{}
	b.blocks(kind, labels, func(inner *block) {
		id := strings.Join(inner.labels, " ")
		if line, repeated := lines[id]; repeated {
			b.fail(inner.at, problem.Fail("this %s block repeats the one on line %d", kind, line).Hint("merge the two"))
		}
		lines[id] = inner.at.Start.Line
		read(inner)
	})
}

// done reports the keys and blocks that nobody asked for.
func (b *block) done() {
	known := slices.Concat(b.keys, b.kinds)
	for name, attribute := range b.body.Attributes {
		if slices.Contains(b.kinds, name) {
			b.fail(attribute.NameRange, problem.Fail("%s is a block, not a key", name).Hint("leave out the equals sign"))
		} else if !slices.Contains(b.keys, name) {
			b.fail(attribute.NameRange, unknown("key", name, known))
		}
	}
	for _, nested := range b.body.Blocks {
		if !slices.Contains(b.kinds, nested.Type) {
			b.fail(nested.TypeRange, unknown("block", nested.Type, known))
		}
	}
}

// unknown names a word that is not among the known ones, and the likeliest of those.
func unknown(what, word string, known []string) error {
	err := problem.Fail("unknown %s %q", what, word)
	for _, candidate := range known {
		if candidate != word && levenshtein.Distance(strings.ToLower(word), candidate, nil) <= 2 {
			return err.Hint("did you mean %q?", candidate)
		}
	}
	return err.Hint("known here: %s", strings.Join(known, ", "))
}
