package npm

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
)

// nodeBinary returns the real path of the Node on PATH, or "".
func nodeBinary() string {
	node, _ := exec.LookPath("node")
	node, _ = filepath.EvalSymlinks(node)
	if !filepath.IsAbs(node) {
		return ""
	}
	return node
}

// nodeHeaders returns the prefix whose include/node matches the Node on PATH, so that node-gyp downloads none.
func nodeHeaders() string {
	prefix := filepath.Join("/", nodeBinary(), "..", "..")
	if _, err := os.Stat(prefix + "/include/node/node.h"); err != nil {
		return ""
	}
	return prefix
}

// Toolchain tells Node builds apart, since an addon is compiled for one.
func (Ecosystem) Toolchain() string {
	node := nodeBinary()
	info, err := os.Stat(node)
	if err != nil {
		return ""
	}
	return fmt.Sprint(node, " ", info.Size(), " ", info.ModTime().UnixNano())
}

// Rebuild has npm itself run the scripts, in its order. The supervisor skips those that are not allowed.
// npm's record of the tree is set aside, because it would hide scripts that the metadata hides.
func (Ecosystem) Rebuild() ecosystem.Command {
	command := ecosystem.Command{
		Args: []string{"/bin/sh", "-ec", `echo '{}' > package.json
			mv node_modules/.package-lock.json /tmp/
			npm rebuild --foreground-scripts --ignore-scripts=false --no-bin-links
			mv /tmp/.package-lock.json node_modules/
			rm package.json`},
		Env: []string{"JOBS=max"},
	}
	if headers := nodeHeaders(); headers != "" {
		command.Env = append(command.Env, "npm_config_nodedir="+headers)
	}
	return command
}

// The folders where patch-package, Prisma and most hand-written scripts keep their input.
var usualInputs = []string{"package.json", "package-lock.json", "npm-shrinkwrap.json", "patches", "prisma", "prisma.config.*", "*.prisma"}

// OwnScripts returns the project's own install scripts, if it has any.
func (Ecosystem) OwnScripts(dir string) (*ecosystem.OwnScripts, error) {
	root, err := (&project{dir: dir}).read("")
	if err != nil {
		return nil, err
	}
	own := &ecosystem.OwnScripts{Inputs: slices.Clone(usualInputs)}
	var commands []string
	pending := slices.Clone(installSteps)
	for _, step := range installSteps {
		if root.Scripts[step] != "" {
			own.Steps, commands = append(own.Steps, step), append(commands, "npm run --ignore-scripts "+step)
		}
	}
	if len(commands) == 0 {
		return nil, nil
	}
	// Any word of a script may name a file, or another script whose words may.
	for i := 0; i < len(pending); i++ {
		for word := range strings.FieldsFuncSeq(root.Scripts[pending[i]], func(r rune) bool { return strings.ContainsRune(" \t\n;&|()<>='\"", r) }) {
			if _, isScript := root.Scripts[word]; isScript && !slices.Contains(pending, word) {
				pending = append(pending, word)
			} else if word = path.Clean(word); filepath.IsLocal(word) && word != "." && !strings.HasPrefix(word, modules) {
				own.Inputs = append(own.Inputs, word)
			}
		}
	}
	// Outside CI, patch-package exits 0 when a patch does not apply.
	own.Command = ecosystem.Command{Args: []string{"/bin/sh", "-ec", strings.Join(commands, "\n")}, Env: []string{"CI=true"}}
	return own, nil
}
