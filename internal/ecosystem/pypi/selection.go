package pypi

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
)

// A selection is some of a project's dependency groups and extras.
type selection struct {
	groups, extras []string
	// added words those that the project's tool would not install unasked.
	added []string
}

var testNames = []string{"test", "tests", "testing"}

// choose returns the groups that the project's tool installs unasked. If pytest is not among what they give, it adds the
// groups and extras that are named for tests, or else the extra dev.
func (p *pyproject) choose(byPoetry bool) (s selection) {
	groups := p.groups()
	extras := p.extras()
	usual := p.dependencies()
	for name, requirements := range ecosystem.InOrder(groups) {
		if (byPoetry && !p.isOptional(name)) || (!byPoetry && p.installsGroup(name)) {
			s.groups = append(s.groups, name)
			usual = append(usual, requirements...)
		}
	}
	if slices.ContainsFunc(usual, func(required string) bool { return nameIn(required) == "pytest" }) {
		return s
	}
	for _, names := range [][]string{testNames, {"dev"}} {
		for _, name := range names {
			if _, has := groups[name]; has && !slices.Contains(s.groups, name) {
				s.groups = append(s.groups, name)
				s.added = append(s.added, "the group "+name)
			}
			if _, has := extras[name]; has {
				s.extras = append(s.extras, name)
				s.added = append(s.added, "the extra "+name)
			}
		}
		if len(s.added) > 0 {
			break
		}
	}
	return s
}

func (s selection) note() []string {
	if len(s.added) == 0 {
		return nil
	}
	return []string{"for the test tools, the environment also has " + strings.Join(s.added, " and ")}
}

func (p *pyproject) isOptional(group string) bool {
	for name, declared := range p.Tool.Poetry.Group {
		if normalize(name) == group {
			return declared.Optional
		}
	}
	return false
}

// groupsBeyond names the groups that a selection lacks.
func (p *pyproject) groupsBeyond(s selection) (names []string) {
	for name := range ecosystem.InOrder(p.groups()) {
		if !slices.Contains(s.groups, name) {
			names = append(names, name)
		}
	}
	return names
}

//go:embed uv.sh
var selectorScript string

// addSelector puts a script before uv that installs what uv run is asked to select. uv itself is told not to sync, which
// would copy the environment at every start. members starts with the project at the top.
func addSelector(files map[string]ecosystem.File, members []member) {
	top := members[0]
	usesUV := top.lock.File == uvLock || (top.lock.Declared && top.lock.File == pyprojectFile)
	if !usesUV || (len(members) == 1 && len(top.Groups)+len(top.Project.Optional)+len(top.Project.Dynamic) == 0) {
		return
	}
	if !slices.Contains(top.lock.Brought, "uv") && ecosystem.Program("uv") == "" {
		return
	}
	var groups, present []string
	for name := range ecosystem.InOrder(top.Groups) {
		groups = append(groups, normalize(name))
		if top.installsGroup(normalize(name)) {
			present = append(present, "--group="+normalize(name))
		}
	}
	if top.lock.Declared {
		chosen := top.choose(top.usesPoetry())
		for _, name := range chosen.groups {
			present = append(present, "--group="+name)
		}
		for _, name := range chosen.extras {
			present = append(present, "--extra="+name)
		}
	}
	facts := fmt.Sprintf("#!/bin/sh\nlocked=%t groups='%s' present=' %s '\n", !top.lock.Declared, plainWords(groups), plainWords(present))
	files[frontDir+"/uv"] = ecosystem.File{Content: []byte(facts + selectorScript), Mode: 0o755}
}

// plainWords leaves out any that a shell would read as more than a word.
func plainWords(words []string) string {
	return strings.Join(slices.DeleteFunc(words, func(word string) bool { return !ecosystem.Only(word, "-=") }), " ")
}
