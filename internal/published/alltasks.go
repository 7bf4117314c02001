package published

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/manifest"
)

// LeftOut is something of a project that is not rebuilt.
type LeftOut struct {
	What   string `json:"what"`
	Reason string `json:"reason"`
}

// A task is one artifact to rebuild.
type task struct {
	// session is for the lockfile's folder, whose settings may name the source.
	session *session.Session
	// Package has no digest if the lockfile gives none, or if it pins several files and names none. Those are then the candidates.
	manifest.Package
	candidates []manifest.Digest
	artifact   *Artifact
}

// A taskList is what a project's lockfiles ask for.
type taskList struct {
	tasks   []*task
	leftOut []LeftOut
}

// listTasks has each artifact once, in the order of their purls.
func listTasks(s *session.Session) ([]*task, []LeftOut, error) {
	lockfiles, err := s.AllLockfiles()
	if err != nil {
		return nil, nil, err
	}
	if len(lockfiles) == 0 {
		return nil, nil, s.Project.NoLockfile()
	}
	var list taskList
	for _, lock := range lockfiles {
		if err := list.addLockfile(s, lock); err != nil {
			return nil, nil, err
		}
	}
	order := func(a, b *task) int { return cmp.Or(strings.Compare(a.PURL, b.PURL), cmp.Compare(a.Digest, b.Digest)) }
	slices.SortStableFunc(list.tasks, order)
	return slices.CompactFunc(list.tasks, func(a, b *task) bool { return order(a, b) == 0 }), list.leftOut, nil
}

func (l *taskList) leaveOut(what, reason string) {
	l.leftOut = append(l.leftOut, LeftOut{what, reason})
}

func (l *taskList) addLockfile(s *session.Session, lock ecosystem.Lockfile) error {
	file := s.Project.Relative(lock.Dir, lock.File)
	rebuilding := lock.Ecosystem.Traits().Rebuilding
	switch {
	case lock.Tool != "":
		l.leaveOut(lock.Release(), "it is a tool that provgate brings")
		return nil
	case rebuilding == nil:
		l.leaveOut(file, lock.Ecosystem.Name()+" packages cannot be rebuilt")
		return nil
	}
	packages, complete, err := packagesOf(s, lock)
	if err != nil {
		return err
	}
	if !complete {
		l.leaveOut("the versions that "+file+" leaves open", "only its approval settles them")
	}
	releases := map[string][]manifest.Package{}
	for _, pkg := range packages {
		if pkg.Source == "" {
			l.leaveOut(pkg.String(), "it comes from no registry")
		} else if !pkg.Metadata {
			release := policy.Identify(pkg.PURL).String()
			releases[release] = append(releases[release], pkg)
		}
	}
	spared := 0
	for _, files := range releases {
		tasks := tasksFor(s.In(lock.Root, lock.Dir), rebuilding, files)
		l.tasks = append(l.tasks, tasks...)
		spared += len(files) - len(tasks)
	}
	if spared > 0 {
		l.leaveOut(text.Count(spared, "further file")+" in "+file, "one file of a release is rebuilt, unless the policy demands rebuilds of it")
	}
	return nil
}

// packagesOf takes them from the lockfile's approval, which has its rebuilds too. One that the policy refuses for now will do.
func packagesOf(s *session.Session, lock ecosystem.Lockfile) (packages []manifest.Package, complete bool, err error) {
	request, err := lock.Request()
	if err != nil {
		return nil, false, err
	}
	if approved, err := s.Repo.Approved(request.Key); err == nil {
		return approved.Packages, true, nil
	}
	// This gives each pin the source that an approval would, so that no name is sent to another.
	if _, err := admit.Preview(s, lock, request); err != nil {
		return nil, false, err
	}
	for _, pin := range request.Pins {
		packages = append(packages, pin.Package)
	}
	return packages, !request.Unpinned && request.Locking == nil && request.Choice == nil, nil
}

// tasksFor picks among the files of one release. A demand holds for each of them, since any could be installed.
func tasksFor(s *session.Session, rebuilding *ecosystem.Rebuilding, files []manifest.Package) (tasks []*task) {
	for _, file := range files {
		tasks = append(tasks, &task{session: s, Package: file})
	}
	if len(files) == 1 || rebuilding.Rank == nil || policy.RebuildDemandOf(s.Policy, files[0].PURL).Count > 0 {
		return tasks
	}
	// Compared without their sign, the negative ranks come last.
	best := slices.MinFunc(tasks, func(a, b *task) int { return cmp.Compare(uint(rebuilding.Rank(a.File)), uint(rebuilding.Rank(b.File))) })
	if best.File == "" {
		best.Digest = ""
		for _, file := range files {
			best.candidates = append(best.candidates, file.Digest)
		}
	}
	return []*task{best}
}

// fetch gets the artifact, once. If the source's best file is none of the candidates, it takes the first of those.
func (t *task) fetch(ctx context.Context) error {
	if t.artifact != nil {
		return nil
	}
	found, err := FetchPackage(ctx, t.session, t.Package)
	if err != nil {
		return err
	}
	isCandidate := func(digest manifest.Digest) bool { return slices.Contains(t.candidates, digest) }
	if t.Digest == "" && len(t.candidates) > 0 && !slices.ContainsFunc(found.Digests, isCandidate) {
		t.Digest = t.candidates[0]
		t.candidates = nil
		return cmp.Or(found.Close(), t.fetch(ctx))
	}
	t.artifact = found
	t.File = found.File
	t.Digest = cmp.Or(t.Digest, found.Digest)
	return nil
}

func (t *task) close() {
	if t.artifact != nil {
		_ = t.artifact.Close() // it was only read
	}
	t.artifact = nil
}

func (t *task) unfetched(cause error) Outcome {
	return Outcome{PURL: policy.ArtifactPURL(t.Package), Digest: t.Digest, Verdict: CouldNotBuild, Cause: cause.Error()}
}
