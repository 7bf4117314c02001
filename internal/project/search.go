package project

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/statedir"
)

// The search gives up past these, so that a huge tree cannot stall a start.
const (
	maxDepth   = 6
	maxFolders = 50_000
)

// The lockfiles in these folders belong to something other than the project. They count once a command is given there.
var passedOver = slices.Concat(all.GeneratedNames, all.Output, strings.Fields(`third_party testdata fixtures
	test tests e2e example examples sample samples template templates bench benches benchmark benchmarks fuzz doc docs dist`))

// A folder that has one of these holds a tool's output.
var generatedMarks = append(all.Collect(func(t *ecosystem.Traits) []string { return t.GeneratedMarks }), "CACHEDIR.TAG")

// Generated reports whether a folder holds installed packages or a tool's output.
func Generated(dir string) bool {
	has := func(mark string) bool { return filetree.Exists(dir + "/" + mark) }
	return slices.Contains(all.GeneratedNames, filepath.Base(dir)) || slices.ContainsFunc(generatedMarks, has)
}

// Search returns the folders below the root that have lockfiles. It walks the
// tree only if told to, or if git's index or the root's folders have changed since the walk noted in cacheDir.
// With no cacheDir it always walks.
func (p Project) Search(cacheDir string, walk bool) []string {
	if !p.mayBeRoot(p.Root) {
		return nil
	}
	if cacheDir == "" {
		return p.walk()
	}
	note := filepath.Join(cacheDir, "search-"+statedir.Name(p.Root))
	stamp := p.stamp()
	if fields := readNote(note); !walk && len(fields) > 0 && fields[0] == stamp {
		return fields[1:]
	}
	found := p.walk()
	writeNote(note, append([]string{stamp}, found...))
	return found
}

// stamp changes with git's index and the root's folders. The root's own time is of no use: every run's mount points change it.
func (p Project) stamp() string {
	entries, _ := os.ReadDir(p.Root)
	entries = slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return !searched(entry) })
	r, _ := repositoryOf(p.Root)
	return statedir.Name(fmt.Sprint(entries, ecosystem.Identity(r.own+"/index")))
}

func searched(entry fs.DirEntry) bool {
	// A name that starts with an underscore is how Go and others mark what is no part of the build.
	return entry.IsDir() && entry.Name()[0] != '.' && entry.Name()[0] != '_' && !slices.Contains(passedOver, entry.Name())
}

// walk goes breadth first, and stays out of other repositories.
func (p Project) walk() (found []string) {
	queue := []string{"."}
	for i := 0; i < min(len(queue), maxFolders); i++ {
		dir := queue[i]
		entries, _ := os.ReadDir(filepath.Join(p.Root, dir)) // what cannot be read cannot be run either
		has := func(names ...string) bool {
			return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return slices.Contains(names, entry.Name()) })
		}
		if i > 0 && (has(".git") || has(generatedMarks...)) {
			continue
		}
		if i > 0 && has(all.Lockfiles...) && len(lockfilesIn(filepath.Join(p.Root, dir))) > 0 {
			found = append(found, dir)
		}
		for _, entry := range entries {
			if searched(entry) && strings.Count(dir, "/") < maxDepth-1 {
				queue = append(queue, path.Join(dir, entry.Name()))
			}
		}
	}
	return found
}
