package npm

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
)

// A command in a .bin is a script that sets NODE_PATH and starts the package's file. These do what pnpm's do, but find
// the project from their own place, so that one tree serves every checkout.
const (
	// shimStart takes the way up to the project and the file's path from there.
	shimStart = `#!/bin/sh
shim_self=$0
[ ! -L "$shim_self" ] || shim_self=$(command -p readlink -f -- "$shim_self")
case $shim_self in */*) ;; *) shim_self=./$shim_self ;; esac
shim_root=$(CDPATH= cd -P -- "${shim_self%%/*}"/%s && pwd -P) || exit
shim_file=$shim_root/%s
`
	shimNodePath = `export NODE_PATH=%s"${NODE_PATH:+:$NODE_PATH}"` + "\n"
	// shimBeside prefers an interpreter that is itself one of the commands.
	shimBeside = `[ ! -x "${shim_self%%/*}"/%[1]s ] || exec "${shim_self%%/*}"/%[2]s "$shim_file" "$@"` + "\n"
	shimEnd    = `exec %s "$shim_file" "$@"` + "\n"
	// shimLateEnd reads the first line at each start. It takes the interpreter for a file that names none.
	shimLateEnd = "IFS='\r' read -r shim_first shim_rest <\"$shim_file\"\n" +
		`case $shim_first in '#!'*) shim_run=${shim_first#??} ;; ?ELF*) shim_run= ;; *) shim_run=%s ;; esac
set -f
exec $shim_run "$shim_file" "$@"
`
)

var interpreters = map[string]string{".js": "node", ".cjs": "node", ".mjs": "node", ".sh": "sh", ".ps1": "pwsh"}

// writeShim adds one command to a .bin, and makes its file executable.
func (t *pnpmTree) writeShim(bin string, offer pnpmOffer) {
	file := path.Join(offer.from.dir, offer.file)
	content := t.contents[offer.from]
	isMissing := content.unit != nil && !content.unit.Has(offer.file)
	// pnpm 12 expects that a script will make a missing file, but hides the command from that script.
	if isMissing && (!t.release.rewritten || bin == path.Join(offer.from.dir, modules, ".bin")) {
		return
	}
	script := fmt.Appendf(nil, shimStart, relativePath(bin, "."), shellWord(file))
	if folders := t.nodePath(file); len(folders) > 0 {
		script = fmt.Appendf(script, shimNodePath, strings.Join(folders, ":"))
	}
	byEnding := interpreters[strings.ToLower(path.Ext(file))]
	switch program := t.makeRunnable(file); {
	case content.unit == nil || content.builds:
		// The project's files change, and an install script may put a binary in a script's place.
		script = fmt.Appendf(script, shimLateEnd, byEnding)
	case len(program) > 0 && !strings.Contains(program[0], "/"):
		script = fmt.Appendf(script, shimBeside, program[0], strings.Join(program, " "))
		fallthrough
	default:
		script = fmt.Appendf(script, shimEnd, cmp.Or(strings.Join(program, " "), byEnding))
	}
	t.draft.Write(bin+"/"+offer.name, 0o755, script)
}

// makeRunnable makes a command's file executable, if the tree has it, and returns its interpreter.
func (t *pnpmTree) makeRunnable(file string) []string {
	if _, done := t.programs[file]; !done {
		t.draft.Amend(file, 0o755, func(head []byte) []byte {
			t.programs[file] = interpreterOf(head)
			if t.release.rewritten {
				return head
			}
			return unixShebang(head)
		})
	}
	return t.programs[file]
}

// interpreterOf returns the words of a file's first line, quoted and without env, if that names a program.
func interpreterOf(head []byte) (program []string) {
	line, _, _ := strings.Cut(strings.TrimLeft(string(head), "\ufeff \t\r\n"), "\n")
	line, names := strings.CutPrefix(line, "#!")
	if !names {
		return nil
	}
	words := strings.Fields(line)
	for _, needless := range []string{"/usr/bin/env", "-S"} {
		if len(words) > 0 && words[0] == needless {
			words = words[1:]
		}
	}
	for _, word := range words {
		program = append(program, shellWord(word))
	}
	return program
}

func shellWord(word string) string {
	if ecosystem.Only(word, "-_./@+") {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// nodePath returns, as a shell's words, the folders in which a command finds the packages that it has not declared.
func (t *pnpmTree) nodePath(file string) (words []string) {
	if len(t.hoisted.privatePatterns) == 0 {
		return nil
	}
	var folders []string
	parent, inside := split(file)
	switch {
	case t.release.longNodePath:
		for dir := file; dir != "." && path.Dir(dir) != pnpmStore; {
			if dir = path.Dir(dir); path.Base(dir) != modules {
				folders = append(folders, path.Join(dir, modules))
			}
		}
	case inside != "":
		name, rest, _ := strings.Cut(inside, "/")
		if strings.HasPrefix(name, "@") {
			rest, _, _ = strings.Cut(rest, "/")
			name += "/" + rest
		}
		folders = []string{path.Join(parent, modules, name, modules), path.Join(parent, modules)}
	}
	for _, folder := range append(folders, pnpmHidden) {
		words = append(words, `"$shim_root"/`+shellWord(folder))
	}
	return words
}
