package npm

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/text"
)

// unvouched finds what gives a package another name, beside an alias: a link into it, or a command that it does not declare.
func (r *request) unvouched() (string, error) {
	for _, e := range r.entries {
		if e.Link && slices.Contains(strings.Split(path.Clean(e.Resolved), "/"), "node_modules") {
			return "the link from " + e.Path + " to " + e.Resolved, nil
		}
		pin := r.pins[e.PURL]
		locked := e.bins(e.packageName())
		if pin == nil || pin.Foreign || len(locked) == 0 {
			continue
		}
		declared, err := declaredBins(pin, e.packageName())
		if err != nil {
			return "", err
		}
		for _, name := range slices.Sorted(maps.Keys(locked)) {
			if !declared(name, locked[name]) {
				return "the command " + name + " of " + pin.String(), nil
			}
		}
	}
	return "", nil
}

// declaredBins returns a test for whether a package's own package.json makes a file the command of that name.
func declaredBins(pin *ecosystem.Pin, packageName string) (func(name, file string) bool, error) {
	files, err := pin.Files()
	if err != nil {
		return nil, err
	}
	content, err := ecosystem.ReadUnitFile(files, "package.json")
	if err != nil {
		return nil, err
	}
	var actual struct {
		Bin         any `json:"bin"`
		Directories any `json:"directories"`
	}
	if _, err := decodePackageJSON(content, &actual); err != nil {
		return nil, err
	}
	bins := (&entry{locked: locked{Bin: actual.Bin}}).bins(packageName)
	directories, _ := actual.Directories.(map[string]any)
	folder, hasFolder := directories["bin"].(string)
	return func(name, file string) bool {
		return bins[name] == file || (hasFolder && file == path.Join("/", folder, name)[1:])
	}, nil
}

// linkIntoPackages passes over a folder that only has node_modules as a part of its name.
var linkIntoPackages = text.Pattern(`\b(link|file|portal|workspace):(?s:.*[^\w.-])?node_modules([^\w.-]|$)`)

// unvouched is the same for another tool's lockfile. Those tools take commands from the packages themselves.
func (r *managedRequest) unvouched() (string, error) {
	if len(r.detours) > 0 {
		return "the dependency " + r.detours[0], nil
	}
	return "", nil
}
