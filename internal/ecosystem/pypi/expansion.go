package pypi

import (
	"path"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
)

// An expansion turns what a workspace declares into open requirements. It builds none of the members that it can read.
type expansion struct {
	lock    *lock
	members []member
	seen    map[[3]string]bool
}

func (l *lock) newExpansion() (*expansion, error) {
	members, err := readWorkspace(l.file)
	return &expansion{lock: l, members: members, seen: map[[3]string]bool{}}, err
}

// maxInherited bounds a marker that members hand down to one another, which a cycle would grow without end.
const maxInherited = 2000

// addMember adds a member with some of its extras, where marker holds.
func (e *expansion) addMember(m member, extras []string, marker string) error {
	l := e.lock
	if !m.hasStaticDependencies() {
		line := requirement{name: "./" + m.folder, extras: extras, marker: marker}
		return l.addLine(line.String(), false)
	}
	if name := normalize(m.name()); name != "" && !slices.Contains(l.own, name) {
		l.own = append(l.own, name)
		r, err := l.addRoot(name, "", "")
		if err != nil {
			return err
		}
		r.Folder = m.folder
	}
	for _, extra := range append([]string{""}, extras...) {
		key := [3]string{m.folder, extra, marker}
		if e.seen[key] || e.seen[[3]string{m.folder, extra, ""}] || len(marker) > maxInherited {
			continue
		}
		e.seen[key] = true
		lines := m.extras()[extra]
		if extra == "" {
			lines = m.dependencies()
		}
		if err := e.addLines(m, lines, marker); err != nil {
			return err
		}
	}
	return nil
}

// addLines adds some of a member's requirements, where marker holds.
func (e *expansion) addLines(m member, lines []string, marker string) error {
	for _, line := range lines {
		if line == "." {
			return e.addMember(m, nil, marker)
		}
		r, err := parseRequirement(line)
		if err != nil {
			return err
		}
		if !strings.Contains(marker, r.marker) {
			r.marker = allOf(marker, r.marker)
		} else {
			r.marker = marker
		}
		if err := e.add(m, r); err != nil {
			return err
		}
	}
	return nil
}

func (e *expansion) add(from member, r requirement) error {
	if at := slices.IndexFunc(e.members, func(m member) bool { return normalize(m.name()) == r.name }); at >= 0 {
		return e.addMember(e.members[at], r.extras, r.marker)
	}
	owner, sources := e.sourcesOf(from, r.name)
	for _, source := range sources {
		located := r
		if address := addressOf(source); address != "" {
			located.address = address
			located.specifiers = ""
			located.marker = allOf(r.marker, textOf(dig(source, "marker")))
		}
		if strings.HasPrefix(located.address, "./") {
			located.address = "./" + path.Join(owner.folder, located.address)
		}
		if err := e.lock.addLine(located.String(), false); err != nil {
			return err
		}
	}
	return nil
}

// sourcesOf returns what tool.uv.sources says of a name, and whose table that is. It has one empty source if none does.
func (e *expansion) sourcesOf(from member, name string) (member, []any) {
	for _, m := range []member{from, e.members[0]} {
		for listed, sources := range ecosystem.InOrder(m.Tool.UV.Sources) {
			if normalize(listed) == name {
				return m, alternativesOf(sources)
			}
		}
	}
	return from, []any{nil}
}
