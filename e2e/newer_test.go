//go:build linux

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/provgate/provgate/internal/testenv"
)

// useNewerTools puts the folder with npm 12, pnpm 12, bun 1.5, verdaccio and their Node first on PATH, and returns it.
// Go looks a program up on its own PATH, so start these through sh.
func (w *world) useNewerTools() string {
	w.Helper()
	testenv.Need(w.T, "npm12")
	link, _ := exec.LookPath("npm12")
	target, err := os.Readlink(link)
	w.check(err)
	dir := filepath.Dir(filepath.Join(filepath.Dir(link), target))
	w.env[0] = strings.Replace(w.env[0], ":", ":"+dir+":", 1)
	return dir
}
