package gomod

import (
	"bytes"
	"path"
	"strings"

	"golang.org/x/mod/modfile"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/internal/treestore"
)

var comparing = ecosystem.Comparing{Name: nameInModule, Conduct: conductOf}

// cgoDirective matches a line that gives the C compiler or the linker its flags.
var cgoDirective = text.Pattern(`#cgo[ \t][^\r\n]*`)

// nameInModule returns a file's path below MODULE@VERSION.
func nameInModule(name string) string {
	if name == wholeFile {
		return ""
	}
	_, versioned, _ := strings.Cut(name, "@")
	if _, below, found := strings.Cut(versioned, "/"); found {
		return below
	}
	return name
}

// conductOf reads only the files that differ, since each stands alone and modules can be very large.
func conductOf(files *treestore.Unit, differing []string) (conduct ecosystem.Conduct, err error) {
	conduct.AtBuild = map[string]ecosystem.Trigger{}
	for _, inUnit := range differing {
		name := nameInModule(inUnit)
		isCompiled := path.Ext(name) == ".go" && !strings.HasSuffix(name, "_test.go")
		if !isCompiled && name != modFile {
			continue
		}
		content, err := ecosystem.ReadUnitFile(files, inUnit)
		if err != nil {
			return conduct, err
		}
		if isCompiled {
			if directives := cgoDirective().FindAll(content, -1); directives != nil {
				conduct.AtBuild["cgo directives in "+name] = ecosystem.Trigger{Text: string(bytes.Join(directives, []byte("; ")))}
			}
			continue
		}
		described, err := modfile.ParseLax(modFile, content, nil)
		if err != nil {
			return conduct, err
		}
		for _, required := range described.Require { // go heeds no dependency's replace lines
			conduct.Depend(required.Mod.Path, ecosystem.Dependency{})
		}
	}
	return conduct, nil
}
