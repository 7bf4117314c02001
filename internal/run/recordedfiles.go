package run

import (
	"errors"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/job"
	"github.com/provgate/provgate/internal/project"
	"github.com/provgate/provgate/internal/sandbox"
)

// copyProject fills the stand-in. A build gets all of the project, and its history.
func (r *recording) copyProject(isBuild bool) (err error) {
	s := r.session
	if !isBuild {
		r.overlay, err = r.workshop.CopyLittle(s.Project.Root, declares)
		return err
	}
	if err = r.workshop.Copy(s.Project.Root); err == nil && recordsBuild(r.Args) && r.workshop.Hides == nil {
		err = s.Project.CopyHistory(r.workshop.StandIn, s.Secrets())
	}
	return err
}

// runOnCopy copies the rest of the project if this machine cannot show it through an overlay.
func (r *recording) runOnCopy(spec job.Spec) (*job.Outcome, error) {
	if r.overlay == nil {
		return job.Run(r.session, spec)
	}
	spec.Sees.Under = r.overlay.Under
	outcome, err := job.Run(r.session, spec)
	if !errors.Is(err, sandbox.ErrNoOverlay) {
		return outcome, err
	}
	r.session.UI.Notice("copying the whole project, since it cannot be shown through an overlay here")
	if err := r.fillCopy(); err != nil {
		return nil, err
	}
	spec.Sees.Under = nil
	return job.Run(r.session, spec)
}

func (r *recording) fillCopy() error {
	overlay := r.overlay
	r.overlay = nil
	return overlay.Fill()
}

// lockfilesInCopy reads what the command has left. It copies the rest of the project first if approval may need any of it.
func (r *recording) lockfilesInCopy() ([]ecosystem.Lockfile, error) {
	whole := true
	read := func() ([]ecosystem.Lockfile, error) {
		return r.copy.Lockfiles(project.Reading{
			Folders: r.copy.Search(r.workshop.Work, true),
			Limits:  r.session.Policy.Limits,
			LeaveOut: func(lock ecosystem.Lockfile, _ error) bool {
				whole = false
				return lock.Aside
			},
		})
	}
	if r.overlay == nil {
		return read()
	}
	if err := r.overlay.Tidy(); err != nil {
		return nil, err
	}
	if lockfiles, err := read(); err == nil && whole && !slices.ContainsFunc(lockfiles, r.mayNeedOtherFiles) {
		return lockfiles, nil
	}
	if err := r.fillCopy(); err != nil {
		return nil, err
	}
	return read()
}

// mayNeedOtherFiles is false for a lockfile that pins everything by itself.
func (r *recording) mayNeedOtherFiles(lock ecosystem.Lockfile) bool {
	if lock.Tool != "" {
		return false
	}
	if lock.Declared || lock.Ecosystem.Traits().Recorded {
		return r.recorders[lock.Ecosystem].Used() || mentions(r.Args, lock.Ecosystem)
	}
	request, err := lock.Request()
	if err != nil || len(request.Rounds) > 0 {
		return true
	}
	return slices.ContainsFunc(request.Pins, func(pin *ecosystem.Pin) bool { return strings.HasPrefix(pin.URL, "file:") })
}
