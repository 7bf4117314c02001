//go:build corpus

package gomod

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/mod/module"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/testenv"
)

func TestCorpusLockfiles(t *testing.T) {
	testenv.Lockfiles(t, func(t *testing.T, c testenv.Case, data []byte) {
		r := &request{pins: map[string]*ecosystem.Pin{}, replacements: map[module.Version]module.Version{}}
		read := r.readMod
		sums := "go.sum.txt"
		if strings.HasPrefix(c.Name, "gowork") {
			read = r.readWork
			sums = "go.work.sum.txt"
		}
		lines, _ := os.ReadFile(filepath.Join(filepath.Dir(c.Path), sums))
		if err := read("go.mod", data); err != nil || r.readSums("go.sum", lines) != nil {
			t.Fatal(err)
		}
		zips := 0
		for _, pin := range r.Pins {
			if !pin.Metadata {
				zips++
			}
		}
		c.Counts(t, map[string]int{"require": len(r.requirements), "replace": len(r.replacements), "sum_lines": len(r.Pins), "zip_hashes": zips})
	}, "gomod", "gowork")
}
