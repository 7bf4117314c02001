package view

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/compose"
	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/statedir"
)

// mostBareAtOnce is how many folders without packages a tree may have, and still have them all mounted from the start.
// Each costs a folder on the host's disk and several mounts. Past that, watching for a program that makes one is cheaper.
const mostBareAtOnce = 32

// An awaited folder is a tree's that has no package, and that the host lacks. It is mounted once a program makes it.
type awaited struct {
	tree  *compose.Tree
	mount string
}

// awaiting plans those mounts.
type awaiting struct{ *planner }

// setAside returns the folders of a tree that must be mounted from the start, and notes the others.
func (p awaiting) setAside(t *compose.Tree) []string {
	mounts := t.Mounts()
	if !p.Traced || !t.InProject() || t.Copy != "" || p.StandIn != "" || len(mounts) <= mostBareAtOnce {
		return mounts
	}
	bare := p.bareFolders(t)
	if len(bare) <= mostBareAtOnce {
		return mounts
	}
	return slices.DeleteFunc(mounts, func(mount string) bool {
		target := t.Place() + "/" + mount
		if !bare[mount] || !p.table.shownAs(target).Writable {
			return false
		}
		// Whatever the host has there must be hidden.
		if _, err := os.Lstat(target); !errors.Is(err, fs.ErrNotExist) {
			return false
		}
		p.view.awaited[target] = awaited{t, mount}
		p.view.everAwaited = append(p.view.everAwaited, target)
		return true
	})
}

// bareFolders returns the workspaces' folders in a tree that have nothing but scratch folders. A tree never changes, so it looks once.
func (p awaiting) bareFolders(t *compose.Tree) map[string]bool {
	const end = "\x00\x00" // tells a whole note from a torn one
	traits := t.Lock.Ecosystem.Traits()
	scratch := traits.ScratchWith(p.Profile.Scratch)
	note := filepath.Join(p.Dirs.Lookups(), "bare-"+statedir.Name(string(t.Digest())+strings.Join(scratch, "/")))
	noted, _ := os.ReadFile(note) // there is none the first time
	joined, whole := strings.CutSuffix(string(noted), end)
	if !whole {
		hasMore := func(mount string) bool {
			return mount == traits.Installed || !holdsOnly(filepath.Join(t.Dir(), mount), scratch)
		}
		joined = strings.Join(slices.DeleteFunc(t.Mounts(), hasMore), "\x00")
		durable.Remember(note, []byte(joined+end))
	}
	bare := map[string]bool{}
	for mount := range strings.FieldsFuncSeq(joined, func(r rune) bool { return r == 0 }) {
		bare[mount] = true
	}
	return bare
}

// holdsOnly reports whether a folder has nothing but the named entries, and links to those.
func holdsOnly(dir string, names []string) bool {
	entries, err := os.ReadDir(dir)
	return err == nil && !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		if slices.Contains(names, entry.Name()) {
			return false
		}
		target, err := os.Readlink(filepath.Join(dir, entry.Name()))
		return err != nil || !slices.Contains(names, target)
	})
}

// AwaitedNames returns the last elements of the paths for which [View.Arrive] has mounts.
func (v *View) AwaitedNames() (names []string) {
	for target := range v.awaited {
		if name := filepath.Base(target); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// Awaited returns those paths for one ecosystem.
func (v *View) Awaited(eco ecosystem.Ecosystem) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(v.awaited)), func(target string) bool {
		return v.awaited[target].tree.Lock.Ecosystem != eco
	})
}

// Arrive returns the mounts that a running sandbox needs at those of the paths that are awaited.
func (v *View) Arrive(targets ...string) ([]sandbox.Mount, error) {
	p := v.planner
	planned := len(p.table.mounts)
	for _, target := range targets {
		folder, isAwaited := v.awaited[target]
		if !isAwaited || innermost(p.table.mounts[:planned], target).Kind == sandbox.Memory { // its workspace is hidden
			continue
		}
		if err := p.addTree(folder.tree, folder.mount); err != nil {
			return nil, err
		}
	}
	return p.table.mounts[planned:], nil
}

// Unmounted returns the awaited paths at which something has appeared by other means, as by a rename. Call it once the run has ended.
// It looks at those that have arrived too, since a mount can cover what a command has put there first.
func (v *View) Unmounted() (paths []string) {
	for _, target := range v.everAwaited {
		// An empty folder is another run's mount point.
		if info, err := os.Lstat(target); err == nil && (!info.IsDir() || !holdsOnly(target, nil)) {
			paths = append(paths, v.planner.Project.Relative(target))
		}
	}
	slices.Sort(paths)
	return paths
}
