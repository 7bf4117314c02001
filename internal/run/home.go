package run

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/home"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

// openHome takes the home that is kept for the job's plugin, or else for its project and profile.
func (v *view) openHome() (err error) {
	request := home.Request{Manifests: v.manifests(), TrustVersion: v.trustVersion(), Trust: v.currentTrust}
	if v.owner != "" {
		request.Dir = v.Dirs.Home(v.owner)
		request.HoldsData = true
	} else {
		request.Dir = v.Dirs.Home(v.Project.Root + "\x00" + v.profile.Name)
		if request.Project, err = home.Identify(v.Project.Root); err != nil {
			return err
		}
	}
	v.kept, err = home.Open(request)
	// A command can do without its caches, but what a plugin wrote to a stand-in would be lost.
	if errors.Is(err, home.ErrUnchecked) && !request.HoldsData {
		v.UI.Notice("using an empty home for this run: %v", err)
		return nil
	}
	if err != nil {
		return err
	}
	v.later(v.kept.Close)
	v.private = v.kept.Dir
	if v.kept.Notice != "" {
		v.UI.Notice("%s", v.kept.Notice)
	}
	return nil
}

// manifests returns those that the job is known to use before it starts.
func (j *job) manifests() (manifests []*manifest.Verified) {
	for _, a := range j.approvals {
		manifests = append(manifests, a.Manifest)
	}
	if j.image != nil {
		manifests = append(manifests, j.image.approval)
	}
	return manifests
}

// mayHandOut is stillAccepted, and has the home note a manifest before the gate hands out anything of it.
// Which images and apt packages a run uses is not known any earlier.
func (j *job) mayHandOut() func(*manifest.Verified, manifest.Package) error {
	accepted := j.stillAccepted()
	return func(m *manifest.Verified, p manifest.Package) error {
		if err := accepted(m, p); err != nil || j.kept == nil {
			return err
		}
		return j.kept.Use(m)
	}
}

// trustVersion is the digest of TUF's timestamp, which every change to the trust repository replaces.
func (j *job) trustVersion() string {
	timestamp, err := os.ReadFile(filepath.Join(j.TrustDir(), "repository", "metadata", "timestamp.json"))
	if err != nil {
		return ""
	}
	return string(manifest.Sum(timestamp))
}

func (j *job) currentTrust() (home.Trust, error) {
	current, err := j.Repo.Refresh()
	return homeTrust{current}, err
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

// clearHome keeps programs from loading what earlier runs left. It needs the finished mounts and PATH.
func (v *view) clearHome() error {
	if v.kept == nil {
		return nil
	}
	var places []home.Place
	for _, path := range v.loadedUnasked() {
		if stored, kept := v.storedAs(path); kept {
			places = append(places, home.Place{Inside: path, Stored: stored})
		}
	}
	cleared, err := v.kept.Clear(places)
	for _, dir := range cleared.Cover {
		v.mounts = append(v.mounts, sandbox.Mount{Kind: sandbox.Memory, Target: dir, Writable: true})
	}
	for _, notice := range cleared.Notices {
		v.UI.Notice("%s", notice)
	}
	return err
}

// loadedUnasked returns the paths inside from which shells and runtimes take programs and packages.
func (v *view) loadedUnasked() (paths []string) {
	for _, dir := range v.path {
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(v.dir, dir)
		}
		paths = append(paths, filepath.Clean(dir))
	}
	inHome := slices.Clone(home.Programs)
	var upward []string
	for _, eco := range all.Ecosystems {
		inHome = append(inHome, eco.Traits().InHome...)
		upward = append(upward, eco.Traits().Upward...)
	}
	for _, name := range inHome {
		paths = append(paths, filepath.Join(v.home, name))
	}
	// A search starts at the current folder or at a program's own, and a granted folder may hold programs.
	starts := []string{v.dir, v.home, "/tmp", "/var/tmp"}
	for _, m := range v.shown {
		starts = append(starts, m.Target)
	}
	passed := map[string]bool{"/": true}
	for _, dir := range starts {
		for ; !passed[dir]; dir = filepath.Dir(dir) {
			passed[dir] = true
			for _, name := range upward {
				paths = append(paths, filepath.Join(dir, name))
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// storedAs returns where a path inside lies in the private folder, unless it is a mount itself or lies in some other one.
func (v *view) storedAs(path string) (stored string, kept bool) {
	var holder sandbox.Mount
	for _, m := range v.mounts {
		if sandbox.Within(path, m.Target) && len(m.Target) >= len(holder.Target) {
			holder = m
		}
	}
	if holder.Kind != sandbox.Bind || holder.Target == path || !sandbox.Within(holder.Source, v.private) {
		return "", false
	}
	return holder.Source[len(v.private)+1:] + path[len(holder.Target):], true
}
