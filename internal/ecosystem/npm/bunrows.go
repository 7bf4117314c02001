package npm

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/provgate/provgate/internal/decode"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
)

// A bunFile is a bun.lock. It and the types in it have every field that provgate can lay out, and reading fails at any other.
type bunFile struct {
	Version    int                         `json:"lockfileVersion"`
	Config     int                         `json:"configVersion"`
	Workspaces map[string]bunFields        `json:"workspaces"`
	Packages   map[string][]jsontext.Value `json:"packages"`
	Overrides  map[string]any              `json:"overrides"`
	Catalog    specs                       `json:"catalog"`
	Catalogs   map[string]specs            `json:"catalogs"`
	Trusted    []string                    `json:"trustedDependencies"`
}

// bunFields describe a package or a workspace.
type bunFields struct {
	Name          string   `json:"name"`
	Version       string   `json:"version"`
	Bin           any      `json:"bin"`
	BinDir        string   `json:"binDir"`
	OS            words    `json:"os"`
	CPU           words    `json:"cpu"`
	Libc          words    `json:"libc"`
	OptionalPeers []string `json:"optionalPeers"`
	Bundled       bool     `json:"bundled"`
	Scripted      bool     `json:"hasInstallScript"`
	needs
}

func parseBunFile(data []byte) (*bunFile, error) {
	data, err := decode.JSONC(data)
	if err != nil {
		return nil, err
	}
	file := &bunFile{}
	if err := json.Unmarshal(data, file, json.RejectUnknownMembers(true)); err != nil {
		return nil, leftToTool("%v", err)
	}
	return file, nil
}

// A bunRow is the project, or one entry of bun.lock. An entry's key is the names from the root down to it, and so says where it lies.
type bunRow struct {
	bunFields
	installedAs string
	// parent has it in its node_modules, and children are in its own, by name.
	parent   *bunRow
	children map[string]*bunRow
	// id is name@resolution, which the copies of a package share.
	id string
	// A package has a purl, and a workspace a folder.
	purl, folder string
}

// readRows returns the project's row, with all the others below it.
func (f *bunFile) readRows() (*bunRow, error) {
	root := &bunRow{bunFields: f.Workspaces[""], folder: ".", children: map[string]*bunRow{}}
	rows := map[string]*bunRow{"": root}
	// In this order a parent comes before its children.
	for key, fields := range ecosystem.InOrder(f.Packages) {
		above, installedAs := splitBunKey(key)
		if !validName(installedAs) || !fs.ValidPath(key) {
			return nil, problem.Refuse("the entry %q of %s: it names no place in %s", key, bunLock, modules).
				Hint("find out who changed the lockfile")
		}
		row := &bunRow{installedAs: installedAs, parent: rows[above], children: map[string]*bunRow{}}
		if row.parent == nil {
			return nil, leftToTool("%s lies in no package", key)
		}
		if err := f.describe(row, fields); err != nil {
			return nil, fmt.Errorf("the entry %s: %w", key, err)
		}
		row.parent.children[installedAs] = row
		rows[key] = row
	}
	return root, nil
}

// describe takes a registry's package, or a workspace under its own name at the top.
func (f *bunFile) describe(row *bunRow, fields []jsontext.Value) error {
	if len(fields) == 0 || json.Unmarshal(fields[0], &row.id) != nil {
		return leftToTool("it names no package")
	}
	name, resolution := splitDescriptor(row.id)
	if folder, isWorkspace := strings.CutPrefix(resolution, "workspace:"); isWorkspace {
		row.bunFields = f.Workspaces[folder]
		row.folder = folder
		if folder == "" || row.Name != row.installedAs || row.parent.parent != nil || row.BinDir != "" {
			return leftToTool("it is an unusual link to a workspace")
		}
		return nil
	}
	if !validVersion(resolution) || len(fields) < 3 || !isJSONObject(fields[2]) {
		return leftToTool("it is not from a registry")
	}
	if err := json.Unmarshal(fields[2], &row.bunFields, json.RejectUnknownMembers(true)); err != nil {
		return leftToTool("%v", err)
	}
	row.Name = name
	row.purl = purlOf(name, resolution)
	return nil
}

// location is the row's path from the lockfile's folder, which for a workspace is that of its link.
func (r *bunRow) location() string { return r.parent.modules() + "/" + r.installedAs }

// modules is the folder that holds its children.
func (r *bunRow) modules() string {
	if r.folder != "" {
		return path.Join(r.folder, modules)
	}
	return r.location() + "/" + modules
}

// find returns what the row's code gets for a name, or nil.
func (r *bunRow) find(name string) *bunRow {
	for ; r != nil; r = r.parent {
		if found := r.children[name]; found != nil {
			return found
		}
	}
	return nil
}

// workspaces returns those of the project's row, in the order of their names.
func (r *bunRow) workspaces() (rows []*bunRow) {
	for _, child := range ecosystem.InOrder(r.children) {
		if child.folder != "" {
			rows = append(rows, child)
		}
	}
	return rows
}

// A bunEdge is a dependency, with the row that meets it if there is one.
type bunEdge struct {
	name           string
	to             *bunRow
	optional, peer bool
}

// edges returns a row's dependencies in the order in which bun places them. Of two with one name, the first counts.
func (r *bunRow) edges() (edges []bunEdge) {
	seen := map[string]bool{}
	add := func(list specs, edge bunEdge) {
		for _, name := range slices.Sorted(maps.Keys(list)) {
			if !seen[name] {
				seen[name] = true
				optional := edge.optional || (edge.peer && slices.Contains(r.OptionalPeers, name))
				edges = append(edges, bunEdge{name, r.find(name), optional, edge.peer})
			}
		}
	}
	if r.parent == nil {
		for _, workspace := range r.workspaces() {
			seen[workspace.installedAs] = true
			edges = append(edges, bunEdge{name: workspace.installedAs, to: workspace})
		}
	}
	add(r.DevDependencies, bunEdge{})
	add(r.OptionalDependencies, bunEdge{optional: true})
	add(r.Dependencies, bunEdge{})
	add(r.PeerDependencies, bunEdge{peer: true})
	return edges
}

// commands returns the names and files of those that the lockfile gives the row. They lie inside its folder, whatever it says.
func (r *bunRow) commands() map[string]string {
	return (&entry{locked: locked{Bin: r.Bin}}).bins(cmp.Or(r.installedAs, r.Name))
}
