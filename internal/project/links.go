package project

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/provgate/provgate/internal/sandbox"
)

// maxLinks is how many the kernel follows in one path.
const maxLinks = 40

// Links has the target of each path that has been looked at, or "" if that is no link. It is for one goroutine, and for a moment in
// which nothing runs that could change them. What is missing is looked for again. A nil one remembers nothing.
type Links map[string]string

func (known Links) read(path string) (target string, err error) {
	target, seen := known[path]
	if seen {
		return target, nil
	}
	target, err = os.Readlink(path)
	if errors.Is(err, syscall.EINVAL) {
		err = nil
	}
	if err == nil && known != nil {
		known[path] = target
	}
	return target, err
}

// Real is filepath.EvalSymlinks.
func (known Links) Real(path string) (string, error) {
	if !filepath.IsAbs(path) {
		return filepath.EvalSymlinks(path)
	}
	real, _, err := known.follow(path)
	if err != nil {
		return "", err
	}
	return real, nil
}

// follow returns where an absolute path leads, and the links on the way.
// Unlike filepath.EvalSymlinks it goes on past what is missing, which a run could create.
func follow(path string) (real string, links []string) {
	real, links, _ = Links(nil).follow(path)
	return real, links
}

// follow also says why it found nothing there, if that is so.
func (known Links) follow(path string) (real string, links []string, missing error) {
	real = "/"
	for path != "" {
		if len(links) > maxLinks {
			return real, links, syscall.ELOOP
		}
		var name string
		name, path, _ = strings.Cut(path, "/")
		next := filepath.Join(real, name)
		if next == real {
			continue
		}
		target, err := known.read(next)
		if err != nil {
			missing = err
		}
		if target == "" {
			real = next
			continue
		}
		links = append(links, next)
		path = target + "/" + path
		if filepath.IsAbs(target) {
			real = "/"
		}
	}
	return real, links, missing
}

// from returns the path that name means in dir. It is not cleaned, since ".." after a link starts from the link's target.
func from(dir, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return dir + "/" + name
}

// resolve returns the real path that name means from dir, or "" if there is none.
func resolve(dir, name string) string {
	real, _ := filepath.EvalSymlinks(from(dir, name))
	return real
}

// Holds reports whether a path is, or may be, one that a command can write to or redirect as part of this project or another.
func (p Project) Holds(path string) bool {
	if !filepath.IsAbs(path) {
		return true
	}
	real, links := follow(path)
	return p.holdsAny(append(links, real, filepath.Clean(path)))
}

// Contains reports whether a path leads into the project once its links are followed.
func (p Project) Contains(path string) bool {
	absolute, err := filepath.Abs(path)
	real, _ := follow(absolute)
	return err == nil && sandbox.Within(real, p.Root)
}

// Redirects reports whether a link in this project or another has a say in where an absolute path leads.
func (p Project) Redirects(path string) bool {
	_, links, _ := p.Links.follow(path)
	return p.holdsAny(links)
}

func (p Project) holdsAny(paths []string) bool {
	for _, path := range paths {
		if (sandbox.Within(path, p.Root) && !p.HoldsHome(p.Root)) || p.Written.holds(path) {
			return true
		}
	}
	return false
}
