package project

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/stamp"
)

const (
	// maxWatched bounds the entries that are looked at below one folder such as .vscode.
	maxWatched = 5000
	// maxUnseen bounds the folders that are reported as not looked at.
	maxUnseen = 20
)

// A survey is one look at the files that the host might execute.
type survey struct {
	*Watch
	// files has a text for each path that changes when the file does, or when the path leads to another.
	files map[string]string
	// named marks those that were looked for by name, rather than found in a folder.
	named    map[string]bool
	unseen   []string
	listings listings
	started  time.Time
	deadline time.Time // for all questions to git
}

// survey goes through the project breadth first, so that its limit cuts off the deepest folders.
func (w *Watch) survey(known listings) *survey {
	s := &survey{
		Watch: w, files: map[string]string{}, named: map[string]bool{}, listings: make(listings, len(known)),
		started: time.Now(), deadline: gitDeadline(),
	}
	for _, path := range w.also {
		s.add(path)
	}
	// rules has the stamps of the .gitignore files above a folder.
	type pending struct{ dir, rules string }
	queue := []pending{{w.project.Root, "."}}
	for i := 0; i < len(queue); i++ {
		dir := queue[i].dir
		rules := queue[i].rules
		if i == maxFolders {
			s.unseen = append(s.unseen, w.project.Root)
			break
		}
		l, err := list(dir, known[dir], s.started)
		s.failed(dir, err)
		s.addMarked(dir, l)
		// A run must not hide a folder by making it look generated.
		passOver := !l.entered && s.passesOver(dir, rules, &l)
		l.entered = l.entered || (!passOver && l.folders != "")
		s.listings[dir] = l
		if l.has(".gitignore") {
			own, _ := stamps([]string{dir + "/.gitignore"}, s.started)
			rules += own
		}
		for _, name := range names(l.folders) {
			below := dir + "/" + name
			gitData := strings.HasSuffix(dir, "/.git") && (name == "objects" || name == "refs" || name == "logs")
			if !w.sealed[below] && (!passOver || sandbox.Within(w.project.Dir, below)) && !gitData {
				queue = append(queue, pending{below, rules})
			}
		}
	}
	return s
}

// Folders that are often large and ignored, so that it pays to ask git.
var usualOutput = strings.Fields("build dist out target vendor coverage .cache .gradle .next .nuxt .tox .turbo .yarn")

// passesOver reports whether to leave out a folder's subfolders, and notes git's word on that in its listing.
// A run can make any folder look generated, so in a repository that counts only if git would not add the folder either.
func (s *survey) passesOver(dir, rules string, l *listing) bool {
	if dir == s.project.Root {
		return s.project.HoldsHome(dir)
	}
	name := filepath.Base(dir)
	generated := slices.Contains(all.GeneratedNames, name) || slices.ContainsFunc(generatedMarks, l.has)
	if s.repository.workTree == "" {
		return generated
	}
	if !generated && !slices.Contains(usualOutput, name) {
		return false
	}
	if l.rules != rules {
		_, err := s.repository.git(s.deadline, "check-ignore", "--quiet", "--", "./"+s.project.Relative(dir))
		l.ignored = err == nil
		l.rules = rules
	}
	return l.ignored
}

func (s *survey) addMarked(dir string, l listing) {
	for _, mark := range names(l.marks) {
		for _, entry := range executedByHost {
			if startsWith(entry, mark) {
				s.add(dir + "/" + entry)
			}
		}
		switch {
		case isHookSettings(mark), mark == ".git" && !slices.Contains(names(l.folders), mark):
			s.add(dir + "/" + mark)
		// Git takes such a folder for a repository, whatever its name.
		case mark == "HEAD" && (filetree.Exists(dir+"/objects") || filetree.Exists(dir+"/commondir")):
			for _, name := range executedByGit {
				s.add(dir + "/" + name)
			}
		}
	}
}

// add notes a file, or the files below a folder. It follows links, as whoever executes them would.
func (s *survey) add(top string) {
	if s.named[filepath.Clean(top)] {
		return
	}
	type pending struct{ path, real string }
	real, _ := follow(top)
	top = filepath.Clean(top)
	s.named[top] = true
	queue := []pending{{top, real}}
	entered := map[string]bool{}
	for i := 0; i < len(queue); i++ {
		path := queue[i].path
		real := queue[i].real
		if !s.addOne(path, real) || entered[real] {
			continue
		}
		entered[real] = true
		entries, err := os.ReadDir(real)
		s.failed(real, err)
		for _, entry := range entries {
			next := pending{path + "/" + entry.Name(), real + "/" + entry.Name()}
			// Git runs no sample, and an agent's work trees are folders of the project like any other.
			if strings.HasSuffix(next.path, ".sample") || strings.HasSuffix(next.path, "/.claude/worktrees") {
				continue
			}
			if len(queue) > maxWatched {
				s.stoppedIn(top)
				break
			}
			if entry.Type() == fs.ModeSymlink {
				next.real, _ = follow(next.real)
			}
			queue = append(queue, next)
		}
	}
}

// addOne notes what lies at a path, and reports whether that is a folder to look into.
// What the run cannot write gets no stamp, so that the user's own changes are not laid at its door.
func (s *survey) addOne(path, real string) (enter bool) {
	if real != path {
		s.files[path] = real
	}
	var stat unix.Stat_t
	if err := unix.Lstat(real, &stat); err != nil {
		s.failed(filepath.Dir(real), err)
		return false
	}
	if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		return s.writable(real)
	}
	if s.writable(real) || stat.Nlink > 1 { // it may have another name in the project
		s.files[path] = real + " " + stamp.Of(&stat)
	}
	return false
}

func (s *survey) writable(real string) bool {
	for ; len(real) > len(s.project.Root); real = filepath.Dir(real) {
		if s.sealed[real] {
			return false
		}
	}
	return real == s.project.Root
}

// failed reports a folder that could not be read, unless it is gone, or is another user's and closed to the run too.
func (s *survey) failed(dir string, err error) {
	if err == nil || errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || !s.writable(dir) {
		return
	}
	var stat unix.Stat_t
	if unix.Lstat(dir, &stat) == nil && int(stat.Uid) != os.Geteuid() && unix.Access(dir, unix.W_OK) != nil {
		return
	}
	s.stoppedIn(dir)
}

func (s *survey) stoppedIn(dir string) {
	if len(s.unseen) < maxUnseen && !slices.Contains(s.unseen, dir) {
		s.unseen = append(s.unseen, dir)
	}
}
