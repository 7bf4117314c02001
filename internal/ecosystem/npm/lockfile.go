package npm

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/problem"
)

// A lockfile is any version of package-lock.json, in the shape of version 3. Version 4 adds patches and extensions to that.
type lockfile struct {
	name    string
	entries []*entry
	// Version 1 records neither bins nor platforms, so the artifacts supply them.
	sparse bool
}

// maxNesting is far beyond any real tree, and keeps a version 1 file from costing its depth squared.
const maxNesting = 100

func parseLockfile(data []byte) (*lockfile, error) {
	var file struct {
		Name            string         `json:"name"`
		LockfileVersion *int           `json:"lockfileVersion"`
		Packages        jsontext.Value `json:"packages"`
		Dependencies    jsontext.Value `json:"dependencies"`
	}
	// Duplicate keys are an error: a reviewer would read the first and npm the last.
	if err := json.Unmarshal(data, &file); err != nil {
		return nil, ecosystem.ExplainJSON(data, err)
	}
	lock := &lockfile{name: file.Name}
	switch version := file.LockfileVersion; {
	case version == nil && file.Dependencies == nil && file.Packages == nil:
		return nil, errors.New("it has no lockfileVersion and no packages")
	case version != nil && (*version < 1 || *version > 4):
		return nil, problem.Fail("lockfileVersion %d is not one of 1 to 4", *version).Hint("upgrade provgate")
	case file.Packages != nil:
		members, err := membersOf(file.Packages)
		if err != nil {
			return nil, fmt.Errorf("packages: %w", err)
		}
		for _, m := range members {
			if err := lock.add(m.name, m.value); err != nil {
				return nil, err
			}
		}
	case file.Dependencies != nil:
		lock.sparse = true
		var tree map[string]legacyEntry
		if err := json.Unmarshal(file.Dependencies, &tree); err != nil {
			return nil, fmt.Errorf("dependencies: %w", err)
		}
		if err := lock.addLegacy("", tree, 0); err != nil {
			return nil, err
		}
	}
	return lock, nil
}

func (l *lockfile) add(location string, raw jsontext.Value) error {
	if err := filetree.CheckPath(location); err != nil {
		return err
	}
	e := &entry{Path: location, Raw: raw}
	if err := errors.Join(e.decode(), e.Raw.Compact()); err != nil {
		return err
	}
	inside := location
	for strings.HasPrefix(inside, "../") {
		inside = inside[3:]
	}
	name := e.installedAs()
	if (location != "" && inside != ".." && !fs.ValidPath(inside)) || inside == "." || strings.ContainsAny(location, "\x00\\") ||
		(name != "" && !validName(name)) || path.Base(location) == modules {
		return fmt.Errorf("%q is not a place where a package can be installed", location)
	}
	l.entries = append(l.entries, e)
	return nil
}

func (e *entry) decode() error {
	if err := json.Unmarshal(e.Raw, &e.locked, ecosystem.Lenient); err != nil {
		return fmt.Errorf("entry %q: %w", e.Path, ecosystem.ExplainJSON(e.Raw, err))
	}
	return nil
}

// A legacyEntry is a node of a version 1 lockfile, where version also holds aliases and addresses.
type legacyEntry struct {
	Version      string                 `json:"version"`
	Resolved     any                    `json:"resolved"` // npm 6 sometimes wrote false
	Integrity    string                 `json:"integrity"`
	Bundled      any                    `json:"bundled"`
	Optional     bool                   `json:"optional"`
	Dev          bool                   `json:"dev"`
	Dependencies map[string]legacyEntry `json:"dependencies"`
}

func (l *lockfile) addLegacy(parent string, tree map[string]legacyEntry, depth int) error {
	if depth > maxNesting {
		return fmt.Errorf("dependencies are nested more than %d deep", maxNesting)
	}
	for name, old := range ecosystem.InOrder(tree) {
		var modern struct {
			Name      string `json:"name,omitzero"`
			Version   string `json:"version,omitzero"`
			Resolved  string `json:"resolved,omitzero"`
			Integrity string `json:"integrity,omitzero"`
			Link      bool   `json:"link,omitzero"`
			Dev       bool   `json:"dev,omitzero"`
			InBundle  bool   `json:"inBundle,omitzero"`
			Optional  bool   `json:"optional,omitzero"`
		}
		modern.Integrity = old.Integrity
		modern.Dev = old.Dev
		modern.Optional = old.Optional
		modern.InBundle = old.Bundled != nil && old.Bundled != false
		modern.Resolved, _ = old.Resolved.(string)
		location := strings.TrimPrefix(parent+"/"+modules+"/"+name, "/")
		children := location
		switch alias, isAlias := strings.CutPrefix(old.Version, "npm:"); {
		case isAlias:
			modern.Name, modern.Version = splitSpec(alias)
		case strings.HasPrefix(old.Version, "file:") && !isTarball(old.Version):
			modern.Link = true
			modern.Resolved = path.Clean(strings.TrimPrefix(old.Version, "file:"))
			children = modern.Resolved
		case strings.Contains(old.Version, ":"):
			modern.Resolved = old.Version
		default:
			modern.Version = old.Version
		}
		raw, err := json.Marshal(modern)
		if err != nil {
			return err
		}
		if err := l.add(location, raw); err != nil {
			return err
		}
		if err := l.addLegacy(children, old.Dependencies, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// splitSpec splits name@version.
func splitSpec(spec string) (name, version string) {
	if at := strings.LastIndex(spec, "@"); at > 0 {
		return spec[:at], spec[at+1:]
	}
	return spec, ""
}

func isTarball(address string) bool {
	return slices.ContainsFunc([]string{".tgz", ".tar.gz", ".tar"}, func(ending string) bool { return strings.HasSuffix(address, ending) })
}
