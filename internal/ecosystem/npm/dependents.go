package npm

import (
	"slices"
)

// Dependencies reads the plan's graph. The project and its workspaces count as one, under "".
func (Ecosystem) Dependencies(plan []byte) (map[string][]string, error) {
	g, err := readPlan(plan)
	if err != nil {
		return nil, err
	}
	identify := func(e *entry) string {
		if e.PURL == "" && g.bundler(e) != nil {
			return purlOf(e.packageName(), e.Version)
		}
		return e.PURL
	}
	dependencies := map[string][]string{}
	for _, e := range g.entries {
		from := identify(e)
		if from == "" && !e.isFolder() {
			continue
		}
		for _, edge := range g.edges(e) {
			if to := identify(edge.to); to != "" && to != from && !slices.Contains(dependencies[from], to) {
				dependencies[from] = append(dependencies[from], to)
			}
		}
	}
	return dependencies, nil
}
