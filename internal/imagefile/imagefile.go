// Package imagefile lists the images that a Dockerfile, a Compose file or Kubernetes YAML names.
// It serves a gate, so what it cannot work out is an error and never a shorter list.
package imagefile

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/project"
	"github.com/provgate/provgate/internal/text"
)

// A Use is one place that names an image.
type Use struct {
	Reference, File string
	Line            int
}

// Read lists the images that data names, and those of the files that it leads to.
// name is its path, or "-" for standard input. limit bounds each further file, which must lie in the same project.
func Read(name string, data []byte, limit int64) ([]Use, error) {
	data, err := clean(name, data)
	if err != nil {
		return nil, err
	}
	owner, err := project.Find(filepath.Dir(name))
	if err != nil {
		return nil, err
	}
	s := &scan{owner: owner, limit: limit, seen: map[Use]bool{}}
	if isDockerfile(name, data) {
		err = s.dockerfile(place{name, 1}, data, standaloneBuild)
	} else {
		err = s.yaml(name, data)
	}
	if err != nil {
		return nil, err
	}
	if len(s.uses) == 0 && !s.fromScratch {
		return nil, place{file: name}.fail("it names no image")
	}
	return s.uses, nil
}

// maxFiles bounds files that each include the next several times, which is no cycle.
const maxFiles = 1000

type scan struct {
	// built has the contexts of each Dockerfile that was read. Only the scan of a folder keeps it.
	built       map[string][]string
	owner       project.Project
	limit       int64
	uses        []Use
	seen        map[Use]bool
	fromScratch bool
	opened      []string
	aliased     int
}

// A place is a line of a file, or with line 0 the whole file.
type place struct {
	file string
	line int
}

func (p place) String() string {
	name := text.Line(p.file)
	if name == "-" {
		name = "standard input"
	}
	if p.line == 0 {
		return name
	}
	return fmt.Sprintf("%s:%d", name, p.line)
}

func (p place) fail(format string, args ...any) *problem.Error {
	return problem.Fail("%s: %w", p, fmt.Errorf(format, args...))
}

func (s *scan) add(at place, reference string) error {
	switch {
	case reference == "":
		return at.fail("the image is empty")
	case strings.Contains(reference, "{{"):
		return unrendered(at)
	case !ecosystem.Only(reference, "._-/:@+[]") || strings.Trim(reference, "/:@-") != strings.TrimRight(reference, "-"):
		return at.fail("%q is not an image reference", reference)
	}
	if use := (Use{reference, at.file, at.line}); !s.seen[use] {
		s.seen[use] = true
		s.uses = append(s.uses, use)
	}
	return nil
}

// open reads a file that another names.
func (s *scan) open(namedAt place, path string) ([]byte, error) {
	s.opened = append(s.opened, filepath.Clean(path))
	if len(s.opened) > maxFiles {
		return nil, namedAt.fail("it leads to more than %d files", maxFiles)
	}
	// Its values end up in names that are sent to registries.
	if !s.owner.Contains(path) {
		return nil, namedAt.fail("it names %q, which lies outside the project %s", path, s.owner.Root).
			Hint("if you trust the file, change to a folder that holds both, and " + renderCompose)
	}
	data, err := ecosystem.ReadProjectFile(filepath.Dir(path), filepath.Base(path), s.limit)
	if err != nil {
		return nil, namedAt.fail("reading %q: %w", path, err)
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, nil // a .env may be empty
	}
	return clean(path, data)
}

// clean removes a byte-order mark and makes the line ends LF.
func clean(name string, data []byte) ([]byte, error) {
	data = text.TrimBOM(data)
	if !bytes.Contains(bytes.TrimRight(data, "\r\n"), []byte("\n")) {
		data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	}
	if err := ecosystem.CheckText(data); err != nil {
		return nil, place{file: name}.fail("%w", err)
	}
	return bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), nil
}

// isDockerfile goes by the first instruction, and by the name where that says nothing.
func isDockerfile(name string, data []byte) bool {
	for line := range bytes.Lines(data) {
		if words := bytes.Fields(line); len(words) > 0 && words[0][0] != '#' {
			if bytes.EqualFold(words[0], []byte("from")) || bytes.EqualFold(words[0], []byte("arg")) {
				return true
			}
			break
		}
	}
	base := strings.ToLower(filepath.Base(name))
	return !isYAMLName(base) && (strings.Contains(base, "dockerfile") || strings.Contains(base, "containerfile"))
}

func isYAMLName(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
}

func lineAt(data []byte, offset int) int { return 1 + bytes.Count(data[:offset], []byte("\n")) }
