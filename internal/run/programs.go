package run

import (
	"errors"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/sandbox"
)

// identifyPrograms finds the files that each command grant stands for. It runs
// before the command does, and trusts only what the command cannot change.
func (j *job) identifyPrograms(v *view) {
	grants := j.profile.Values(policy.Command)
	for _, chain := range j.profile.Chains {
		grants = append(grants, (&policy.Profile{Capabilities: chain.Capabilities}).Values(policy.Command)...)
	}
	j.programs = map[string][]sandbox.FileID{}
	for _, grant := range grants {
		if _, done := j.programs[grant]; done || grant == "*" {
			continue
		}
		j.programs[grant] = nil
		if strings.Contains(grant, "/") {
			j.identify(grant, policy.Expand(grant, j.Project.Root, j.Project.Home))
			continue
		}
		for _, dir := range v.path {
			if filepath.IsAbs(dir) && !sandbox.Within(dir, j.Project.Root) {
				j.identify(grant, filepath.Join(dir, grant))
			}
		}
		// A package's command stands in for a name only where the system has none.
		for _, dir := range v.path {
			if sandbox.Within(dir, j.Project.Root) && len(j.programs[grant]) == 0 {
				j.identify(grant, filepath.Join(dir, grant))
			}
		}
	}
}

func (j *job) identify(grant, pattern string) {
	for _, name := range j.box.Glob(pattern) {
		id, real, err := j.box.Identify(name)
		// A link in a snapshot can lead through the writable project to any program.
		if errors.Is(err, sandbox.ErrWritable) || (err == nil && sandbox.Within(name, j.Project.Root) && !sandbox.Within(real, j.Project.Root)) {
			j.UI.Notice("\"command: %s\" does not cover %s: the sandbox could replace it", grant, name)
		} else if err == nil {
			j.programs[grant] = append(j.programs[grant], id)
		}
	}
}

// programHidden reports whether the command exists only outside the sandbox.
func (j *job) programHidden() bool {
	found, err := exec.LookPath(j.args[0])
	return err == nil && filepath.IsAbs(found) && len(j.box.Glob(found)) == 0
}
