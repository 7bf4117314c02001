package run

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
)

// A tool is one start of a package manager.
type tool struct {
	eco  ecosystem.Ecosystem
	args []string
	// waiting holds the names whose index it has read and of which it has fetched nothing.
	waiting sync.Map
}

// unsatisfied says what a tool that failed did not find. An index lists only
// approved versions, so the gate never hears which other one was wanted.
func (t *tool) unsatisfied() (asks []ecosystem.Ask) {
	var named []ecosystem.Ask
	t.waiting.Range(func(key, _ any) bool {
		name := key.(string)
		asks = append(asks, ecosystem.Ask{Name: name})
		for _, arg := range t.args {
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

// addLayers lets a real installer work: each tree is covered by a copy that lasts until the run ends.
func (j *job) addLayers() {
	if j.layered {
		return
	}
	j.layered = true
	for _, t := range j.trees {
		for _, mount := range t.mounted {
			err := j.box.AddLayer(filepath.Join(t.dir, mount), func(dir string) error {
				return filetree.Copy(dir, filepath.Join(t.Dir(), mount), nil)
			})
			if err != nil {
				j.box.End(fmt.Errorf("making %s writable for the installer: %w", mount, err))
			}
		}
	}
}

// mayRun judges a script that a real installer is about to run.
func (j *job) mayRun(script ecosystem.Script) bool {
	if j.noScripts || script.PURL == "" {
		return !j.noScripts
	}
	found := policy.Identify(script.PURL)
	for _, a := range j.approvals {
		allowed, _ := j.Scripts(a.Manifest)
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
	if j.noScripts {
		return problem.Fail("the %s script of %s did not run: none does while recording", script.Step, cmp.Or(policy.Identify(script.PURL).Name, "the project or a workspace"))
	}
	return skippedScript(script.PURL).reason
}
