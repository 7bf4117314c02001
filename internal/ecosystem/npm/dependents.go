package npm

import (
	"cmp"
	"path"

	"github.com/provgate/provgate/internal/ecosystem"
)

// Dependencies reads the plan's graph. A workspace is a package at a file: address, which the project needs.
func (Ecosystem) Dependencies(raw []byte) (map[string][]string, error) {
	p, err := decodePlan(raw)
	if err != nil || len(p.Entries) == 0 {
		return nil, err
	}
	g := newGraph(p.Entries)
	identify := func(e *entry) string {
		if e.PURL == "" && g.bundler(e) != nil {
			return purlOf(e.packageName(), e.Version)
		}
		if e.isFolder() && e.Path != "" {
			return purlOf(cmp.Or(e.Name, path.Base(e.Path)), "", "download_url", "file:"+e.Path)
		}
		return e.PURL
	}
	dependencies := map[string][]string{}
	for _, e := range g.entries {
		from := identify(e)
		if from == "" && !e.isFolder() {
			continue
		}
		if e.isFolder() && from != "" {
			dependencies[""] = append(dependencies[""], from)
		}
		for _, edge := range g.edges(e) {
			if to := identify(edge.to); to != "" && to != from {
				dependencies[from] = ecosystem.AppendNew(dependencies[from], to)
			}
		}
	}
	return dependencies, nil
}
