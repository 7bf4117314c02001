package job

import (
	"errors"

	"github.com/provgate/provgate/internal/home"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

// openHome returns the folder that holds the private home.
func (j *job) openHome() (dir string, release func(), err error) {
	s := j.session
	if j.Home.Folder != "" {
		return j.Home.Folder, func() {}, nil
	}
	if j.Home.Owner == "" {
		return s.Throwaway()
	}
	request := home.Request{
		Dir: s.Dirs.Home(j.Home.Owner), Lookups: s.Dirs.Lookups(), HoldsData: j.Home.Project == "", TrustVersion: s.Repo.Version(),
	}
	request.Trust = func() (home.Trust, error) {
		current, err := s.Repo.Refresh()
		return homeTrust{current}, err
	}
	for _, a := range j.Gate.Approved {
		request.Manifests = append(request.Manifests, a.Manifest)
	}
	if j.Sees.Image != nil {
		request.Manifests = append(request.Manifests, j.Sees.Image.Manifest)
	}
	if !request.HoldsData {
		if request.Project, err = home.Identify(j.Home.Project); err != nil {
			return "", nil, err
		}
	}
	j.kept, err = home.Open(request)
	// A command can do without its caches, but what a plugin wrote to a stand-in would be lost.
	if errors.Is(err, home.ErrUnchecked) && !request.HoldsData {
		s.UI.Notice("using an empty home for this run: %v", err)
		return s.Throwaway()
	}
	if err != nil {
		return "", nil, err
	}
	if j.kept.Notice != "" {
		s.UI.Notice("%s", j.kept.Notice)
	}
	return j.kept.Dir, j.kept.Close, nil
}

// clearHome keeps programs from loading what earlier runs left.
func (j *job) clearHome() error {
	if j.kept == nil {
		return nil
	}
	cleared, err := j.kept.Clear(j.view.Unasked)
	for _, dir := range cleared.Cover {
		j.view.Mounts = append(j.view.Mounts, sandbox.Mount{Kind: sandbox.Memory, Target: dir, Writable: true})
	}
	for _, notice := range cleared.Notices {
		j.session.UI.Notice("%s", notice)
	}
	return err
}

// homeTrust is a repository as a home.Trust, for which a manifest that is not published is no error.
type homeTrust struct{ *trust.Repository }

func (t homeTrust) Manifest(key string) (*manifest.Verified, error) {
	verified, err := t.Repository.Manifest(key)
	if errors.Is(err, trust.ErrNotFound) {
		return nil, nil
	}
	return verified, err
}
