package project

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// NoteFiles looks at the files in a folder. The result names some of those that have been written since, spread over all of them.
func NoteFiles(dir string) (written func(most int) []string) {
	before := fileTimes(dir)
	return func(most int) (names []string) {
		after := fileTimes(dir)
		maps.DeleteFunc(after, func(name string, modified time.Time) bool { return modified.Equal(before[name]) })
		for group := range slices.Chunk(slices.Sorted(maps.Keys(after)), len(after)/most+1) {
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
		isCache := entry.Name()[0] == '.' || entry.Name() == "__pycache__" || Generated(filepath.Join(dir, name))
		if name != "." && (isCache || folders > maxFolders) {
			return fs.SkipDir
		}
		return nil
	})
	return times
}
