// Package shim makes the usual commands lead into provgate, and starts the user's own tool for the few that stay outside.
//
// A shim is a link to provgate under a tool's name. [Install] makes the links, and has the user's shells put their folder
// first on PATH. [Interpreter] and [Outside] are the only ways from a shim to the host. Package run confines all else.
package shim

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/statedir"
)

var names = all.Collect(func(t *ecosystem.Traits) []string { return slices.Concat(t.Shims.Names, t.Shims.Interpreters) })

// TraitsOf returns those of the ecosystem that has a shim of this name, or nil.
func TraitsOf(name string) *ecosystem.Traits {
	for _, eco := range all.Ecosystems {
		if t := eco.Traits(); slices.Contains(t.Shims.Names, name) || slices.Contains(t.Shims.Interpreters, name) {
			return t
		}
	}
	return nil
}

// Command returns what the user typed if provgate was started as a shim, and else nil.
func Command(argv []string) []string {
	if len(argv) == 0 || TraitsOf(filepath.Base(argv[0])) == nil {
		return nil
	}
	return append([]string{filepath.Base(argv[0])}, argv[1:]...)
}

// LeavePath takes the shims off provgate's own PATH, so that nothing that it starts leads back to it. It returns PATH as it was.
func LeavePath() (users string) {
	users = os.Getenv("PATH")
	if strings.Contains(users, statedir.ShimsName) {
		_ = os.Setenv("PATH", strings.Join(slices.DeleteFunc(filepath.SplitList(users), isShims), ":")) // it was a valid value
	}
	return users
}

func isShims(dir string) bool { return filepath.Base(dir) == statedir.ShimsName }

func isProgram(file string) bool {
	info, err := os.Stat(file)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

func sameFile(a, b string) bool {
	first, err := os.Stat(a)
	if err != nil {
		return false
	}
	second, err := os.Stat(b)
	return err == nil && os.SameFile(first, second)
}
