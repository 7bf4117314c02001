package decode

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tailscale/hujson"
	"go.yaml.in/yaml/v3"
	"pgregory.net/rapid"
)

func repeated(count int, format string) string {
	var b strings.Builder
	for i := range count {
		b.WriteString(strings.ReplaceAll(format, "#", fmt.Sprint(i)))
	}
	return b.String()
}

func TestYAMLMeansWhatItDoesToTheLibrary(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SampledFrom([]string{"1", "", "x", "[a]", "*base", "{<<: *base, k1: own}"})
		lines := []string{"base: &base {k1: merged, k500: merged}"}
		keys := rapid.SliceOfNDistinct(rapid.IntRange(0, 200), rapid.IntRange(0, 100).Draw(t, "least"), 100, rapid.ID).Draw(t, "keys")
		for _, key := range keys {
			lines = append(lines, fmt.Sprintf("k%d: %s", key, values.Draw(t, "value")))
		}
		lines = append(lines, rapid.SampledFrom([]string{"", "<<: *base", "k1: again"}).Draw(t, "last"))
		data := []byte(strings.Join(lines, "\n"))
		var ours, theirs map[string]any
		ourErr := YAML(data, &ours)
		theirErr := yaml.Unmarshal(data, &theirs)
		if (ourErr == nil) != (theirErr == nil) || !reflect.DeepEqual(ours, theirs) {
			t.Fatalf("%v (%v), and the library has %v (%v)", ours, ourErr, theirs, theirErr)
		}
	})
}

func TestLibraryIsGivenNoLongMapping(t *testing.T) {
	var longest func(*yaml.Node) int
	longest = func(node *yaml.Node) (keys int) {
		if node.Kind == yaml.MappingNode {
			keys = len(node.Content) / 2
		}
		for _, child := range node.Content {
			keys = max(keys, longest(child))
		}
		return keys
	}
	var file struct{ Kept yaml.Node }
	if err := YAML([]byte("kept:\n"+repeated(5000, "  k#: 1\n")), &file); err != nil || longest(&file.Kept) != fewKeys {
		t.Fatalf("a mapping has %d keys: %v", longest(&file.Kept), err)
	}
}

func TestRepeatedKeysCostOneError(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	err := YAML([]byte(strings.Repeat("a: 1\n", 2000)), new(any))
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > 8<<20 || fmt.Sprint(err) != `line 2: mapping key "a" already defined at line 1` {
		t.Fatalf("%d bytes: %.200v", used, err)
	}
}

func TestYAMLLimits(t *testing.T) {
	nested := func(depth int, inner string) string {
		return strings.Repeat("[", depth) + inner + strings.Repeat("]", depth)
	}
	bomb := "- &a0 [x]\n"
	for i := range 40 {
		bomb += fmt.Sprintf("- &a%d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for _, c := range [][2]string{
		{bomb, "aliases stand for"},
		{"- &a " + strings.Repeat("x", 1<<20) + strings.Repeat("\n- *a", 100), "aliases stand for"},
		{nested(501, "x"), "nested more than 500"},
		{"- &a " + nested(300, "x") + "\n- " + nested(300, "*a"), "nested more than 500"},
		{"[" + strings.Repeat("a,", MaxYAMLValues) + "]", "more than 5000000 values"},
	} {
		if err := YAML([]byte(c[0]), new(yaml.Node)); !errors.Is(err, ErrLimit) || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%.40q: %v", c[0], err)
		}
	}
	if err := YAML([]byte(nested(500, "x")), new(any)); err != nil {
		t.Error(err)
	}
}

func TestJSONCMeansWhatItDoesToALibrary(t *testing.T) {
	parts := rapid.SampledFrom([]string{"[", "[", "]", "]", "{", "}", ",", ",", "1", `"a":`, `"//,]\""`, "/*,*/", "//]\n", "/*", " "})
	rapid.Check(t, func(t *rapid.T) {
		for _, inner := range rapid.SliceOfN(rapid.SliceOfN(parts, 0, 6), 20, 20).Draw(t, "texts") {
			data := []byte("[" + strings.Join(inner, "") + "]\n")
			ours, _ := JSONC(data)
			theirs, err := hujson.Standardize(data)
			if valid := jsontext.Value(ours).IsValid(); valid != (err == nil) || (valid && !bytes.Equal(ours, theirs)) {
				t.Fatalf("%q, and the library has %q (%v)", ours, theirs, err)
			}
		}
	})
}

func TestTOMLIsRefusedOnlyWhereKeysPileUp(t *testing.T) {
	for text, refused := range map[string]bool{
		repeated(40_000, "k# = 1\n"):                                    true,
		repeated(40_000, "[t#]\n"):                                      true,
		"a = {" + repeated(40_000, "k# = 1, ") + "z = 1}":               true,
		repeated(20_000, "[t#]\n") + repeated(20_000, "[[a]]\nk = #\n"): true,
		repeated(3000, "k# = 1\n"):                                      false,
		repeated(40_000, "[[a]]\nk = #\n[a.b]\nk = 1\n"):                false,
		"a = [" + repeated(40_000, "{k = #}, ") + "]":                   false,
	} {
		if err := TOML([]byte(text), new(struct{})); errors.Is(err, ErrLimit) != refused || (err != nil) != refused {
			t.Errorf("%.40q: %v", text, err)
		}
	}
}

func TestCountMembers(t *testing.T) {
	const text = `{"x": {"a": 1}, "in": {"a": [], "b": {"x": {"a": 1}, "in": {"c": 1, "d": {}}}, "e": 1}}`
	for most, wanted := range map[int]int{100: 5, 1: 2} {
		if count := CountMembers([]byte(text), most, "in"); count != wanted {
			t.Errorf("up to %d: %d", most, count)
		}
	}
	for end := range len(text) {
		if count := CountMembers([]byte(text[:end]), 100, "in"); count > 5 {
			t.Errorf("%s: %d", text[:end], count)
		}
	}
}
