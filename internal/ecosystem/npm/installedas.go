package npm

import "github.com/provgate/provgate/internal/ecosystem"

// InstalledAs implements ecosystem.Renaming. npm's own plan has every location, and that of another tool the project's aliases.
func (Ecosystem) InstalledAs(raw []byte) (map[string][]string, error) {
	p, err := decodePlan(raw)
	if err != nil || len(p.Entries) == 0 {
		return p.InstalledAs, err
	}
	names := map[string][]string{}
	for _, e := range p.Entries {
		name := e.installedAs()
		if e.Patched != nil {
			name += " with the patch " + e.Patched.Integrity
		}
		names[e.PURL] = ecosystem.AppendNew(names[e.PURL], name)
	}
	return names, nil
}

// ownAliases returns the names of each package that has an alias which the project declares, given what the packages declare.
// An alias that a package declares is part of that package's approved bytes.
func (r *managedRequest) ownAliases(declaredByPackages string) map[string][]string {
	names := map[string][]string{}
	for purl, pin := range r.pins {
		for _, installedAs := range r.aliases[pin.Name] {
			if !declaresAlias(declaredByPackages, installedAs, pin.Name) {
				names[purl] = append(names[purl], installedAs)
			}
		}
		// The lockfile does not tell whether it is installed under its own name too.
		if len(names[purl]) > 0 {
			names[purl] = append(names[purl], pin.Name)
		}
	}
	return names
}
