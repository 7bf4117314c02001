package npm

import (
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
)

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
		if others := r.aliases[purl]; len(others) > 0 {
			names[purl] = append(names[purl], others...)
		}
		// The lockfile does not tell whether it is installed under its own name too.
		if len(names[purl]) > 0 {
			names[purl] = append(names[purl], pin.Name)
		}
	}
	return names
}

// aliasAddresses notes the other names of what addresses pin. A registry's package may have the same name, and aliases of its own.
func (r *managedRequest) aliasAddresses() {
	pinsNamed := map[string]int{}
	for _, pin := range r.pins {
		pinsNamed[pin.Name]++
	}
	for purl, names := range r.names {
		name := r.pins[purl].Name
		// Where no other pin has the name, its aliases are this one's. The key has those already, and earlier approvals still count.
		var keyed []string
		if pinsNamed[name] == 1 {
			keyed = r.aliases[name]
		}
		r.names[purl] = ecosystem.Union(names, keyed)
		for _, installedAs := range r.names[purl] {
			if installedAs != name && !slices.Contains(keyed, installedAs) {
				r.aliases[purl] = append(r.aliases[purl], installedAs)
			}
		}
	}
}

// undeclaredNames returns those of a pin's names for which no dependency has its address.
// The name that the package gives itself needs only the address to be declared, under any name.
func undeclaredNames(declared string, pin *ecosystem.Pin, names []string) []string {
	spellings := spellingsIn(declared, pin.URL)
	if len(spellings) == 0 {
		return []string{pin.Name}
	}
	own := ownName(pin)
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return name == own || slices.ContainsFunc(spellings, func(spelling string) bool { return declaresValue(declared, name, spelling, "") })
	})
}

// ownName returns the name in a pin's package.json. Of another platform's package there is only the lockfile's word.
func ownName(pin *ecosystem.Pin) string {
	if pin.Foreign {
		return pin.Name
	}
	files, err := pin.Files()
	if err != nil {
		return ""
	}
	actual, err := readPackageJSON(files, "package.json")
	if err != nil {
		return ""
	}
	return actual.Name
}

// spellingsIn returns the texts in package.json files that stand for an address. A repository has many.
func spellingsIn(declared, address string) []string {
	if strings.HasPrefix(address, "git+") {
		words := strings.FieldsFunc(declared, func(r rune) bool { return strings.ContainsRune("\"' \r\n", r) })
		return ecosystem.Union(slices.DeleteFunc(words, func(word string) bool { return gitRepository(word) != gitRepository(address) }))
	}
	if mark := addressMark(address); strings.Contains(declared, mark) {
		return []string{mark}
	}
	return nil
}
