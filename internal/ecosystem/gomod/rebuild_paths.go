package gomod

import (
	"fmt"
	"io/fs"
	"path"
	"runtime/debug"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/provgate/provgate/internal/ecosystem"
)

// places are the folders that a program has in it, if it was built without -trimpath.
//
// Nothing is mounted or written there, since the program chose them. The compiler is only told to record them in place of ours.
type places struct{ root, modules, source string }

// moving stands between go and its tools, which a program does not record as it would a flag of theirs.
const moving = `cat > "$work/moving" <<'END'
#!/bin/sh
case $1 in */link) export GOROOT="$THEIR_ROOT" GOROOT_FINAL="$THEIR_ROOT" ;; esac
for word do
  shift
  if [ "$previous" = -trimpath ]; then word="$word$MOVES"; fi
  set -- "$@" "$word"
  previous=$word
done
exec "$@"
END
chmod +x "$work/moving"
`

func (at places) script() string {
	var moves string
	if at.modules != "" {
		moves += `";$GOMODCACHE=>"` + shellescape.Quote(at.modules)
	}
	if at.source != "" {
		moves += `";$PWD=>"` + shellescape.Quote(at.source)
	}
	return moving + "export THEIR_ROOT=" + shellescape.Quote(at.root) + " MOVES=" + moves + "\n"
}

func (at places) settings() []string {
	settings := []string{"GOROOT=" + at.root, "GOMODCACHE=" + at.modules, "PWD=" + at.source}
	return slices.DeleteFunc(settings, func(setting string) bool { return strings.HasSuffix(setting, "=") })
}

// places reads them from the names of the program's source files.
func (p *program) places(files fs.FS, folder string) (at places, err error) {
	_, names := readNames(p.content)
	for _, name := range names {
		if root, found := strings.CutSuffix(name, "/src/runtime/proc.go"); found {
			at.root = root
		}
	}
	for _, m := range append([]*debug.Module{&p.info.Main}, p.info.Deps...) {
		if m.Replace != nil {
			m = m.Replace
		}
		if m.Sum != "" && at.modules == "" {
			name, version := escaped(m.Path, m.Version)
			at.modules = folderBefore(names, "/"+name+"@"+version+"/")
		}
	}
	if !p.installed() {
		at.source = checkoutOf(names, files, path.Join(folder, p.packageFolder()), at)
	}
	for _, place := range []string{at.root, at.modules, at.source} {
		if place != "" && (!path.IsAbs(place) || len(place) > 512 || !ecosystem.Only(place, "/._-@+~! ")) {
			return places{}, fmt.Errorf("it was built without -trimpath in %.200q, and only plain paths of Unix are repeated", place)
		}
	}
	return at, nil
}

func folderBefore(names []string, part string) string {
	for _, name := range names {
		if folder, _, found := strings.Cut(name, part); found {
			return folder
		}
	}
	return ""
}

// checkoutOf returns the folder below which a file of the main package lay. The shortest is right, as other packages lie deeper.
func checkoutOf(names []string, files fs.FS, mainFolder string, others places) (checkout string) {
	entries, _ := fs.ReadDir(files, mainFolder) // go says so if there is none
	own := map[string]bool{}
	for _, entry := range entries {
		own[entry.Name()] = true
	}
	for _, name := range names {
		foreign := strings.HasPrefix(name, others.root+"/src/") || (others.modules != "" && strings.HasPrefix(name, others.modules+"/"))
		folder, found := strings.CutSuffix(name, "/"+path.Join(mainFolder, path.Base(name)))
		if found && own[path.Base(name)] && !foreign && (checkout == "" || len(folder) < len(checkout)) {
			checkout = folder
		}
	}
	return checkout
}
