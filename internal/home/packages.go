package home

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/manifest"
)

const (
	// packagesDir, in a home, lists the packages of each noted manifest. The trust repository forgets one that is replaced.
	packagesDir = "manifests"
	// endOfList tells a whole list from a torn one. The JSON has no other line ending.
	endOfList = "\n"
)

func (n *note) packagesFile(owner string, digest manifest.Digest) string {
	return filepath.Join(owner, n.Folder, packagesDir, digest.Hex())
}

// listPackages returns a manifest's packages as JSON. It keeps that in lookups, since making it would slow each new checkout by a third.
func listPackages(lookups string, m *manifest.Verified) ([]byte, error) {
	shortcut := filepath.Join(lookups, "packages-"+m.Digest().Hex())
	list, _ := os.ReadFile(shortcut) // there is none the first time
	if bytes.HasSuffix(list, []byte(endOfList)) {
		return list, nil
	}
	packages, err := m.Packages()
	if err != nil {
		return nil, err
	}
	if list, err = json.Marshal(packages); err != nil {
		return nil, err
	}
	list = append(list, endOfList...)
	durable.Remember(shortcut, list)
	return list, nil
}

// allPackages reports whether each package of a used manifest passes. A list that is torn or missing does not.
func (n *note) allPackages(owner string, u used, passes func(manifest.Package) bool) bool {
	var packages []manifest.Package
	raw, err := os.ReadFile(n.packagesFile(owner, u.Digest))
	if err != nil || json.Unmarshal(raw, &packages) != nil {
		return false
	}
	return !slices.ContainsFunc(packages, func(p manifest.Package) bool { return !passes(p) })
}
