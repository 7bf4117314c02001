package job

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/session"
)

const (
	// An overlay is worth its oddities only where it saves copying this many files.
	manyFiles = 3000
	// Beside the declaring files, nearFiles are copied from the folders nearest the root that have at most smallFolder entries.
	// That is where settings and patches lie.
	nearFiles, smallFolder = 500, 200
)

// An Overlay is a stand-in that holds only some of a large project's files. A sandbox sees the others through it, from
// the project itself, and all that it writes goes to the stand-in.
type Overlay struct {
	// Under is what view.Contents takes.
	Under    []string
	workshop *Workshop
	project  string
	copied   map[string]bool
}

// CopyLittle is Copy for a job that only the declaring files come back from. It returns nil if it has copied everything.
func (w *Workshop) CopyLittle(from string, declares func(file string) bool) (*Overlay, error) {
	if w.Hides != nil || strings.ContainsAny(from+w.Work, `:,\`) || w.mayHoldSecrets(from) {
		return nil, w.Copy(from)
	}
	s := survey{root: from, declares: declares, copied: map[string]bool{}}
	s.keep(w.session.Project.Relative(w.Dir))
	whiteouts := filepath.Join(w.Work, "gone")
	if s.walk() != nil || s.left < manyFiles || makeWhiteouts(whiteouts, s.leftOut) != nil {
		return nil, w.Copy(from)
	}
	if err := os.Mkdir(sandbox.OverlayWork(w.StandIn), 0o700); err != nil {
		return nil, err
	}
	o := &Overlay{Under: []string{whiteouts, from}, workshop: w, project: from, copied: s.copied}
	return o, w.copyBut(from, func(name string, _ fs.DirEntry) bool { return !s.copied[name] })
}

// mayHoldSecrets errs towards yes, since only a copy looks at each file.
func (w *Workshop) mayHoldSecrets(root string) bool {
	realRoot, err := filepath.EvalSymlinks(root)
	return err != nil || slices.ContainsFunc(session.SecretPaths(w.session), func(secret string) bool {
		real, _ := filepath.EvalSymlinks(filetree.Absolute(secret))
		info, err := os.Stat(real)
		return err == nil && (sandbox.Within(real, realRoot) || (!info.IsDir() && info.Sys().(*syscall.Stat_t).Nlink > 1))
	})
}

// A survey sorts a project's files by their names alone.
type survey struct {
	root     string
	declares func(file string) bool
	copied   map[string]bool
	// leftOut are the paths that no stand-in has.
	leftOut []string
	// near counts the files that are copied for their place, and left those that stay where they are.
	near, left int
}

func (s *survey) keep(name string) {
	for ; name != "." && name != "" && !s.copied[name]; name = path.Dir(name) {
		s.copied[name] = true
	}
}

func (s *survey) walk() error {
	for queue := []string{"."}; len(queue) > 0; queue = queue[1:] {
		entries, err := os.ReadDir(filepath.Join(s.root, queue[0]))
		if err != nil {
			return err
		}
		isPackage := slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return s.declares(entry.Name()) })
		for _, entry := range entries {
			name := path.Join(queue[0], entry.Name())
			declares := isPackage && s.declares(entry.Name())
			switch {
			case isNoSource(s.root, name, entry):
				s.leftOut = append(s.leftOut, name)
			case entry.IsDir():
				queue = append(queue, name)
			case declares && !entry.Type().IsRegular():
				return errors.New("a declaring file is a link, to what may not be copied")
			case declares || (isPackage && mayBeSettings(entry)):
				s.keep(name)
			case len(entries) <= smallFolder && s.near < nearFiles:
				s.near++
				s.keep(name)
			default:
				s.left++
			}
		}
	}
	return nil
}

func mayBeSettings(entry fs.DirEntry) bool {
	return entry.Name()[0] == '.' || slices.Contains([]string{".toml", ".yaml", ".yml"}, path.Ext(entry.Name()))
}

// makeWhiteouts makes a layer that hides the named paths. Anybody may make the device with the number 0 that does so.
func makeWhiteouts(dir string, names []string) error {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	for _, name := range names {
		file := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), syscall.Mknod(file, syscall.S_IFCHR, 0)); err != nil {
			return err
		}
	}
	return nil
}

// Tidy removes the marks that stand for what a job has deleted. The job must have ended.
func (o *Overlay) Tidy() error {
	return filepath.WalkDir(o.workshop.StandIn, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type()&fs.ModeCharDevice != 0 {
			err = os.Remove(name)
		}
		return err
	})
}

// Fill copies the rest of the project, and leaves all that a job has written. No job may be running.
func (o *Overlay) Fill() error {
	return o.workshop.copyBut(o.project, func(name string, entry fs.DirEntry) bool {
		there, err := os.Lstat(filepath.Join(o.workshop.StandIn, name))
		if err != nil {
			return o.copied[name] // the job has deleted it
		}
		return !entry.IsDir() || !there.IsDir()
	})
}
