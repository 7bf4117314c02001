package imagefile

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// overlay merges as Compose does, and changes neither node.
func overlay(base, top *node) *node {
	if top == nil || base != nil && top.tag == "!!null" && base.kind != yaml.ScalarNode {
		return base
	}
	if base.isNull() || base.kind != top.kind || top.kind == yaml.ScalarNode || top.tag == "!override" || top.tag == "!reset" {
		return top
	}
	merged := &node{place: top.place, kind: top.kind, items: slices.Concat(base.items, top.items), origin: top.origin}
	for _, key := range base.keys {
		merged.set(key, base.fields[key])
	}
	for _, key := range top.keys {
		merged.set(key, overlay(base.fields[key], top.fields[key]))
	}
	return merged
}

// withContext spells out the default context, so that it holds when an including file overrides the service.
func withContext(service *node, project *origin) *node {
	at := service.get("build").place
	build := &node{place: at, kind: yaml.MappingNode}
	top := &node{place: service.place, kind: yaml.MappingNode}
	build.set("context", &node{place: at, kind: yaml.ScalarNode, text: ".", origin: project})
	top.set("build", build)
	return overlay(service, top)
}

// toLongSyntax rewrites a service's short forms as mappings, so that they merge with long ones.
func toLongSyntax(service *node) error {
	for short, long := range map[string]string{"build": "context", "extends": "service"} {
		if value := service.get(short); value.is(yaml.ScalarNode) {
			mapping := &node{place: value.place, kind: yaml.MappingNode, tag: value.tag, origin: value.origin}
			mapping.set(long, value)
			service.set(short, mapping)
		}
	}
	build := service.get("build")
	for _, key := range []string{"args", "additional_contexts"} {
		list := build.get(key)
		if list == nil || list.kind == yaml.MappingNode {
			continue
		}
		mapping := &node{place: list.place, kind: yaml.MappingNode, tag: list.tag, origin: list.origin}
		for _, item := range list.list() {
			value := *item
			pair := item.text
			if name, _, _ := strings.Cut(pair, "="); strings.Contains(name, "$") || item.kind != yaml.ScalarNode {
				var err error
				if pair, err = item.value(); err != nil {
					return err
				}
				pair = strings.ReplaceAll(pair, "$", "$$") // it will be interpolated again
			}
			name, rest, assigned := strings.Cut(pair, "=")
			value.text = rest
			if !assigned {
				value.tag = "!!null"
			}
			mapping.set(name, &value)
		}
		build.set(key, mapping)
	}
	return nil
}
