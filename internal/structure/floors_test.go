package structure

import (
	"maps"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

const module = "github.com/provgate/provgate/"

// readFloors returns the height of each package in the table, counted from the top.
func readFloors(t *testing.T) map[string]int {
	page, err := os.ReadFile("../../docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	_, table, _ := strings.Cut(string(page), "| Floor | Packages | Job |\n|---|---|---|\n")
	table, _, _ = strings.Cut(table, "\n\n")
	depths := map[string]int{}
	depth := 0
	for row := range strings.Lines(table) {
		for group := range strings.SplitSeq(strings.Split(row, "|")[2], ";") {
			depth++
			for _, name := range regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(group, -1) {
				depths[name[1]] = depth
			}
		}
	}
	return depths
}

func TestEachPackageImportsOnlyFromBelow(t *testing.T) {
	depths := readFloors(t)
	unused := maps.Clone(depths)
	listed := func(dir string) (name string, found bool) {
		name = strings.TrimPrefix(dir, "internal/")
		if _, found = depths[name]; !found {
			name = path.Dir(name) + "/*"
			_, found = depths[name]
		}
		return name, found
	}
	for _, file := range sourceFiles(t) {
		own, found := listed(file.dir)
		if !found {
			t.Errorf("%s is on no floor", file.dir)
			continue
		}
		delete(unused, own)
		for _, spec := range file.Imports {
			dir, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module)
			if !ours {
				continue
			}
			imported, _ := listed(dir)
			if depths[imported] <= depths[own] {
				t.Errorf("%s imports %s, which is not below it", file.at(spec), dir)
			}
			if imported == "ecosystem/*" && own != "ecosystem/all" {
				t.Errorf("%s imports %s, and only ecosystem/all may name an ecosystem", file.at(spec), dir)
			}
		}
	}
	for name := range unused {
		t.Errorf("the table has %s, which does not exist", name)
	}
}
