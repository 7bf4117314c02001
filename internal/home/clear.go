package home

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/durable"
)

// asideDir, in a home, holds what Clear has taken from its place.
const asideDir = "aside"

// Programs are the folders of a home that shells put on PATH by custom.
var Programs = []string{"bin", ".local/bin"}

// A Place is one from which programs load packages unasked.
type Place struct {
	// Inside is its path in the sandbox, and Stored its path below Home.Dir.
	Inside, Stored string
}

// Cleared is what Clear has left for its caller to do.
type Cleared struct {
	// Cover lists the folders inside that another run may be using. This run must get empty ones mounted over them.
	Cover []string
	// Notices tell the user what became of their data.
	Notices []string
}

// Clear takes away what earlier runs left in places, and then lets the owner's other runs start.
//
// It is done before a run and not after, because a run can be killed. Mounting over every place would slow each
// start, and an empty node_modules would make npm take the folder that holds it for a project.
func (h *Home) Clear(places []Place) (Cleared, error) {
	var cleared Cleared
	// Through a Root, so that no link that a run has left, or swaps in now, can lead out of the home.
	root, err := os.OpenRoot(h.Dir)
	if err != nil {
		return cleared, err
	}
	defer root.Close()
	f := finder{root: root, seen: map[string]fs.FileInfo{}}
	present := topNames(root)
	for _, place := range places {
		// Most are absent, and looking for each through the Root would slow every start.
		folder, rest, _ := strings.Cut(place.Stored, "/")
		if name, _, _ := strings.Cut(rest, "/"); !present(folder, name) {
			continue
		}
		if err := h.clear(f, place, &cleared); err != nil {
			return cleared, fmt.Errorf("clearing %s in the private home: %w", place.Inside, err)
		}
	}
	h.alone = false
	return cleared, durable.Relock(h.lock, durable.Shared)
}

// topNames returns a test for whether one of a home's own folders, such as "tmp", may have an entry. It reads each folder once.
func topNames(root *os.Root) func(folder, name string) bool {
	listed := map[string][]string{}
	return func(folder, name string) bool {
		if _, read := listed[folder]; !read {
			listed[folder] = fewNames(root, folder)
		}
		return listed[folder] == nil || slices.Contains(listed[folder], name)
	}
}

// fewNames returns nil for a folder that cannot be read, or that is too full to be worth reading.
func fewNames(root *os.Root, folder string) []string {
	const few = 100
	dir, err := root.Open(folder)
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, err := dir.Readdirnames(few)
	if (err != nil && !errors.Is(err, io.EOF)) || len(names) == few {
		return nil
	}
	return append([]string{}, names...) // not nil, even for an empty folder
}

func (h *Home) clear(f finder, place Place, cleared *Cleared) error {
	name, info, err := f.find(place.Stored)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	inside := strings.TrimSuffix(place.Inside, strings.TrimPrefix(place.Stored, name))
	if info.IsDir() && !h.alone {
		cleared.Cover = append(cleared.Cover, inside)
		if h.holdsData {
			cleared.Notices = append(cleared.Notices, fmt.Sprintf("another run is going, so this one's %s is not kept", inside))
		}
		return nil
	}
	aside := filepath.Join(asideDir, rand.Text())
	if err := f.root.MkdirAll(asideDir, 0o700); err != nil {
		return err
	}
	err = f.root.Rename(name, aside)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // it was on the way to an earlier place too, or another run was first
	}
	if err != nil {
		return err
	}
	onHost := filepath.Join(h.Dir, aside)
	if h.holdsData && hasContent(onHost) {
		cleared.Notices = append(cleared.Notices, fmt.Sprintf("programs load code from %s unasked, so it is now at %s", inside, onHost))
		return nil
	}
	_ = durable.RemoveAll(onHost) // no run can see it there
	return nil
}

// hasContent reports whether a tree may hold more than the folders and empty files that mount points leave.
func hasContent(path string) (found bool) {
	_ = filepath.Walk(path, func(_ string, info fs.FileInfo, err error) error {
		if found = err != nil || (!info.IsDir() && info.Size() > 0); found {
			return fs.SkipAll
		}
		return nil
	})
	return found
}

// A finder looks for places in a home. Every start pays for that, so it looks at each name once.
type finder struct {
	root *os.Root
	seen map[string]fs.FileInfo // nil for what is missing
}

// lstat does not go through the Root, which would open every folder on the way. It changes nothing,
// and find has seen that none of those folders is a link.
func (f finder) lstat(name string) (fs.FileInfo, error) {
	info, seen := f.seen[name]
	if !seen {
		var err error
		if info, err = os.Lstat(filepath.Join(f.root.Name(), name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		f.seen[name] = info
	}
	if info == nil {
		return nil, fs.ErrNotExist
	}
	return info, nil
}

// find returns what lies at a path or, if there is one, the link on the way that would lead a program elsewhere.
// It opens the folders that it passes, since a run could close one to hide what is in it, and the next open it again.
func (f finder) find(path string) (name string, info fs.FileInfo, err error) {
	for part := range strings.SplitSeq(path, "/") {
		name = filepath.Join(name, part)
		if info, err = f.lstat(name); err != nil {
			return "", nil, err
		}
		switch mode := info.Mode(); {
		case mode.Type() == fs.ModeSymlink:
			return name, info, nil
		case !mode.IsDir() && name != path:
			return "", nil, fs.ErrNotExist
		case mode.IsDir() && mode.Perm()&0o700 != 0o700:
			if err := f.root.Chmod(name, mode.Perm()|0o700); err != nil {
				return "", nil, err
			}
		}
	}
	return name, info, nil
}
