package npm

import (
	"bytes"
	"cmp"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/treestore"
)

// A lockedPatch is how npm's lockfile pins a diff of the project's to a package. The plan keeps the diff, so no tool has to run.
type lockedPatch struct {
	Path      string `json:"path"`
	Integrity string `json:"integrity"`
}

// gatherPatches makes a patch that was edited count as a change to the lockfile.
func gatherPatches(file *ecosystem.Lockfile) error {
	if !bytes.Contains(file.Data, []byte(`"patched"`)) {
		return nil // every run comes here
	}
	lock, err := readLockfile(file)
	if err != nil {
		return err
	}
	for _, e := range lock.entries {
		if e.Patched != nil {
			err = errors.Join(err, file.Gather(e.Patched.Path))
		}
	}
	return err
}

// readPatches takes only those that package.json asks for: the lockfile alone could put any code in any package.
func (r *request) readPatches(file ecosystem.Lockfile) error {
	relock := ecosystem.Record("npm", "install")
	unused := maps.Clone(r.project.root.Patches)
	for _, e := range r.entries {
		if e.Patched == nil || e.PURL == "" {
			continue
		}
		name := path.Clean(e.Patched.Path)
		selector := r.project.patchSelector(e, name)
		if selector == "" {
			return problem.Refuse("%s: the lockfile patches it with %s, and package.json does not declare that", r.pins[e.PURL], name).
				Hint("find out who changed the lockfile; to write it anew: %s", relock)
		}
		delete(unused, selector)
		diff, err := file.ReadFile(name)
		if err != nil {
			return file.Unusable(name, problem.Fail("%w", err).Hint("%s names that file", file.File))
		}
		if sum := sha512.Sum512(diff); e.Patched.Integrity != "sha512-"+base64.StdEncoding.EncodeToString(sum[:]) {
			return file.Unusable(name, problem.Fail("it is not the patch that %s pins", file.File).Hint("to lock it as it is now: %s", relock))
		}
		r.patches[e.Patched.Integrity] = diff
		r.result.Notes = ecosystem.AppendNew(r.result.Notes, fmt.Sprintf("%s is patched with %s", r.pins[e.PURL], name))
	}
	for selector := range ecosystem.InOrder(unused) {
		r.result.Unlocked = append(r.result.Unlocked, "package.json patches "+selector+", and the lockfile does not; to lock it: "+relock)
	}
	return nil
}

// patchSelector returns the key under which package.json gives a file as the patch for an entry's name.
func (p *project) patchSelector(e *entry, file string) string {
	for selector, declared := range ecosystem.InOrder(p.root.Patches) {
		name, _ := splitDescriptor(selector)
		if path.Clean(declared) == file && (name == e.installedAs() || name == e.packageName()) {
			return selector
		}
	}
	return ""
}

// checkPatch finds at approval a patch that does not apply.
func (r *request) checkPatch(e *entry) error {
	pin := r.pins[e.PURL]
	if e.Patched == nil || pin == nil || pin.Foreign {
		return nil
	}
	unit, err := pin.Files()
	if err != nil {
		return err
	}
	changed, err := e.patchedFiles(unit, r.patches)
	if file := changed["package.json"]; file != nil {
		r.notePatchedScripts(e, unit, file.Content)
	}
	return err
}

// notePatchedScripts names the install scripts that a patch brings, since approval otherwise shows only the published ones.
func (r *request) notePatchedScripts(e *entry, unit *treestore.Unit, content []byte) {
	published, _ := ecosystem.ReadUnitFile(unit, "package.json") // a file that is missing or broken has no scripts
	var before, after packageJSON
	_, _ = decodePackageJSON(published, &before)
	_, _ = decodePackageJSON(content, &after)
	for _, step := range installSteps {
		if script := after.Scripts[step]; script != "" && script != before.Scripts[step] {
			note := fmt.Sprintf("%s sets the %s script of %s (%.200q)", e.Patched.Path, step, r.pins[e.PURL], script)
			r.result.Notes = ecosystem.AppendNew(r.result.Notes, note)
		}
	}
}

// patchedFiles returns the files that an entry's patch changes or adds, and nil for those that it deletes.
func (e *entry) patchedFiles(unit *treestore.Unit, patches map[string][]byte) (map[string]*ecosystem.File, error) {
	if e.Patched == nil {
		return nil, nil
	}
	diff, kept := patches[e.Patched.Integrity]
	if !kept {
		return nil, problem.Refuse("%s: the manifest patches it without holding the patch", e.Path)
	}
	changed := map[string]*ecosystem.File{}
	files, err := parseDiff(string(diff))
	var names []string
	for name := range unit.Names() {
		names = append(names, npmName(unit, name))
	}
	slices.Sort(names)
	left := effort(maxEffort)
	for i := 0; i < len(files) && err == nil; i++ {
		err = patchFile(changed, unit, names, files[i], &left)
	}
	if err != nil {
		return nil, problem.Fail("%s does not apply to %s@%s: %w", e.Patched.Path, e.packageName(), e.Version, err).
			Hint("make the patch anew with npm patch, or take it out of package.json")
	}
	// npm links commands after it has patched.
	for _, name := range e.bins(e.packageName()) {
		if file := changed[name]; file != nil {
			changed[name] = &ecosystem.File{Content: unixShebang(file.Content), Mode: 0o755}
		}
	}
	return changed, nil
}

// patchFile adds one file to changed. names are those that npm gives the unit's files, in order.
func patchFile(changed map[string]*ecosystem.File, unit *treestore.Unit, names []string, diff fileDiff, left *effort) (err error) {
	name := path.Clean(cmp.Or(diff.to, diff.from))
	if !fs.ValidPath(name) || name == "." {
		return fmt.Errorf("%q lies outside the package", name)
	}
	current, again := changed[name]
	if _, packed := slices.BinarySearch(names, name); packed && !again {
		inArchive := name
		if !unit.Has(name) {
			inArchive = path.Join(path.Dir(name), ".gitignore") // npm has renamed it
		}
		if current, err = unitFile(unit, inArchive); err != nil {
			return err
		}
	}
	switch {
	case diff.from == "" && current != nil:
		return fmt.Errorf("%s exists already", name)
	case diff.from == "":
		current = &ecosystem.File{Mode: 0o644}
	case current == nil:
		return fmt.Errorf("there is no %s", name)
	}
	content, err := diff.apply(string(current.Content), left)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	changed[name] = nil
	if diff.to != "" {
		changed[name] = &ecosystem.File{Content: []byte(content), Mode: current.Mode}
	}
	return nil
}

func unitFile(unit *treestore.Unit, name string) (*ecosystem.File, error) {
	info, err := fs.Stat(unit, name)
	if err != nil {
		return nil, err
	}
	content, err := ecosystem.ReadUnitFile(unit, name)
	if err == nil && int64(len(content)) < info.Size() {
		return nil, fmt.Errorf("%s is too large to patch", name)
	}
	return &ecosystem.File{Content: content, Mode: info.Mode().Perm() | 0o644}, err
}
