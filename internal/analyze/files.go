package analyze

import (
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

type fileState struct {
	inode   uint64
	changed unix.Timespec // unlike the modification time, it cannot be set back
}

// Bounds on what a suspect's files may cost.
const (
	mostCompared   = 200_000 // entries in an area
	longestPath    = 1024
	searchedInFile = 1 << 20  // bytes, for decoys' values
	searchedInAll  = 64 << 20 // after one step
	searchCost     = 4 << 10  // of opening a file, so that empty ones count
)

const removed = "removed"

// An area is a folder that a suspect can write to. It may be doing so meanwhile, so every access goes through an os.Root.
type area struct {
	dir, shownAs string
	known        map[string]areaEntry
	// partial says that the last comparison did not see everything.
	partial bool
	// left is how many more entries a scan may look at.
	left int
}

type areaEntry struct {
	fileState
	detail string
}

type fileChange struct{ name, act, detail string }

// changes returns how the files differ from those of the last call.
func (a *area) changes() (changes []fileChange) {
	before := a.known
	a.scan()
	for _, name := range slices.Sorted(maps.Keys(a.known)) {
		now := a.known[name]
		if was, existed := before[name]; !existed {
			changes = append(changes, fileChange{name, "created", now.detail})
		} else if was != now {
			changes = append(changes, fileChange{name, "changed", now.detail})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if _, exists := a.known[name]; !exists && !a.partial {
			changes = append(changes, fileChange{name: name, act: removed})
		}
	}
	return changes
}

func (a *area) scan() {
	a.known = map[string]areaEntry{}
	root, err := os.OpenRoot(a.dir)
	a.partial = err != nil
	if a.partial {
		return
	}
	defer root.Close()
	a.left = mostCompared
	a.scanFolder(root, "")
}

// scanFolder reads a few entries at a time, and takes names that are not UTF-8, neither of which fs.WalkDir does.
func (a *area) scanFolder(root *os.Root, prefix string) {
	folder, err := root.OpenFile(prefix+".", os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		a.partial = true
		return
	}
	defer folder.Close()
	for {
		names, err := folder.Readdirnames(256)
		for _, name := range names {
			a.left--
			if a.left < 0 {
				a.partial = true
				return
			}
			a.scanEntry(root, prefix+name)
		}
		if err != nil {
			a.partial = a.partial || err != io.EOF
			return
		}
	}
}

func (a *area) scanEntry(root *os.Root, name string) {
	info, err := root.Lstat(name)
	switch {
	case err != nil || len(name) > longestPath:
		a.partial = true
	case info.IsDir():
		a.scanFolder(root, name+"/")
	case info.Mode()&fs.ModeSymlink != 0:
		target, _ := root.Readlink(name) // the link is reported either way
		a.known[name] = areaEntry{stateOf(info), "-> " + target[:min(len(target), longestPath)]}
	case info.Mode().IsRegular() && info.Mode()&0o111 != 0:
		a.known[name] = areaEntry{stateOf(info), "(executable)"}
	default:
		a.known[name] = areaEntry{fileState: stateOf(info)}
	}
}

// head returns the start of a plain file, unless skip says not to open it.
func (a *area) head(name string, skip func(fs.FileInfo) bool) string {
	root, err := os.OpenRoot(a.dir)
	if err != nil {
		return ""
	}
	defer root.Close()
	if info, err := root.Lstat(name); err != nil || !info.Mode().IsRegular() || skip(info) {
		return ""
	}
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // it may be a pipe by now
	if err != nil {
		return ""
	}
	defer file.Close()
	content, _ := io.ReadAll(io.NewSectionReader(file, 0, searchedInFile)) // a part is worth searching too
	return string(content)
}
