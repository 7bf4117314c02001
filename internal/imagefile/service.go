package imagefile

import (
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"
)

func (s *scan) service(name string, service *node) error {
	image := service.get("image")
	section := service.get("build")
	if image == nil && section == nil && service.get("provider") == nil {
		return service.fail("the service %q has neither an image nor a build", name).Hint("if the file overrides another, " + renderCompose)
	}
	// With a build, the image is the output's name, unless the service asks for a pull.
	pulled := section == nil
	if policy := service.get("pull_policy"); policy != nil && !pulled {
		value, err := policy.value()
		if err != nil {
			return err
		}
		pulled = value != "build" && value != "never"
	}
	var images []*node
	if pulled {
		images = append(images, image)
	}
	for _, volume := range service.get("volumes").list() {
		if kind := volume.get("type"); kind != nil {
			if value, err := kind.value(); err != nil {
				return err
			} else if value == "image" {
				images = append(images, volume.get("source"))
			}
		}
	}
	for _, hook := range service.get("pre_start").list() {
		images = append(images, hook.get("image"))
	}
	for _, image := range images {
		if image == nil {
			continue
		}
		reference, err := image.value()
		if err != nil {
			return err
		}
		if err := s.add(image.place, reference); err != nil {
			return err
		}
	}
	if section == nil {
		return nil
	}
	return s.serviceBuild(section)
}

func (s *scan) serviceBuild(section *node) (err error) {
	if !section.is(yaml.MappingNode) {
		return section.fail("build is neither a path nor a mapping")
	}
	args := section.get("args")
	b := build{given: buildArguments(args), fallback: nothing, howToSet: "give it a default, or a value in the service's build.args"}
	if b.contexts, err = s.namedContexts(section.get("additional_contexts")); err != nil {
		return err
	}
	// This argument does what the syntax directive does.
	if frontend, set := b.given("BUILDKIT_SYNTAX"); frontend.err != nil {
		return frontend.err
	} else if set {
		if err := s.add(args.fields["BUILDKIT_SYNTAX"].place, frontend.value); err != nil {
			return err
		}
	}
	if inline := section.get("dockerfile_inline"); inline != nil {
		content, err := inline.value()
		if err != nil {
			return err
		}
		start := inline.place
		if inline.block {
			start.line++
		}
		return s.dockerfile(start, []byte(content), b)
	}
	path, err := dockerfilePath(section)
	if err != nil {
		return err
	}
	data, err := s.open(section.place, path)
	if err != nil {
		return err
	}
	return s.dockerfile(place{path, 1}, data, b)
}

func dockerfilePath(section *node) (string, error) {
	context := section.get("context")
	dir, err := context.path(context.origin.dir)
	if err != nil {
		return "", err
	}
	if file := section.get("dockerfile"); file != nil {
		return file.path(dir)
	}
	return filepath.Join(dir, "Dockerfile"), nil
}

// buildArguments takes an argument without a value from the project's variables.
func buildArguments(args *node) lookup {
	return func(name string) (variable, bool) {
		if args == nil || args.fields[name] == nil || args.fields[name].tag == "!reset" {
			return variable{}, false
		}
		arg := args.fields[name]
		if arg.isNull() {
			return arg.origin.env(name)
		}
		value, err := arg.value()
		return variable{value, err}, true
	}
}

// namedContexts lists the contexts that are images, and returns the names of all.
func (s *scan) namedContexts(contexts *node) (names []string, err error) {
	if contexts == nil {
		return nil, nil
	}
	for _, name := range contexts.keys {
		context := contexts.get(name)
		if context == nil {
			continue
		}
		source, err := context.value()
		if err != nil {
			return nil, err
		}
		if strings.HasPrefix(source, "oci-layout://") {
			return nil, context.fail("the context %q is an OCI layout, which is not read", name).
				Hint("check it by itself: provgate image verify oci:DIR")
		}
		if reference, isImage := strings.CutPrefix(source, "docker-image://"); isImage {
			if err := s.add(context.place, reference); err != nil {
				return nil, err
			}
		}
		names = append(names, name)
	}
	return names, nil
}
