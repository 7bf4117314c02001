package npm

import (
	"bytes"
	"path"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
)

// pathMarks show, in lower case and without hyphens, that a project may have pnpm link to a place that does not move with it.
var pathMarks = []string{"link:/", "virtualstore", "modulesdir", "pnpmfile", "configdependencies", "include:"}

// Portable implements ecosystem.Arranger. pnpm 10 writes the project's path into each command. pnpm 12 writes it only
// into its workspace state, and expects that a project may move.
func (standIn) Portable(task ecosystem.Task, tree string) bool {
	m, err := ecosystem.ReadNote[managed](tree, managedNote)
	if err != nil || m.Flavour != "pnpm" {
		return false
	}
	a := &arranging{&m, task}
	if release, err := findPnpmRelease(a); err != nil || !release.rewritten || hasPnpmfile(a) {
		return false
	}
	settings := strings.ToLower(strings.ReplaceAll(string(a.input(pnpmWorkspace)), "-", ""))
	for _, mark := range pathMarks {
		if strings.Contains(settings, mark) {
			return false
		}
	}
	return !bytes.Contains(a.input(pnpmLock), []byte("link:/"))
}

func hasPnpmfile(a *arranging) bool {
	return a.input(".pnpmfile.cjs") != nil || a.input(".pnpmfile.mjs") != nil
}

// addLinked gives an installation the package.json of each folder that one of the given folders links to, for its commands.
func addLinked(inputs map[string]ecosystem.File, lock ecosystem.Lockfile, folders []string) {
	for _, folder := range folders {
		content := inputs[path.Join(folder, "package.json")].Content
		if !bytes.Contains(content, []byte(`"link:`)) {
			continue
		}
		var declared needs
		_, _ = decodePackageJSON(content, &declared) // addWorkspace has read it
		for _, list := range []specs{declared.Dependencies, declared.DevDependencies, declared.OptionalDependencies} {
			for _, specifier := range ecosystem.InOrder(list) {
				relative, isLink := strings.CutPrefix(specifier, "link:")
				if linked := path.Join(folder, relative); isLink && !path.IsAbs(relative) && isOwnFolder(linked) {
					_ = addWorkspace(inputs, lock, linked) // one that cannot be read is still linked
				}
			}
		}
	}
}
