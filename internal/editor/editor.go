// Package editor is provgate editor: the settings that have an editor start its tools in the sandbox.
//
// The settings are templates, one for each editor. They are only printed, since an editor's files are the user's own.
package editor

import (
	"embed"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"text/template"

	"al.essio.dev/pkg/shellescape"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/statedir"
)

//go:embed *.tmpl
var templates embed.FS

// Names are the editors that there are settings for.
var Names = []string{"vscode", "neovim"}

// Settings returns an editor's settings, and writes the launchers that they name.
func Settings(dirs statedir.Dirs, name string) (string, error) {
	// An editor that was started from a desktop has another PATH.
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	settings, err := template.New(name+".tmpl").Funcs(template.FuncMap{
		"json":     quoteJSON,
		"lua":      quoteLua,
		"shell":    shellescape.Quote,
		"store":    func() string { return storeOf(dirs) },
		"launcher": func(server string) (string, error) { return writeLauncher(dirs, self, server) },
	}).ParseFS(templates, name+".tmpl")
	if err != nil {
		return "", err
	}
	var printed strings.Builder
	err = settings.Execute(&printed, self)
	return printed.String(), err
}

// storeOf follows links, as the relay does when it names a file there.
func storeOf(dirs statedir.Dirs) string {
	if resolved, err := filepath.EvalSymlinks(dirs.Store()); err == nil {
		return resolved
	}
	return dirs.Store()
}

// launcher is for a setting that takes a program and no arguments. The editor first asks it for its version, in any
// folder. That needs no project, and in / no project's file chooses the program that answers. The editor's own PATH
// may have a project's folder on it, so it is given provgate's.
const launcher = `#!/bin/sh
case "$1" in version | --version) cd / && PATH=%[3]s && exec %[2]s "$1" ;; esac
exec %[1]s run --lsp -- %[2]s "$@"
`

// writeLauncher puts it in provgate's own folder, which no sandbox can change.
func writeLauncher(dirs statedir.Dirs, self, server string) (string, error) {
	file := filepath.Join(dirs.Launchers(), server)
	script := fmt.Appendf(nil, launcher, shellescape.Quote(self), shellescape.Quote(server), shellescape.Quote(os.Getenv("PATH")))
	return file, durable.WriteFile(file, script, 0o700)
}

func quoteJSON(value string) (string, error) {
	quoted, err := json.Marshal(value)
	return string(quoted), err
}

// quoteLua uses decimal escapes, the only ones that every Lua has.
func quoteLua(value string) string {
	var quoted strings.Builder
	for _, b := range []byte(value) {
		if b < ' ' || b > '~' || b == '"' || b == '\\' {
			fmt.Fprintf(&quoted, `\%03d`, b)
		} else {
			quoted.WriteByte(b)
		}
	}
	return `"` + quoted.String() + `"`
}
