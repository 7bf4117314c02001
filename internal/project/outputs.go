package project

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// NoteFiles looks at the files in a folder. The result names some of those that have been written since, spread over all of them.
func NoteFiles(dir string) (written func(most int) []string) {
	before := fileTimes(dir)
	return func(most int) (names []string) {
		after := fileTimes(dir)
		maps.DeleteFunc(after, func(name string, modified time.Time) bool { return modified.Equal(before[name]) })
		all := slices.Sorted(maps.Keys(after))
		if len(all) > most {
			// A large folder must not crowd out a small one.
			all = slices.CompactFunc(all, func(a, b string) bool { return filepath.Dir(a) == filepath.Dir(b) })
		}
		for group := range slices.Chunk(all, len(all)/(most+1)+1) {
			names = append(names, group[0])
		}
		return names
	}
}

// fileTimes leaves out history, installed packages and caches, which come and go by themselves.
func fileTimes(dir string) map[string]time.Time {
	times := map[string]time.Time{}
	folders := 0
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error { // it returns no error
		if err != nil {
			return fs.SkipDir
		}
		if !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				times[name] = info.ModTime()
			}
			return nil
		}
		folders++
		if name != "." && (isPassing(entry.Name()) || Generated(filepath.Join(dir, name)) || folders > maxFolders) {
			return fs.SkipDir
		}
		return nil
	})
	return times
}

// isPassing knows history and caches by their folders' names. Other hidden folders count, since frameworks generate code there.
func isPassing(name string) bool {
	isCache := strings.Contains(name, "cache") && strings.ContainsAny(name[:1], "._")
	return isCache || slices.Contains([]string{".git", ".hg", ".jj", ".tmp", ".turbo", ".nx", ".wireit", ".yarn"}, name)
}
