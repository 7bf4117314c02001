package project

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/provgate/provgate/internal/sandbox"
)

// maxLinks is how many the kernel follows in one path.
const maxLinks = 40

// follow returns where an absolute path leads, and the links on the way.
// Unlike filepath.EvalSymlinks it goes on past what is missing, which a run could create.
func follow(path string) (real string, links []string) {
	real = "/"
	for path != "" && len(links) <= maxLinks {
		var name string
		name, path, _ = strings.Cut(path, "/")
		next := filepath.Join(real, name)
		if next == real {
			continue
		}
		target, err := os.Readlink(next)
		if err != nil {
			real = next
			continue
		}
		links = append(links, next)
		path = target + "/" + path
		if filepath.IsAbs(target) {
			real = "/"
		}
	}
	return real, links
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
	_, links := follow(path)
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
