package imagefile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/provgate/provgate/internal/decode"
)

const renderCompose = "pipe the whole project in: docker compose config | provgate image verify -f -"

// An origin is what a Compose file's relative paths and variables refer to.
type origin struct {
	dir string
	env lookup
}

func isCompose(document *node) bool {
	return document.get("kind") == nil && (document.get("services").is(yaml.MappingNode) || document.get("include") != nil)
}

// value interpolates only what an image depends on, so that a check needs none of the project's secrets.
func (n *node) value() (string, error) {
	if n.kind != yaml.ScalarNode {
		return "", n.fail("the value is not a string")
	}
	value, err := interpolate(n.text, n.origin.env)
	if err != nil {
		return "", n.fail("%w", err)
	}
	return value, nil
}

// path reads a local path, relative to dir.
func (n *node) path(dir string) (string, error) {
	path, err := n.value()
	switch {
	case err != nil:
		return "", err
	case strings.Contains(path, "://") || strings.HasPrefix(path, "git@") || strings.HasPrefix(path, "~"):
		return "", n.fail("it names a remote address or a home folder, which is not read").Hint("fetch it, and name it by its path")
	case filepath.IsAbs(path):
		return path, nil
	}
	return filepath.Join(dir, path), nil
}

func (s *scan) compose(name string, data []byte) error {
	at := place{file: name}
	for _, setting := range []string{"COMPOSE_ENV_FILES", "COMPOSE_DISABLE_ENV_FILE"} {
		if os.Getenv(setting) != "" && name != "-" {
			return at.fail("$%s changes which variables Compose reads", setting).Hint(renderCompose)
		}
	}
	from, err := s.newOrigin(at, filepath.Dir(name), environment, nil)
	if err != nil {
		return err
	}
	model, err := s.composeModel(name, data, from)
	if err != nil {
		return err
	}
	_, err = s.project(model, from, []string{filepath.Clean(name)})
	return err
}

// newOrigin reads the variables of envFiles or, without any, of the .env in dir.
func (s *scan) newOrigin(at place, dir string, outer lookup, envFiles []string) (*origin, error) {
	if len(envFiles) == 0 {
		beside := filepath.Join(dir, ".env")
		// A folder of that name is a Python environment.
		if info, err := os.Stat(beside); !errors.Is(err, fs.ErrNotExist) && (err != nil || !info.IsDir()) {
			envFiles = []string{beside}
		}
	}
	variables := map[string]variable{}
	for _, path := range envFiles {
		data, err := s.open(at, path)
		if err != nil {
			return nil, err
		}
		if err := parseDotenv(path, data, outer, variables); err != nil {
			return nil, err
		}
	}
	return &origin{dir, outer.over(variables)}, nil
}

func (s *scan) openModel(namedAt place, path string, from *origin) (*node, error) {
	data, err := s.open(namedAt, path)
	if err != nil {
		return nil, err
	}
	return s.composeModel(path, data, from)
}

// composeModel merges a file's documents.
func (s *scan) composeModel(name string, data []byte, from *origin) (model *node, err error) {
	documents, err := s.documents(name, data, from)
	if err != nil {
		return nil, err
	}
	for _, document := range documents {
		services := document.get("services")
		if !document.is(yaml.MappingNode) || document.get("kind") != nil || services != nil && !services.is(yaml.MappingNode) {
			return nil, document.fail("the document is not part of a Compose file")
		}
		if services != nil {
			for _, name := range services.keys {
				if err := toLongSyntax(services.fields[name]); err != nil {
					return nil, err
				}
			}
		}
		model = overlay(model, document)
	}
	return model, nil
}

// project lists a model's images and returns its services. trail holds the files that include it.
func (s *scan) project(model *node, from *origin, trail []string) (*node, error) {
	all := &node{kind: yaml.MappingNode}
	for _, entry := range model.get("include").list() {
		included, err := s.include(entry, from, trail)
		if err != nil {
			return nil, err
		}
		all = overlay(all, included)
	}
	services := model.get("services")
	if services == nil {
		return all, nil
	}
	for _, name := range services.keys {
		service, err := s.extended(model, services.fields[name], name, nil)
		if err != nil {
			return nil, err
		}
		service = overlay(all.get(name), service)
		build := service.get("build")
		if build.is(yaml.MappingNode) && build.get("context") == nil {
			service = withContext(service, from)
		}
		all.set(name, service)
		if err := s.service(name, service); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (s *scan) include(entry *node, parent *origin, trail []string) (*node, error) {
	named := entry
	if entry.is(yaml.MappingNode) {
		named = entry.get("path")
	}
	files, err := paths(named, parent.dir)
	if err != nil {
		return nil, err
	}
	if len(files) == 0 {
		return nil, entry.fail("the include has no path")
	}
	envFiles, err := paths(entry.get("env_file"), parent.dir)
	if err != nil {
		return nil, err
	}
	dir := filepath.Dir(files[0])
	if given := entry.get("project_directory"); given != nil {
		if dir, err = given.path(parent.dir); err != nil {
			return nil, err
		}
	}
	from, err := s.newOrigin(entry.place, dir, parent.env, envFiles)
	if err != nil {
		return nil, err
	}
	var model *node
	for _, file := range files {
		if slices.Contains(trail, file) {
			return nil, entry.fail("%q includes itself", file)
		}
		next, err := s.openModel(entry.place, file, from)
		if err != nil {
			return nil, err
		}
		model = overlay(model, next)
	}
	return s.project(model, from, slices.Concat(trail, files))
}

func paths(n *node, dir string) (all []string, err error) {
	for _, item := range n.list() {
		path, err := item.path(dir)
		if err != nil {
			return nil, err
		}
		all = append(all, path)
	}
	return all, nil
}

// extended lays a service over the one that it extends. trail holds the services that extend it.
func (s *scan) extended(model, service *node, name string, trail []string) (*node, error) {
	extends := service.get("extends")
	if extends == nil {
		return service, nil
	}
	self := service.file + "\x00" + name
	if slices.Contains(trail, self) {
		return nil, extends.fail("the service %q extends itself", name)
	}
	if len(trail) > decode.MaxYAMLNesting {
		return nil, extends.fail("more than %d services extend one another", decode.MaxYAMLNesting)
	}
	named := extends.get("service")
	if named == nil {
		return nil, extends.fail("extends names no service")
	}
	baseName, err := named.value()
	if err != nil {
		return nil, err
	}
	if file := extends.get("file"); file != nil {
		path, err := file.path(file.origin.dir)
		if err != nil {
			return nil, err
		}
		if model, err = s.openModel(file.place, path, &origin{filepath.Dir(path), file.origin.env}); err != nil {
			return nil, err
		}
	}
	base := model.get("services").get(baseName)
	if base == nil {
		return nil, extends.fail("there is no service %q to extend", baseName)
	}
	if base, err = s.extended(model, base, baseName, append(trail, self)); err != nil {
		return nil, err
	}
	return overlay(base, service), nil
}
