package imagefile

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const renderHelm = "pipe the rendered output in: helm template CHART | provgate image verify -f -"

func unrendered(at place) error {
	return at.fail("it is a template that has not been rendered").Hint(renderHelm)
}

func (s *scan) kubernetes(object *node) error {
	switch {
	case isKustomization(object):
		return object.fail("it is a kustomization, whose images are known only once it is rendered").
			Hint("pipe the rendered output in: kubectl kustomize DIR | provgate image verify -f -")
	case object.textOf("kind") != "":
		return s.walk(object, true)
	case object.get("apiVersion") != nil || object.get("spec") != nil:
		return object.fail("the Kubernetes object has no kind")
	}
	return object.fail("it is not a Dockerfile, a Compose file or a Kubernetes object").
		Hint("it should start with FROM, or have services or a kind; for a chart, " + renderHelm)
}

// isKustomization leaves out Flux's resource of the same kind, which rendered output may hold.
func isKustomization(object *node) bool {
	version := object.textOf("apiVersion")
	if version != "" {
		return strings.HasPrefix(version, "kustomize.config.k8s.io/")
	}
	return object.textOf("kind") == "Kustomization" || object.get("resources").is(yaml.SequenceNode) || object.get("bases") != nil
}

// walk looks everywhere, since a custom resource may keep a pod anywhere.
func (s *scan) walk(n *node, isObject bool) error {
	for _, item := range slices.Concat(n.items, n.contested) {
		if err := s.walk(item, false); err != nil {
			return err
		}
	}
	isObject = isObject || n.get("kind") != nil && n.get("apiVersion") != nil
	for _, key := range n.keys {
		var err error
		switch key {
		case "metadata", "matchLabels", "nodeSelector", "openAPIV3Schema": // labels and schemas
		case "image":
			err = s.imageField(n.fields[key])
		case "data", "stringData", "binaryData":
			if isObject { // deeper down, it may be a database's data nodes
				continue
			}
			fallthrough
		default:
			err = s.walk(n.fields[key], false)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *scan) imageField(image *node) error {
	switch {
	case image.isNull():
		return image.fail("the image is empty")
	case image.kind == yaml.ScalarNode:
		return s.add(image.place, image.text)
	case image.get("reference") != nil:
		for _, volume := range append([]*node{image}, image.contested...) {
			if reference := volume.get("reference"); reference != nil {
				if err := s.imageField(reference); err != nil {
					return err
				}
			}
		}
		return nil
	case image.kind == yaml.MappingNode &&
		!slices.ContainsFunc(image.keys, func(key string) bool { return key != "pullPolicy" && key != "pullSecrets" }):
		return nil
	}
	return image.fail("the image is given in parts, which only its controller can put together").
		Hint("check what the controller renders, or name the image: provgate image verify IMAGE")
}
