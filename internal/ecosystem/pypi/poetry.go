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

// readPoetry installs every group and no extra. From version 2.1 each package has its own marker; before, the graph decides.
func (l *lock) readPoetry() error {
	var file struct {
		Packages []poetryPackage `toml:"package"`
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
	needed := map[int]bool{}
	for i, p := range file.Packages {
		l.Releases[i].Needs = l.poetryEdges(p.Dependencies, byName)
		for _, e := range l.Releases[i].Needs {
			needed[e.To] = true
		}
	}
	if !l.Flat {
		for _, declared := range l.project.poetryGroups() {
			l.Roots = append(l.Roots, l.poetryEdges(declared, byName)...)
		}
		for _, e := range l.Roots {
			needed[e.To] = true
		}
		l.Roots = slices.DeleteFunc(l.Roots, func(e edge) bool { return file.Packages[e.To].Optional })
	}
	for i, p := range file.Packages {
		if !p.Optional && (l.Flat || !needed[i] || slices.Contains(l.project.declared(), l.Releases[i].Name)) {
			l.Roots = append(l.Roots, edge{To: i, Marker: p.marker()})
		}
	}
	return nil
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
		alternatives, several := declared.([]any)
		if !several {
			alternatives = []any{declared}
		}
		for _, alternative := range alternatives {
			constraint, _ := alternative.(string)
			table, _ := alternative.(map[string]any)
			field := func(key string) string { text, _ := table[key].(string); return text }
			e := edge{Marker: allOf(field("markers"), pythonMarker(field("python")))}
			if platform := field("platform"); platform != "" {
				e.Marker = allOf(e.Marker, "sys_platform == '"+platform+"'")
			}
			extras, _ := table["extras"].([]any)
			for _, extra := range extras {
				text, _ := extra.(string)
				e.Extras = append(e.Extras, text)
			}
			candidates := byName[normalize(name)]
			for _, e.To = range candidates {
				if len(candidates) == 1 || satisfies(l.Releases[e.To].Version, cmp.Or(constraint, field("version"))) {
					edges = append(edges, e)
				}
			}
		}
	}
	return edges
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
