package gitfolder

import (
	"bufio"
	"strings"
	"testing"
)

// FuzzReport takes what a sandbox says of its git folder. Each word of that becomes an argument of the host's git.
func FuzzReport(f *testing.F) {
	read := func(report string) (state, error) {
		return readState(bufio.NewReader(strings.NewReader(report)), maxReported)
	}
	seed := strings.ReplaceAll("index ID\nbranch refs/heads/a\nref ID refs/heads/a\nref ID refs/tags/b\nstash ID On a: b\n\n",
		"ID", strings.Repeat("ab", 20))
	if _, err := read(seed); err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	f.Fuzz(func(t *testing.T, report string) {
		end, err := read(report)
		if err != nil {
			return
		}
		for _, object := range end.objects() {
			if len(object) < 40 || strings.Trim(object, "0123456789abcdef") != "" {
				t.Fatalf("%q passes for an object", object)
			}
		}
		for ref := range end.Refs {
			if (!strings.HasPrefix(ref, branches) && !strings.HasPrefix(ref, tags)) || strings.Contains(ref, "..") {
				t.Fatalf("%q would be carried", ref)
			}
		}
	})
}
