package run

import (
	"github.com/provgate/provgate/internal/job"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/sandbox"
)

// profile grants a recording nothing. One that stands in for a run's own command keeps that run's limits and variables.
func (r *recording) profile() policy.Profile {
	profile := job.AnyProgram("recording")
	if r.asker == nil {
		return profile
	}
	profile.Syscalls = r.asker.Syscalls
	profile.Time = r.asker.Time
	profile.Memory = r.asker.Memory
	profile.Processes = r.asker.Processes
	for _, capability := range r.asker.Capabilities {
		if capability.Kind == policy.Env {
			profile.Capabilities = append(profile.Capabilities, capability)
		}
	}
	return profile
}

// readable returns the folders beside the project that the asker is granted, since a dependency may lie there.
// Where it has anything hidden, none is shown.
func (r *recording) readable() (folders []string) {
	if r.asker == nil || r.workshop.Hides != nil {
		return nil
	}
	in := r.session.Project
	for _, grant := range r.asker.Filesystem {
		if folder := policy.Expand(grant.Path, in.Root, in.Home); !sandbox.Within(folder, in.Root) {
			folders = append(folders, folder)
		}
	}
	return folders
}
