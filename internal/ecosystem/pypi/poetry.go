package pypi

import (
	"cmp"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
)

type poetryFile struct{ File, Hash string }

type poetryPackage struct {
	Name, Version string
	Optional      bool
	Python        string `toml:"python-versions"`
	Groups        []string
	Markers       any // one, or one for each group
	Files         []poetryFile
	Dependencies  map[string]any
	Source        struct {
		Type, URL, Subdirectory string
		Commit                  string `toml:"resolved_reference"`
	}
}

// readPoetry installs what poetry install would, with the test tools.
// From version 2.1 each package has its own marker; before, the graph decides.
func (l *lock) readPoetry() error {
	var file struct {
		Packages []poetryPackage `toml:"package"`
		Extras   map[string][]string
		Metadata struct {
			Version string `toml:"lock-version"`
			Python  string `toml:"python-versions"`
			Files   map[string][]poetryFile
		}
	}
	if err := ecosystem.DecodeTOML(l.file.Data, &file); err != nil {
		return err
	}
	version := file.Metadata.Version
	if !strings.HasPrefix(version, "1.") && !strings.HasPrefix(version, "2.") {
		return cmp.Or[error](ecosystem.CheckText(l.file.Data), problem.Fail("its lock-version %q is neither 1 nor 2", version).
			Hint("upgrade provgate, or write it anew: %s", ecosystem.Record("poetry", "lock")))
	}
	l.Python = file.Metadata.Python
	l.Flat = satisfies(version, ">=2.1")
	listed := map[string][]poetryFile{}
	for name, files := range file.Metadata.Files {
		listed[normalize(name)] = files
	}
	byName := map[string][]int{}
	for i, p := range file.Packages {
		name := normalize(p.Name)
		// Version 1 lists the files of all a name's versions together.
		for _, f := range listed[name] {
			if named := versionOf(name, f.File); sameVersion(named, p.Version) || strings.HasPrefix(named, p.Version+".win") {
				p.Files = append(p.Files, f)
			}
		}
		if err := l.addPoetry(p); err != nil {
			return err
		}
		byName[name] = append(byName[name], i)
	}
	for i, p := range file.Packages {
		l.Releases[i].Needs = l.poetryEdges(p.Dependencies, byName)
	}
	l.Roots = l.poetryRoots(file.Packages, byName, nil)
	l.reselect = func() {
		chosen := l.project.choose(true)
		without := l.project.groupsBeyond(chosen)
		l.Roots = l.poetryRoots(file.Packages, byName, without)
		l.addPoetryExtras(file.Packages, file.Extras, byName, chosen.extras)
		if len(without) > 0 {
			l.notes = append(l.notes, "as with poetry install, these optional groups are approved and not installed: "+strings.Join(without, ", "))
		}
	}
	return nil
}

// poetryRoots leaves out the extras, and the groups that are named.
func (l *lock) poetryRoots(packages []poetryPackage, byName map[string][]int, without []string) (roots []edge) {
	needed := map[int]bool{}
	for _, r := range l.Releases {
		for _, e := range r.Needs {
			needed[e.To] = true
		}
	}
	if !l.Flat {
		for _, declared := range l.project.poetryGroups(nil) {
			for _, e := range l.poetryEdges(declared, byName) {
				needed[e.To] = true
			}
		}
		for _, declared := range l.project.poetryGroups(without) {
			roots = append(roots, l.poetryEdges(declared, byName)...)
		}
		roots = slices.DeleteFunc(roots, func(e edge) bool { return packages[e.To].Optional })
	}
	for _, name := range l.project.declared() {
		for _, i := range byName[name] {
			needed[i] = false // the project itself needs it
		}
	}
	for i, p := range packages {
		hasGroups := len(p.Groups) > 0
		p.Groups = slices.DeleteFunc(slices.Clone(p.Groups), func(group string) bool { return slices.Contains(without, normalize(group)) })
		if p.Optional || (hasGroups && len(p.Groups) == 0) {
			continue
		}
		if l.Flat || !needed[i] {
			roots = append(roots, edge{To: i, Marker: p.marker()})
		}
	}
	return roots
}

