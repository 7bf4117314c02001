package gomod

import (
	"path"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/treestore"
)

// aboutArchive reads a module. It has no field for its licence, so this quotes how the file with it begins.
func aboutArchive(files *treestore.Unit) ecosystem.About {
	for name := range files.Names() {
		// The files lie below MODULE@VERSION.
		_, versioned, _ := strings.Cut(name, "@")
		_, inModule, _ := strings.Cut(versioned, "/")
		switch strings.ToUpper(strings.TrimSuffix(inModule, path.Ext(inModule))) {
		case "LICENSE", "LICENCE", "COPYING":
			content, _ := ecosystem.ReadUnitFile(files, name) // the file's name is then all that is known
			return ecosystem.About{Licence: inModule + ": " + strings.TrimSpace(string(content))}
		}
	}
	return ecosystem.About{}
}
