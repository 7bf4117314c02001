package cargo

import (
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/treestore"
)

// aboutArchive reads a crate. The index names neither a publisher nor a licence.
func aboutArchive(files *treestore.Unit) ecosystem.About {
	var described struct {
		Package struct {
			Authors []string
			License string
		}
	}
	data, _ := ecosystem.ReadUnitFile(files, "Cargo.toml") // without it, all is unknown
	_ = ecosystem.DecodeTOML(data, &described)             // likewise for a crate from git that inherits these from its workspace
	return ecosystem.About{Author: strings.Join(described.Package.Authors, ", "), Licence: described.Package.License}
}