func (l *lock) addPoetryExtras(packages []poetryPackage, listed map[string][]string, byName map[string][]int, extras []string) {
	if len(extras) == 0 {
		return
	}
	if l.Flat {
		l.Extras = extras
		for i, p := range packages {
			if p.Optional && strings.Contains(p.marker(), "extra") {
				l.Roots = append(l.Roots, edge{To: i, Marker: p.marker()})
			}
		}
		return
	}
	declared := map[string]any{}
	for name, constraint := range l.project.Tool.Poetry.Dependencies {
		declared[normalize(name)] = constraint
	}
	for _, extra := range extras {
		for _, required := range listed[extra] {
			name := nameIn(required)
			l.Roots = append(l.Roots, l.poetryEdges(map[string]any{name: declared[name]}, byName)...)
		}
	}
}

// marker holds where any of the package's groups needs it. A group that has no marker always does.
func (p poetryPackage) marker() string {
	byGroup, several := p.Markers.(map[string]any)
	if !several {
		marker, _ := p.Markers.(string)
		return marker
	}
	var each []string
	for _, group := range p.Groups {
		marker, _ := byGroup[group].(string)
		if marker == "" {
			return ""
		}
		each = append(each, "("+marker+")")
	}
	return strings.Join(each, " or ")
}

func (l *lock) addPoetry(p poetryPackage) error {
	r, err := l.add(p.Name, p.Version)
	if err != nil {
		return err
	}
	r.Subdirectory = p.Source.Subdirectory
	if !l.Flat {
		r.Python = p.Python
	}
	switch p.Source.Type {
	case "git":
		return r.addAddress(gitAddress(p.Source.URL, p.Source.Commit), "")
	case "url", "file", "directory":
		return r.addAddress(p.Source.URL, append(p.Files, poetryFile{})[0].Hash)
	}
	index, err := indexURL(p.Source.URL)
	if len(p.Files) == 0 {
		p.Files = []poetryFile{{}} // which stands for all that the release has
	}
	for _, file := range p.Files {
		err = cmp.Or(err, r.addFile(cmp.Or(index, publicIndex()), file.File, file.Hash, ""))
	}
	return err
}

// poetryEdges reads a table whose values are a constraint, a table, or a list of tables.
func (l *lock) poetryEdges(dependencies map[string]any, byName map[string][]int) (edges []edge) {
	for name, declared := range ecosystem.InOrder(dependencies) {
		for _, alternative := range alternativesOf(declared) {
			e := edge{Marker: poetryMarker(alternative), Extras: textsOf(dig(alternative, "extras"))}
			candidates := byName[normalize(name)]
			for _, e.To = range candidates {
				if len(candidates) == 1 || satisfies(l.Releases[e.To].Version, poetryConstraint(alternative)) {
					edges = append(edges, e)
				}
			}
		}
	}
	return edges
}

func alternativesOf(declared any) []any {
	if alternatives, several := declared.([]any); several {
		return alternatives
	}
	return []any{declared}
}

func poetryConstraint(dependency any) string {
	return cmp.Or(textOf(dependency), textOf(dig(dependency, "version")))
}

func poetryMarker(dependency any) string {
	marker := allOf(textOf(dig(dependency, "markers")), pythonMarker(textOf(dig(dependency, "python"))))
	if platform := textOf(dig(dependency, "platform")); platform != "" {
		return allOf(marker, "sys_platform == '"+platform+"'")
	}
	return marker
}

// pythonMarker turns a constraint on Python into a marker.
func pythonMarker(constraint string) string {
	if constraint == "" {
		return ""
	}
	var alternatives []string
	for alternative := range strings.SplitSeq(constraint, "||") {
		var bounds []string
		for specifier := range strings.SplitSeq(alternative, ",") {
			for bound := range strings.SplitSeq(fromPoetry(strings.ReplaceAll(specifier, " ", "")), ",") {
				version := strings.TrimLeft(bound, "<>=!~")
				bounds = append(bounds, "python_version "+strings.TrimSuffix(bound, version)+" '"+version+"'")
			}
		}
		alternatives = append(alternatives, strings.Join(bounds, " and "))
	}
	return strings.Join(alternatives, " or ")
}
