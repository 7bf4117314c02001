package job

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
func (j *job) identifyPrograms() {
	root := j.session.Project.Root
	grants := j.Profile.Values(policy.Command)
	for _, chain := range j.Profile.Chains {
		grants = append(grants, (&policy.Profile{Capabilities: chain.Capabilities}).Values(policy.Command)...)
	}
	j.programs = map[string][]sandbox.FileID{}
	for _, grant := range grants {
		if _, done := j.programs[grant]; done || grant == "*" {
			continue
		}
		j.programs[grant] = nil
		if strings.Contains(grant, "/") {
			j.identify(grant, policy.Expand(grant, root, j.session.Project.Home))
			continue
		}
		for _, dir := range j.view.Path {
			if filepath.IsAbs(dir) && !sandbox.Within(dir, root) {
				j.identify(grant, filepath.Join(dir, grant))
			}
		}
		// A package's command stands in for a name only where the system has none.
		for _, dir := range j.view.Path {
			if sandbox.Within(dir, root) && len(j.programs[grant]) == 0 {
				j.identify(grant, filepath.Join(dir, grant))
			}
		}
	}
}

func (j *job) identify(grant, pattern string) {
	root := j.session.Project.Root
	for _, name := range j.Box.Glob(pattern) {
		id, real, err := j.Box.Identify(name)
		// A link in a snapshot can lead through the writable project to any program.
		if errors.Is(err, sandbox.ErrWritable) || (err == nil && sandbox.Within(name, root) && !sandbox.Within(real, root)) {
			j.session.UI.Notice("\"command: %s\" does not cover %s: the sandbox could replace it", grant, name)
		} else if err == nil {
			j.programs[grant] = append(j.programs[grant], id)
		}
	}
}

// programHidden reports whether the command exists only outside the sandbox.
func (j *job) programHidden() bool {
	found, err := exec.LookPath(j.Args[0])
	return err == nil && filepath.IsAbs(found) && len(j.Box.Glob(found)) == 0
}
