package compare

import (
	"archive/tar"
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/policy"
)

var samples = []Normalisation{
	{"stamp", "p/*.txt", func(m Member) []byte {
		if m.Content == nil {
			return nil
		}
		return append([]byte{}, regexp.MustCompile(`(?m)^built \d+\n`).ReplaceAll(m.Content, nil)...)
	}},
	{"case", "p/*.txt", func(m Member) []byte {
		if m.Content == nil {
			return nil
		}
		return append([]byte{}, bytes.ToLower(m.Content)...)
	}},
	{"copy", "p/copy", func(m Member) []byte {
		if bytes.Equal(m.Content, m.Read("p/a.txt")) && int64(len(m.Content)) == m.Files["p/a.txt"].Size {
			return nil
		}
		return m.Content
	}},
}

func TestNormalisationsExcuseOnlyWhatTheyName(t *testing.T) {
	type m = member
	a := m{name: "p/a.txt", body: "built 1\ncode\n"}
	huge := strings.Repeat("x", maxNormalised)
	for _, c := range []struct {
		name               string
		published, rebuilt []m
		says               string
	}{
		{"one", []m{{name: a.name, body: "built 22\ncode\n"}}, []m{a}, "equivalent [stamp] []"},
		{"both", []m{{name: a.name, body: "built 22\nCODE\n"}}, []m{a}, "equivalent [case stamp] []"},
		{"only published", []m{a, {name: "p/copy", body: a.body}}, []m{a}, "equivalent [copy] []"},
		{"only rebuilt", []m{a}, []m{a, {name: "p/copy", body: a.body}}, "equivalent [copy] []"},
		{"a change beside it", []m{{name: a.name, body: "built 2\ncode\nmore\n"}}, []m{a}, "different [] [{p/a.txt changed [@@ -2,0 +2,1 @@ +more]"},
		{"another file", []m{{name: "p/a.js", body: "built 2\n"}}, []m{{name: "p/a.js", body: "built 1\n"}}, "different [] [{p/a.js"},
		{"its mode", []m{{name: a.name, body: "built 2\ncode\n", mode: 0o755}}, []m{a}, "+mode 0755"},
		{"no copy", []m{a, {name: "p/copy", body: "more"}}, []m{a}, "p/copy added"},
		{"a program", []m{a, {name: "p/copy", body: a.body, mode: 0o755}}, []m{a}, "p/copy added"},
		{"a link", []m{a, {name: "p/copy", kind: tar.TypeSymlink, link: "/"}}, []m{a}, "p/copy added"},
		{"empty is not absent", []m{a, {name: "p/b.txt", body: "built 1\n"}}, []m{a}, "p/b.txt added"},
		{"twice", []m{a, {name: "p/copy", body: a.body}, {name: "p/copy", body: "more"}}, []m{a}, "two entries"},
		{"over another", []m{a, {name: "p/COPY"}, {name: "p/copy", body: a.body}}, []m{a, {name: "p/COPY"}}, "p/copy added"},
		{"too large", []m{{name: a.name, body: "built 1\n" + huge}}, []m{{name: a.name, body: "built 2\n" + huge}}, "different []"},
	} {
		dir := t.TempDir()
		result, err := Files(write(dir, "published", tarOf(c.published...)), write(dir, "rebuilt", tarOf(c.rebuilt...)), policy.DefaultLimits, samples...)
		if said := fmt.Sprint(result.Verdict, " ", result.Normalised, result.Differences); err != nil || !strings.Contains(said, c.says) {
			t.Errorf("%s: %s, %v", c.name, said, err)
		}
	}
}

func TestOnlyAFewFilesAreNormalised(t *testing.T) {
	var many []member
	for i := range 10 * maxNormalisedFiles {
		many = append(many, member{name: fmt.Sprint(i, "/a")})
	}
	seen := map[string]bool{}
	counting := Normalisation{"count", "*/a", func(m Member) []byte {
		seen[m.Name] = true
		return nil
	}}
	dir := t.TempDir()
	result, err := Files(write(dir, "published", tarOf(many...)), write(dir, "rebuilt", tarOf(many[0])), policy.DefaultLimits, counting)
	if err != nil || result.Verdict != Different || len(seen) != maxNormalisedFiles {
		t.Errorf("%s, after normalising %d files: %v", result.Verdict, len(seen), err)
	}
}

// Each pair differs in one kind of metadata, and then also in a file's content.
func TestNoMetadataHidesAChange(t *testing.T) {
	type m = member
	b := m{name: "p/b"}
	record := "p.dist-info/RECORD"
	rebuiltTar := tarOf(m{name: "p/a", body: "a\nb\n"}, b)
	for aspect, c := range map[string]struct {
		published     func(body string) string
		rebuilt, file string
	}{
		times:       {func(body string) string { return tarOf(m{name: "p/a", body: body, time: 9}, b) }, rebuiltTar, "p/a"},
		owners:      {func(body string) string { return tarOf(m{name: "p/a", body: body, uid: 9}, b) }, rebuiltTar, "p/a"},
		permissions: {func(body string) string { return tarOf(m{name: "p/a", body: body, mode: 0o666}, b) }, rebuiltTar, "p/a"},
		order:       {func(body string) string { return tarOf(b, m{name: "p/a", body: body}) }, rebuiltTar, "p/a"},
		folders:     {func(body string) string { return tarOf(m{name: "p/"}, m{name: "p/a", body: body}, b) }, rebuiltTar, "p/a"},
		compression: {func(body string) string { return packed(".gz", tarOf(m{name: "p/a", body: body}, b)) }, rebuiltTar, "p/a"},
		recordOrder: {func(body string) string { return zipOf(m{name: record, body: body}) }, zipOf(m{name: record, body: "b\na\n"}), record},
	} {
		honest, err := compared(t.TempDir(), c.published("a\nb\n"), c.rebuilt)
		if err != nil || honest.Verdict != Equivalent || !strings.Contains(fmt.Sprint(honest.Metadata), aspect) {
			t.Errorf("%s: %v, %v", aspect, honest, err)
		}
		planted, err := compared(t.TempDir(), c.published("a\nc\n"), c.rebuilt)
		if err != nil || planted.Verdict != Different || planted.Differences[0].Path != c.file {
			t.Errorf("%s, with a change: %v, %v", aspect, planted, err)
		}
	}
}
