package npm

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/ecosystem"
)

// patched applies a diff to a package that has only the file f.
func patched(content, diff string) (map[string]*ecosystem.File, error) {
	changed := map[string]*ecosystem.File{"f": {Content: []byte(content)}}
	left := effort(1 << 20)
	files, err := parseDiff(diff)
	for i := 0; i < len(files) && err == nil; i++ {
		err = patchFile(changed, nil, nil, files[i], &left)
	}
	return changed, err
}

func TestDiffAppliesAndADamagedOneStaysInThePackage(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	someLines := func() (lines []string) {
		for range random.IntN(4) {
			lines = append(lines, []string{"a\n", "\n", "-- x\n", "++ y\n", "@@ z\n", "\\\n"}[random.IntN(6)])
		}
		return lines
	}
	pieces := []string{"", "\n", "\r\n", "\\", "../", "/", `"`, "\t", "0", "999999999", "/dev/null", "@@", "--- /dev/null\n+++ ../g\n"}
	for range 5000 {
		head := someLines()
		before := someLines()
		after := someLines()
		tail := someLines()
		diff := fmt.Sprintf("--- a/f\n+++ b/f\n@@ -%d,%d +1,%d @@\n", len(head)+min(len(before), 1), len(before), len(after))
		for _, line := range before {
			diff += "-" + line
		}
		for _, line := range after {
			diff += "+" + line
		}
		content := strings.Join(slices.Concat(head, before, tail), "")
		changed, err := patched(content, diff)
		if err != nil || string(changed["f"].Content) != strings.Join(slices.Concat(head, after, tail), "") {
			t.Fatalf("%q on %q: %v", diff, content, err)
		}
		for range 1 + random.IntN(3) {
			at := random.IntN(len(diff) + 1)
			diff = diff[:at] + pieces[random.IntN(len(pieces))] + diff[min(at+random.IntN(4), len(diff)):]
		}
		changed, _ = patched(content, diff)
		for name := range changed {
			if !fs.ValidPath(name) || name == "." {
				t.Fatalf("%q writes %q", diff, name)
			}
		}
	}
}

func TestPatchThatTakesTooMuchWorkIsStopped(t *testing.T) {
	for name, diff := range map[string]string{
		"a long search":      "--- f\n+++ f\n@@ -1,1001 +1,0 @@\n" + strings.Repeat("-a\n", 1000) + "-b\n",
		"one file too often": strings.Repeat("--- f\n+++ f\n", 1000),
	} {
		if _, err := patched(strings.Repeat("a\n", 2000), diff); !errors.Is(err, errTooMuchEffort) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestPatchKeepsAFilesWholeName(t *testing.T) {
	for written, name := range map[string]string{"b/string/#/at.js": "string/#/at.js", "b/a;b": "a;b", `"b/\303\251"`: "é"} {
		changed, err := patched("", "--- /dev/null\n+++ "+written+"\n@@ -0,0 +1 @@\n+x\n")
		if err != nil || changed[name] == nil {
			t.Errorf("%s: %v, %v", written, changed, err)
		}
	}
}
