package npm

import (
	"bytes"
	"cmp"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/treestore"
)

// A layout is npm's hoisted node_modules for one platform.
type layout struct {
	*graph
	installed []*entry
	needed    map[string]bool
	patches   map[string][]byte
}

// Placement picks the entries that this platform installs.
func (Ecosystem) Placement(raw []byte, _ string) (ecosystem.Placement, error) {
	p, err := decodePlan(raw)
	if err != nil {
		return nil, err
	}
	if p.Managed != nil {
		return p.Managed, nil
	}
	if p.Manager != nil {
		return p.Manager, nil
	}
	g := newGraph(p.Entries)
	l := &layout{graph: g, needed: map[string]bool{}, patches: p.Patches}
	here := thisPlatform()
	skipped := g.skipped(here)
	for _, e := range g.entries {
		if skipped[e] {
			continue
		}
		if e.PURL != "" && !here.runs(e) {
			return nil, problem.Fail("%s@%s is required, but does not run on %s/%s", e.packageName(), e.Version, here.os, here.cpu).
				Hint("make it an optional dependency")
		}
		l.installed = append(l.installed, e)
		l.needed[e.PURL] = true
	}
	return l, nil
}

func (l *layout) Needs(purl string) bool { return l.needed[purl] }

func (l *layout) Compose(tree *treestore.Draft, units map[string]*treestore.Unit) error {
	// Each workspace gets a mount even with nothing in it, so that whatever the host has there stays hidden.
	mounts := map[string]bool{modules: true}
	for _, e := range l.installed {
		before, _, _ := strings.Cut("/"+e.Path+"/", "/"+modules+"/")
		mounts[path.Join(".", before, modules)] = true
		switch {
		case e.Link:
			target, err := filepath.Rel(path.Dir(e.Path), e.Resolved)
			if err != nil {
				return err
			}
			tree.Symlink(e.Path, target)
		case e.PURL != "":
			if err := l.place(tree, e, units[e.PURL]); err != nil {
				return err
			}
		}
	}
	for _, mount := range slices.Sorted(maps.Keys(mounts)) {
		tree.Mount(mount)
	}
	l.linkBins(tree)
	record, err := l.hiddenLockfile()
	tree.Write(modules+"/.package-lock.json", 0o644, record)
	return err
}

// place adds a package's files, as its patch leaves them.
func (l *layout) place(tree *treestore.Draft, e *entry, unit *treestore.Unit) error {
	if unit == nil {
		return problem.Refuse("%s: the manifest installs %s without pinning it", e.Path, e.PURL)
	}
	patched, err := e.patchedFiles(unit, l.patches)
	if err != nil {
		return err
	}
	for name := range unit.Names() {
		placed := npmName(unit, name)
		if _, changed := patched[placed]; !changed && placed != "" && l.keeps(e, name) {
			tree.Link(e.Path+"/"+placed, unit, name)
		}
	}
	for name, file := range patched {
		switch {
		case !l.keeps(e, name):
		case file != nil:
			tree.Write(e.Path+"/"+name, file.Mode, file.Content)
		default:
			tree.Folder(path.Dir(e.Path + "/" + name)) // npm leaves it, even empty
		}
	}
	return nil
}

// npmName returns the name that npm gives a package's file. A .gitignore becomes the .npmignore, or goes if there is one.
func npmName(unit *treestore.Unit, name string) string {
	dir, base := path.Split(name)
	switch {
	case base != ".gitignore":
		return name
	case unit.Has(dir + ".npmignore"):
		return ""
	}
	return dir + ".npmignore"
}

// keeps drops a package in a tarball's node_modules if the lockfile puts another
// there, or if the tarball bundles packages and this is not one of them.
func (l *layout) keeps(e *entry, file string) bool {
	for location := e.Path; ; {
		rest, nested := strings.CutPrefix(file, modules+"/")
		if !nested || strings.HasPrefix(rest, ".") {
			return true
		}
		depth := 2
		if strings.HasPrefix(rest, "@") {
			depth = 3
		}
		parts := strings.SplitN(rest, "/", depth)
		if len(parts) < depth {
			return true // a loose file, not a package
		}
		location = location + "/" + modules + "/" + path.Join(parts[:depth-1]...)
		file = parts[depth-1]
		if inner := l.at[location]; (inner == nil && e.Bundles != nil) || (inner != nil && l.bundler(inner) != e) {
			return false
		}
	}
}

func (l *layout) linkBins(tree *treestore.Draft) {
	// Where names clash, packages go before links, and then the first path wins.
	rank := func(e *entry) string { return strconv.FormatBool(e.Link) + strings.ToLower(e.Path) }
	order := slices.SortedStableFunc(slices.Values(l.installed), func(a, b *entry) int { return strings.Compare(rank(a), rank(b)) })
	taken := map[string]bool{}
	for _, e := range order {
		described := e
		if e.Link {
			described = l.at[e.Resolved]
		}
		if e.isFolder() || described == nil {
			continue
		}
		parent, _ := split(e.Path)
		for name, file := range described.bins(cmp.Or(described.Name, e.installedAs())) {
			link := path.Join(parent, modules, ".bin", name)
			// A workspace's file may be built later, and is not provgate's to change.
			if taken[link] || (!e.Link && !tree.Amend(e.Path+"/"+file, 0o755, unixShebang)) {
				continue
			}
			taken[link] = true
			tree.Symlink(link, "../"+e.installedAs()+"/"+file)
		}
	}
}

func unixShebang(head []byte) []byte {
	line, rest, found := bytes.Cut(head, []byte("\n"))
	if found && bytes.HasPrefix(line, []byte("#!")) && bytes.HasSuffix(line, []byte("\r")) {
		return slices.Concat(line[:len(line)-1], []byte("\n"), rest)
	}
	return head
}

// hiddenLockfile is npm's record of what is installed. Unlike npm's, it leaves
// out the project's name and version, so that one snapshot serves them all.
func (l *layout) hiddenLockfile() ([]byte, error) {
	var packages []member
	for _, e := range l.installed {
		if e.Path != "" {
			packages = append(packages, member{e.Path, e.Raw})
		}
	}
	record := objectOf([]member{{"lockfileVersion", []byte("3")}, {"requires", []byte("true")}, {"packages", objectOf(packages)}})
	err := record.Indent(jsontext.WithIndent("  "))
	return append(record, '\n'), err
}
