package pypi

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
)

type uvSource struct{ Registry, Editable, Virtual, Directory, Path, URL, Git, Subdirectory string }

type uvFile struct{ URL, Hash, Filename string }

type uvDependency struct {
	Name, Version, Marker string
	Source                uvSource
	Extra, Extras         []string
}

type uvPackage struct {
	Name, Version string
	Source        uvSource
	Sdist         *uvFile
	Wheels        []uvFile
	Dependencies  []uvDependency
	Optional      map[string][]uvDependency `toml:"optional-dependencies"`
	Groups        map[string][]uvDependency `toml:"dev-dependencies"`
	// Forks say where this release is the one, if its name has several.
	Forks []string `toml:"resolution-markers"`
}

// readUV installs what uv sync --all-packages would: every member, with the default groups and no extras.
// A project that keeps no lockfile also gets its test tools.
func (l *lock) readUV() error {
	var file struct {
		Version  int
		Python   string      `toml:"requires-python"`
		Packages []uvPackage `toml:"package"`
		Manifest struct {
			Members []string
			Groups  map[string][]uvDependency `toml:"dependency-groups"`
		}
	}
	if err := ecosystem.DecodeTOML(l.file.Data, &file); err != nil {
		return err
	}
	if file.Version != 1 {
		return cmp.Or[error](ecosystem.CheckText(l.file.Data), problem.Fail("its version is %d, not 1", file.Version).Hint("upgrade provgate"))
	}
	l.Python = file.Python
	byName := map[string][]int{}
	for i, p := range file.Packages {
		if err := l.addUV(p); err != nil {
			return err
		}
		byName[p.Name] = append(byName[p.Name], i)
	}
	l.conflicts = l.conflictsOf(file.Packages)
	var more selection
	if l.file.Resolved {
		more = l.project.choose(false)
		l.notes = append(l.notes, more.note()...)
	}
	var missing error
	edges := func(needs []uvDependency, extra string) (edges []edge) {
		for _, need := range needs {
			at := slices.IndexFunc(byName[need.Name], func(i int) bool {
				p := file.Packages[i]
				return cmp.Or(need.Version, p.Version) == p.Version && cmp.Or(need.Source, p.Source) == p.Source
			})
			if at < 0 {
				missing = fmt.Errorf("it needs %s, and has no entry for it", need.Name)
				continue
			}
			edges = append(edges, edge{byName[need.Name][at], forExtra(extra, need.Marker), slices.Concat(need.Extra, need.Extras)})
		}
		return edges
	}
	groups := func(groups map[string][]uvDependency) (chosen []edge) {
		for name, needs := range ecosystem.InOrder(groups) {
			if l.project.installsGroup(name) || slices.Contains(more.groups, name) {
				chosen = append(chosen, edges(needs, "")...)
			}
		}
		return chosen
	}
	for name, needs := range file.Manifest.Groups {
		file.Manifest.Groups[name] = inEachFork(needs, file.Packages, byName)
	}
	l.Roots = groups(file.Manifest.Groups)
	for i, p := range file.Packages {
		r := l.Releases[i]
		r.Needs = edges(p.Dependencies, "")
		for extra, needs := range ecosystem.InOrder(p.Optional) {
			r.Needs = append(r.Needs, edges(needs, extra)...)
		}
		if r.Folder == "." || slices.Contains(file.Manifest.Members, p.Name) {
			l.Roots = append(append(l.Roots, edge{To: i, Extras: more.extras}), groups(p.Groups)...)
		}
	}
	return missing
}

// inEachFork turns what a workspace's root requires, which names no release, into a dependency on each release where it applies.
func inEachFork(requirements []uvDependency, packages []uvPackage, byName map[string][]int) (needs []uvDependency) {
	for _, required := range requirements {
		if len(byName[required.Name]) < 2 {
			needs = append(needs, required)
			continue
		}
		for _, i := range byName[required.Name] {
			need := required
			need.Version = packages[i].Version
			need.Source = packages[i].Source
			need.Marker = allOf(required.Marker, strings.Join(packages[i].Forks, " or "))
			needs = append(needs, need)
		}
	}
	return needs
}

// conflictsOf decides the markers in which uv asks, as if of an extra, whether a group that we install is installed.
func (l *lock) conflictsOf(packages []uvPackage) *strings.Replacer {
	var pairs []string
	for _, p := range packages {
		for group := range ecosystem.InOrder(p.Groups) {
			if l.project.installsGroup(group) {
				name := fmt.Sprintf("'group-%d-%s-%s'", len(p.Name), p.Name, group)
				pairs = append(pairs, "extra == "+name, "os_name != ''", "extra != "+name, "os_name == ''")
			}
		}
	}
	return strings.NewReplacer(pairs...)
}

// settleConflicts comes after the key is made, which has the markers as they are written.
func (l *lock) settleConflicts() {
	if l.conflicts == nil {
		return
	}
	settle := func(edges []edge) {
		for i := range edges {
			edges[i].Marker = l.conflicts.Replace(edges[i].Marker)
		}
	}
	settle(l.Roots)
	for _, r := range l.Releases {
		settle(r.Needs)
	}
}

func forExtra(extra, marker string) string {
	if extra == "" {
		return marker
	}
	return allOf("extra == '"+extra+"'", marker)
}

func allOf(markers ...string) string {
	if markers = slices.DeleteFunc(markers, func(marker string) bool { return marker == "" }); len(markers) < 2 {
		return strings.Join(markers, "")
	}
	return "(" + strings.Join(markers, ") and (") + ")"
}

func (l *lock) addUV(p uvPackage) error {
	r, err := l.add(p.Name, p.Version)
	if err != nil {
		return err
	}
	files := p.Wheels
	if p.Sdist != nil {
		files = append(files, *p.Sdist)
	}
	switch source := p.Source; {
	case source.Registry != "":
		index, err := indexURL(source.Registry)
		for _, file := range files {
			err = cmp.Or(err, r.addFile(index, file.Filename, file.Hash, file.URL))
		}
		return err
	case source.Git != "":
		address, err := url.Parse(source.Git)
		if err != nil {
			return fmt.Errorf("%s has a git source that is no URL", r)
		}
		if address.Query().Has("path") {
			return problem.Fail("%s is an archive in a git repository, which cannot be pinned", r).
				Hint("depend on the archive's own URL, or publish it to an index")
		}
		if address.Query().Get("lfs") == "true" {
			l.notes = append(l.notes, r.String()+" asks for Git LFS, and gets pointers in place of those files")
		}
		commit := address.Fragment
		r.Subdirectory = address.Query().Get("subdirectory")
		address.RawQuery = ""
		address.Fragment = ""
		return r.addAddress(gitAddress(address.String(), commit), "")
	case source != uvSource{}:
		r.Subdirectory = source.Subdirectory
		return r.addAddress(cmp.Or(source.Editable, source.Virtual, source.Directory, source.Path, source.URL), append(files, uvFile{})[0].Hash)
	}
	return problem.Fail("%s has a kind of source that is not known", r).Hint("upgrade provgate")
}
