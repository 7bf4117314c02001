package project

import (
	"maps"
	"path/filepath"
	"slices"

	"github.com/provgate/provgate/internal/statedir"
)

// A Watch finds out which of the files that the host might execute a run has changed.
type Watch struct {
	project Project
	also    []string
	sealed  map[string]bool
	// repository is the project's as it was before the run. Its workTree is empty if there was none.
	repository repository
	note       string
	noted      listings
	before     *survey
}

// Watch looks at the project before a run. also names more paths to watch,
// and sealed the real paths in and below which the run can change nothing.
func (p Project) Watch(cacheDir string, also, sealed []string) *Watch {
	w := &Watch{project: p, also: also, sealed: map[string]bool{}}
	for _, path := range sealed {
		w.sealed[path] = true
	}
	w.repository, _ = repositoryOf(p.Root)
	w.note = filepath.Join(cacheDir, "folders-"+statedir.Name(p.Root))
	w.noted = readListings(w.note)
	w.before = w.survey(w.noted)
	return w
}

// Changes looks again, once the run's last process has ended. It returns the files that are new
// or changed, the likeliest to run first, and the folders in which it stopped looking. All are relative to the root.
func (w *Watch) Changes() (changed, unseen []string) {
	after := w.survey(w.before.listings)
	// Every run's mount points change the root, and the note is not worth writing for that.
	root := after.listings[w.project.Root]
	root.stamp = ""
	after.listings[w.project.Root] = root
	after.listings.write(w.note, w.noted)
	var inFolders []string
	for _, path := range slices.Sorted(maps.Keys(after.files)) {
		switch {
		case after.files[path] == w.before.files[path]:
		case after.named[path]:
			changed = append(changed, w.project.Relative(path))
		default:
			inFolders = append(inFolders, w.project.Relative(path))
		}
	}
	for _, dir := range after.unseen {
		unseen = append(unseen, w.project.Relative(dir))
	}
	return append(changed, inFolders...), unseen
}
