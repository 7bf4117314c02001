//go:build linux

package e2e

import (
	"slices"
	"strings"
)

// listInstalled prints every path in a node_modules with its kind, mode, link target and digest. It leaves out the
// scratch folders that provgate adds, and a node_modules itself, which provgate mounts even where a tool makes none.
const listInstalled = `find . -path '*node_modules/*' ! -name .cache ! -name .tmp ! -name .vite ! -name .vite-temp \
	! -name .vitest ! -name '*vitest-cache' ! -name tsconfig.tmp.tsbuildinfo \
	\( -type f -exec sha256sum {} + -printf '%p %m\n' -o -printf '%p %y %m %l\n' \) | LC_ALL=C sort`

// sameTreeAs fails unless provgate makes the project's tree without the tool, and the shell command install makes the
// same one at the same path: names, kinds, modes, link targets and bytes. Of the files with the names in varying,
// the bytes may differ. It leaves the project with nothing installed.
func (w *world) sameTreeAs(install string, varying ...string) {
	w.Helper()
	tool, _, _ := strings.Cut(install, " ")
	mounted := w.sh(listInstalled).ok().never("running " + tool + " install").stdout
	w.host("sh", "-c", "umask 022; "+install).ok()
	installed := w.host("sh", "-c", listInstalled).ok().prints("node_modules/").stdout
	w.host("sh", "-c", "find . -name node_modules -prune -exec rm -rf {} +").ok()
	for file, list := range map[string]string{"mounted": mounted, "installed": installed} {
		lines := slices.DeleteFunc(strings.Split(list, "\n"), func(line string) bool {
			isDigest := !strings.HasPrefix(line, ".")
			return isDigest && slices.ContainsFunc(varying, func(name string) bool { return strings.HasSuffix(line, "/"+name) })
		})
		w.write(w.root+"/"+file, strings.Join(lines, "\n"))
	}
	w.host("diff", w.root+"/installed", w.root+"/mounted").ok()
}
