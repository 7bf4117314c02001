package pypi

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
)

func (p *pyproject) usesPoetry() bool {
	poetry := p.Tool.Poetry
	return poetry.Name != "" || len(poetry.Dependencies)+len(poetry.Group)+len(poetry.DevDependencies) > 0
}

// dependencies returns those that the project always has, as lines of a requirements file.
func (p *pyproject) dependencies() []string {
	if len(p.Project.Dependencies) > 0 {
		return slices.Clone(p.Project.Dependencies)
	}
	return poetryLines(p.Tool.Poetry.Dependencies, func(_ string, dependency any) bool { return dig(dependency, "optional") != true })
}

// extras returns the requirements of each.
func (p *pyproject) extras() map[string][]string {
	extras := map[string][]string{}
	for extra, names := range p.Tool.Poetry.Extras {
		extras[normalize(extra)] = poetryLines(p.Tool.Poetry.Dependencies, func(name string, _ any) bool {
			return slices.ContainsFunc(names, func(listed string) bool { return nameIn(listed) == name })
		})
	}
	for extra, requirements := range p.Project.Optional {
		extras[normalize(extra)] = requirements
	}
	return extras
}

// groups returns the requirements of each, with those of the groups that it includes.
func (p *pyproject) groups() map[string][]string {
	declared := map[string]any{}
	for name, entries := range p.Groups {
		declared[normalize(name)] = entries
	}
	groups := map[string][]string{}
	for name := range declared {
		groups[name] = nil
		queue := []string{name}
		for i := 0; i < len(queue); i++ {
			groups[name] = append(groups[name], textsOf(declared[queue[i]])...)
			for _, entry := range alternativesOf(declared[queue[i]]) {
				if included := textOf(dig(entry, "include-group")); included != "" {
					queue = ecosystem.AppendNew(queue, normalize(included))
				}
			}
		}
	}
	all := func(string, any) bool { return true }
	for name, group := range ecosystem.InOrder(p.Tool.Poetry.Group) {
		groups[normalize(name)] = append(groups[normalize(name)], poetryLines(group.Dependencies, all)...)
	}
	if dev := append(poetryLines(p.Tool.Poetry.DevDependencies, all), p.Tool.UV.Dev...); len(dev) > 0 {
		groups["dev"] = append(groups["dev"], dev...)
	}
	return groups
}

// poetryLines writes a table of Poetry's as PEP 508 would.
func poetryLines(table map[string]any, keep func(name string, dependency any) bool) (lines []string) {
	for name, declared := range ecosystem.InOrder(table) {
		for _, dependency := range alternativesOf(declared) {
			r := requirement{
				name: normalize(name), extras: textsOf(dig(dependency, "extras")), address: addressOf(dependency), marker: poetryMarker(dependency),
			}
			if r.address == "" {
				r.specifiers = specifiersOf(poetryConstraint(dependency))
			}
			if r.name != "python" && keep(r.name, dependency) {
				lines = append(lines, r.String())
			}
		}
	}
	return lines
}

// specifiersOf translates a constraint of Poetry's. PEP 440 has no "or", so the newest alternative stands for all.
func specifiersOf(constraint string) string {
	var chosen, newest string
	for alternative := range strings.FieldsFuncSeq(constraint, func(r rune) bool { return r == '|' }) {
		var specifiers []string
		operator := ""
		for word := range strings.FieldsSeq(strings.ReplaceAll(alternative, ",", " ")) {
			if strings.Trim(word, "<>=!~^") == "" {
				operator = word
				continue
			}
			if word = operator + word; word[0] == '=' && !strings.HasPrefix(word, "==") {
				word = word[1:]
			}
			operator = ""
			if word != "*" {
				specifiers = append(specifiers, fromPoetry(word))
			}
		}
		joined := strings.Join(specifiers, ",")
		first, _, _ := strings.Cut(strings.TrimLeft(joined, "<>=!~"), ",")
		if first = strings.TrimSuffix(first, ".*"); chosen == "" || policy.CompareVersions("pypi", first, newest) > 0 {
			chosen = joined
			newest = first
		}
	}
	return chosen
}

// addressOf reads a source as uv and Poetry write it. One on an index has no address.
func addressOf(source any) string {
	field := func(key string) string { return textOf(dig(source, key)) }
	address := field("url")
	switch {
	case field("path") != "":
		return "./" + path.Clean(field("path"))
	case field("git") != "":
		address = gitAddress(field("git"), cmp.Or(field("rev"), field("tag"), field("branch"), "HEAD"))
	}
	if address != "" && field("subdirectory") != "" {
		address += "#subdirectory=" + field("subdirectory")
	}
	return address
}

// isFolder reports whether an address is a relative path, and not of an archive.
func isFolder(address string) bool {
	return address != "" && !strings.Contains(address, ":") && !path.IsAbs(address) && !isWheel(address) && !isSource(address)
}
