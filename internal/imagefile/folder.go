package imagefile

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/project"
)

// maxInFolder bounds the files of a folder that are opened.
const maxInFolder = 10_000

// ReadFolder lists the images of every Dockerfile, Compose file and Kubernetes object in and below a folder.
// It passes over other files, names that start with a dot, and links to folders. Each file that it cannot work out is a problem.
func ReadFolder(dir string, limit int64) (uses []Use, problems problem.List) {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return nil, problem.List{err}
	}
	owner, err := project.Find(dir)
	if err != nil {
		return nil, problem.List{err}
	}
	files, err := candidates(dir)
	if err != nil {
		return nil, problem.List{err}
	}
	fromScratch := false
	built := map[string][]string{}
	for _, file := range files {
		s := &scan{owner: owner, limit: limit, seen: map[Use]bool{}, built: map[string][]string{}}
		// A Compose file may give its Dockerfile arguments, but the same file can be built without them.
		b := standaloneBuild
		b.contexts, b.partial = built[file]
		if err := s.found(file, b); err != nil {
			problems = append(problems, err)
			continue
		}
		uses = append(uses, s.uses...)
		fromScratch = fromScratch || s.fromScratch
		maps.Copy(built, s.built)
	}
	if len(uses)+len(problems) == 0 && !fromScratch {
		return nil, problem.List{place{file: dir}.fail("no file in it names an image")}
	}
	return uses, problems
}

// candidates returns the files whose names say that they may name images, Dockerfiles last.
func candidates(dir string) ([]string, error) {
	var documents, dockerfiles []string
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		hidden := err == nil && path != dir && strings.HasPrefix(entry.Name(), ".")
		switch {
		case err != nil:
			return err
		case hidden && entry.IsDir():
			return fs.SkipDir
		case hidden || entry.IsDir():
		case isYAMLName(path):
			documents = append(documents, path)
		case isDockerfileName(entry.Name()):
			dockerfiles = append(dockerfiles, path)
		}
		if len(documents)+len(dockerfiles) > maxInFolder {
			return place{file: dir}.fail("it holds more than %d files to read", maxInFolder).Hint("name the folders within it")
		}
		return nil
	})
	return append(documents, dockerfiles...), err
}

// isDockerfileName takes Dockerfile, Dockerfile.dev and app.Dockerfile, and leaves a program's dockerfile.go alone.
func isDockerfileName(name string) bool {
	first, _, _ := strings.Cut(name, ".")
	last := strings.ToLower(name[strings.LastIndex(name, ".")+1:])
	return last == "dockerfile" || last == "containerfile" || ((first == "Dockerfile" || first == "Containerfile") && last != "dockerignore")
}

// found reads a file that nobody has named, and that may be about something else.
func (s *scan) found(file string, b build) error {
	data, err := s.open(place{file: file}, file)
	if err != nil {
		return err
	}
	if !isYAMLName(file) {
		return s.dockerfile(place{file, 1}, data, b)
	}
	// Many tools keep their settings in JSON with comments.
	if strings.EqualFold(filepath.Ext(file), ".json") && !json.Valid(data) && !bytes.Contains(data, []byte("apiVersion")) {
		return nil
	}
	documents, err := s.documents(file, data, nil)
	if err != nil || !slices.ContainsFunc(documents, mayNameImages) {
		return err
	}
	return s.yaml(file, data)
}

func mayNameImages(document *node) bool {
	return isCompose(document) || slices.ContainsFunc(document.list(), func(object *node) bool {
		return object.get("apiVersion") != nil || isKustomization(object)
	})
}
