package npm

import (
	"fmt"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/treestore"
)

// A pnpm that the lockfile pins is approved like any package, and lies in the tree. pnpm leaves hidden folders there alone.
const (
	pinnedFolder   = modules + "/.pinned-pnpm"
	pinnedCommands = pinnedFolder + "/bin"
)

// choosePnpm takes the lockfile's pnpm if package.json asks for it, and otherwise says that the one on PATH will run.
func (r *managedRequest) choosePnpm(root *packageJSON, request *ecosystem.Request) {
	declared, isPnpm := strings.CutPrefix(fmt.Sprint(root.PackageManager), "pnpm@")
	declared, _, _ = strings.Cut(declared, "+")
	asked := (isPnpm && declared == r.lockedPnpm) || strings.Contains(fmt.Sprint(root.DevEngines), "pnpm")
	switch {
	case asked && r.pins[purlOf("pnpm", r.lockedPnpm)] != nil:
		r.Pnpm = r.lockedPnpm
	case isPnpm:
		request.Notes = append(request.Notes, "package.json names pnpm "+declared+", which the lockfile does not pin; the pnpm on PATH is used")
	}
}

// composePnpm does what pnpm's own install script would: from version 12, this platform's binary takes the command's place.
func (m *managed) composePnpm(tree *treestore.Draft, units map[string]*treestore.Unit) error {
	if m.Pnpm == "" {
		return nil
	}
	unit := units[purlOf("pnpm", m.Pnpm)]
	if unit == nil {
		return problem.Refuse("pnpm@%s: the manifest runs it without pinning it", m.Pnpm)
	}
	actual, err := readPackageJSON(unit, "package.json")
	if err != nil {
		return err
	}
	described := &entry{Raw: actual.raw}
	if err := described.decode(); err != nil {
		return err
	}
	command := described.bins("pnpm")["pnpm"]
	binary := m.pnpmBinary(described, units)
	folder := pinnedFolder + "/package/"
	for name := range unit.Names() {
		if name != command || binary == nil {
			tree.Link(folder+name, unit, name)
		}
	}
	if binary != nil {
		tree.Link(folder+command, binary, "pnpm")
	}
	if !tree.Amend(folder+command, 0o755, unixShebang) {
		return problem.Fail("pnpm@%s has no command", m.Pnpm).Hint("pin another version in package.json")
	}
	tree.Symlink(pinnedCommands+"/pnpm", "../package/"+command)
	return nil
}

// pnpmBinary returns the optional dependency of pnpm that has its binary for this platform, if there is one.
func (m *managed) pnpmBinary(pnpm *entry, units map[string]*treestore.Unit) *treestore.Unit {
	for name, version := range ecosystem.InOrder(pnpm.OptionalDependencies) {
		purl := purlOf(name, version)
		if unit := units[purl]; unit != nil && m.Needs(purl) && slices.Contains(slices.Collect(unit.Names()), "pnpm") {
			return unit
		}
	}
	return nil
}
