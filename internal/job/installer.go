package job

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/provgate/provgate/internal/compose"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
)

// A tool is one start of a package manager.
type tool struct {
	eco ecosystem.Ecosystem
	// typed is the command as a user would give it.
	typed    []string
	activity ecosystem.Activity
	// waiting holds the names whose index it has read and of which it has fetched nothing.
	waiting sync.Map
}

// writesTree is also so for a recorded build, which may fetch what the tree lacks.
func (t *tool) writesTree(j *job) bool {
	isRecordedBuild := t.activity == ecosystem.Fetcher && j.Gate.Recorded != nil && t.eco.Traits().Installed == ""
	return t.activity >= ecosystem.Writer || isRecordedBuild
}

// unsatisfied says what a tool that failed did not find. An index lists only
// approved versions, so the gate never hears which other one was wanted.
func (t *tool) unsatisfied() (asks []ecosystem.Ask) {
	var named []ecosystem.Ask
	t.waiting.Range(func(key, _ any) bool {
		name := key.(string)
		asks = append(asks, ecosystem.Ask{Name: name})
		for _, arg := range t.typed {
			if version, ok := strings.CutPrefix(arg+"@", name+"@"); ok {
				named = append(named, ecosystem.Ask{Name: name, Version: strings.TrimSuffix(version, "@")})
			}
		}
		return true
	})
	// With many left waiting, it broke off for some other reason.
	if len(named) > 0 || len(asks) > 1 {
		return named
	}
	return asks
}

// mayRun judges a script that a real installer is about to run.
func (j *job) mayRun(script ecosystem.Script) bool {
	if j.Scripts != AllowedScripts || script.PURL == "" {
		return j.Scripts != NoScripts
	}
	found := policy.Identify(script.PURL)
	for _, a := range j.supply.approvals() {
		allowed, _ := j.session.Policy.SortScripts(a.Manifest.Summary().Scripted)
		if slices.ContainsFunc(allowed, func(purl string) bool {
			approved := policy.Identify(purl)
			return approved.Name == found.Name && cmp.Or(approved.Version, found.Version) == found.Version
		}) {
			return true
		}
	}
	return false
}

func (j *job) skipReason(script ecosystem.Script) error {
	if j.Scripts == NoScripts {
		return problem.Fail("the %s script of %s did not run: none does at this stage", script.Step,
			cmp.Or(policy.Identify(script.PURL).Name, "the project or a workspace"))
	}
	return compose.SkipOf(script.PURL).Reason
}

// mountAwaited gives the sandbox those of its trees' folders that were left until a program makes them.
func mountAwaited(j *job, targets ...string) {
	mounts, err := j.view.Arrive(targets...)
	if err == nil && len(mounts) > 0 {
		err = j.Box.AddMounts(mounts)
	}
	if err != nil {
		j.Box.End(err)
	}
}

// addLayers lets a real installer work: its ecosystem's trees are covered until the run ends.
func (j *job) addLayers(eco ecosystem.Ecosystem) {
	if slices.Contains(j.layered, eco) {
		return
	}
	j.layered = append(j.layered, eco)
	mountAwaited(j, j.view.Awaited(eco)...)
	for _, mounted := range j.view.Packages {
		if mounted.Ecosystem != eco {
			continue
		}
		if err := j.Box.AddLayer(mounted.Target, func(dir string) error { return eco.Layer(dir, mounted.Source) }); err != nil {
			j.Box.End(fmt.Errorf("making %s writable for the installer: %w", mounted.Target, err))
		}
	}
}
