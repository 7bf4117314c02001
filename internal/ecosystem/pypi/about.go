package pypi

import (
	"cmp"
	"path"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/treestore"
)

// aboutArchive reads a wheel. An index names no publisher, except in provenance.
func aboutArchive(files *treestore.Unit) ecosystem.About {
	fields, _ := readHeaders(files, path.Join(infoFolder(files), "METADATA")) // without them, all is unknown
	var classified []string
	for _, classifier := range fields.Values("Classifier") {
		if parts := strings.Split(classifier, " :: "); parts[0] == "License" {
			classified = append(classified, parts[len(parts)-1])
		}
	}
	return ecosystem.About{
		Author:  cmp.Or(fields.Get("Author"), fields.Get("Author-Email")),
		Licence: cmp.Or(fields.Get("License-Expression"), strings.Join(classified, ", "), fields.Get("License")),
	}
}
