package admit

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"strings"
	"time"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/oci"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/statedir"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/internal/verify"
	"github.com/provgate/provgate/manifest"
)

// Countersign builds a proposal's manifest again, signs it given consent if the two are the same, and publishes it if it can.
// Otherwise the signature goes where the proposal is: to the queue, if it is given by an id, or into its file.
func Countersign(ctx context.Context, s *session.Session, file string, consent bool) (name string, err error) {
	// The proposer may have seen a newer policy, and newer approvals.
	if err := s.CatchUp(); err != nil {
		return "", err
	}
	if IsID(s, file) {
		return signQueued(ctx, s, file, consent)
	}
	raw, err := s.ReadDocument(file)
	if err != nil {
		return "", err
	}
	proposed, err := trust.Proposed(raw)
	if err == nil && proposed == nil {
		err = problem.Fail("revocations take one approver, and these are signed").
			Hint("to publish them: %s", problem.Command("trust", "publish", file))
	}
	if err != nil {
		return "", problem.Fail("%s: %w", file, err)
	}
	if err := receiveRebuilds(ctx, s, raw, proposed); err != nil {
		return "", err
	}
	change, err := admission{session: s, consent: consent, proposed: proposed.Created}.confirm(ctx, proposed)
	if err != nil {
		return "", err
	}
	if err := ask(s.UI, change, consent); err != nil {
		return "", err
	}
	s.Proposal = file
	defer func() { s.Proposal = "" }()
	return proposed.Name, Propose(s, proposed.Name, s.Adopt(s.Repo.Countersign(raw)))
}

// confirm returns what a proposal changes, if this machine makes the same manifest of its request.
func (a admission) confirm(ctx context.Context, proposed *manifest.Manifest) (change approve.Change, err error) {
	s := a.session
	if err := cmp.Or(checkDates(s.Policy, proposed, time.Now()), s.Repo.CheckNewest(proposed)); err != nil {
		return change, err
	}
	work, discard, err := s.Throwaway()
	if err != nil {
		return change, err
	}
	defer discard()
	hold, err := s.Store.Hold() // while an archive's files are read
	if err != nil {
		return change, err
	}
	defer hold.Close()
	if a.carried != nil && !hasLockfile(s, proposed) {
		if a.session, err = a.carried.unpack(s, work); err != nil {
			return change, err
		}
		defer func() {
			if err != nil {
				err = problem.Fail("%w", err).Hint("this was checked with the files that the proposal carries; a checkout of its branch has them all")
			}
		}()
	}
	request, err := a.requestOf(ctx, proposed, work)
	if err != nil {
		return change, err
	}
	found, err := a.build(ctx, request)
	if err != nil {
		return change, err
	}
	if found.unnamed {
		// It is only a label, which differs with the folder that each has checked the project out in.
		found.manifest.Name = proposed.Name
		found.Change.Name = proposed.Name
	}
	return found.Change, found.compare(ctx, s.Policy, proposed)
}

// requestOf works out what a proposal asks for. Its key decides the kind, because the key decides who is given the manifest.
func (a admission) requestOf(ctx context.Context, proposed *manifest.Manifest, work string) (Request, error) {
	switch {
	case session.IsDownloadKey(proposed.Key):
		return a.downloadOf(proposed)
	case oci.IsKey(proposed.Key):
		return imageOf(proposed)
	case strings.HasPrefix(proposed.Key, archivePrefix):
		return a.findArchive(ctx, manifest.Digest("sha256:"+strings.TrimPrefix(proposed.Key, archivePrefix)), proposed.Name, work)
	case approve.IsReleaseKey(proposed.Key):
		return releaseOf(proposed)
	case !approve.IsNamed(proposed.Key):
		return a.lockfileOf(ctx, proposed)
	case proposed.Key != approve.NameKey(proposed.Name):
		return nil, misfiled(proposed)
	case strings.HasPrefix(proposed.Name, pluginPrefix):
		return a.pluginPackagesOf(ctx, proposed, work)
	}
	eco, err := all.Named(proposed.Ecosystem)
	if err != nil {
		return nil, problem.Refuse("the proposal: %w", err)
	}
	return a.replay(ctx, Recording{Name: proposed.Name, Lock: ecosystem.Lockfile{Ecosystem: eco, Dir: a.session.Project.Dir}}, proposed)
}

func misfiled(proposed *manifest.Manifest) error {
	return problem.Refuse("the proposal: it is filed under another name than %q", proposed.Name)
}

func (a admission) downloadOf(proposed *manifest.Manifest) (Request, error) {
	if len(proposed.Packages) != 1 || proposed.Key != session.DownloadKey(proposed.Packages[0].URL) {
		return nil, misfiled(proposed)
	}
	address := proposed.Packages[0].URL
	return Download{Address: address}, a.askToContact("the proposal", []string{address})
}

// imageOf asks nothing before the registry is contacted, since no registry is unless the signed policy has a block for the image.
func imageOf(proposed *manifest.Manifest) (Request, error) {
	if reference, err := oci.ParseReference(proposed.Name); err != nil || reference.Key() != proposed.Key {
		return nil, misfiled(proposed)
	}
	plan, _ := ecosystem.DecodePlan[oci.Plan](proposed.Plan) // a wrong one fails the comparison
	return &imageRequest{given: oci.RegistryPrefix + proposed.Name, options: verify.ImageOptions{Index: plan.Signed}}, nil
}

func (a admission) pluginPackagesOf(ctx context.Context, proposed *manifest.Manifest, work string) (Request, error) {
	source := strings.TrimPrefix(proposed.Name, pluginPrefix)
	request := PluginPackages{Work: filepath.Join(work, "project"), Label: source, Replaces: source}
	digest, err := manifest.ParseDigest(source)
	if err != nil {
		request.Release, err = ParseRelease(source)
		return request, err
	}
	if request.Archive, err = a.findArchive(ctx, digest, "", work); err != nil {
		return nil, err
	}
	if request.Archive.Plan.Ecosystem == "" {
		return nil, differs("its list of packages")
	}
	return request, nil
}

func (a admission) lockfileOf(ctx context.Context, proposed *manifest.Manifest) (Request, error) {
	found, err := findLockfile(a.session, proposed)
	switch {
	case err != nil:
		return nil, err
	case found.Ecosystem.Traits().Recorded && found.Tool == "":
		return a.replay(ctx, Recording{Lock: found}, proposed)
	}
	return Lockfile{Lockfile: found, Label: proposed.Name}, nil
}

func hasLockfile(s *session.Session, proposed *manifest.Manifest) bool {
	_, err := findLockfile(s, proposed)
	return err == nil
}

// findLockfile looks in the session's project. Of two with the same pins, it takes the one with the proposal's name.
func findLockfile(s *session.Session, proposed *manifest.Manifest) (found ecosystem.Lockfile, err error) {
	lockfiles, err := s.Lockfiles()
	if err != nil {
		return found, err
	}
	for _, eco := range all.Ecosystems {
		if len(eco.Traits().Lockfiles) == 0 {
			lockfiles = append(lockfiles, s.Project.Implicit(eco))
		}
		if packages := ecosystem.ToolPackages(eco, proposed.Name); packages != nil {
			lockfiles = append(lockfiles, ecosystem.StandaloneTool(eco, packages, s.Policy.Limits.Document))
		}
	}
	for _, lock := range lockfiles {
		request, err := lock.Request()
		if err == nil && request.Key == proposed.Key && (found.Ecosystem == nil || request.Name == proposed.Name) {
			found = lock
		}
	}
	if found.Ecosystem == nil {
		return found, problem.Refuse("the proposal for %s: no lockfile here is the one that it is for", proposed.Name).
			Hint("check out the branch that it was made on, and sign it there")
	}
	return found, nil
}

// Proposed reports whether err only says that others must sign or publish.
func Proposed(err error) bool { return errors.As(err, new(*trust.Pending)) }

// Propose puts the proposal of a pending change in the queue or a file, and says what to do with it. Any other error passes through.
func Propose(s *session.Session, name string, err error) error { return propose(s, name, err, nil) }

// propose is given the candidate, if the change is a manifest that was built here.
func propose(s *session.Session, name string, err error, c *Candidate) error {
	var pending *trust.Pending
	if !errors.As(err, &pending) {
		return err
	}
	if s.Proposal == "" && queueOf(s) != "" {
		err := enqueue(context.Background(), s, name, pending, c)
		if err == nil || Proposed(err) {
			return err
		}
		s.UI.Notice("warning: the proposal goes to a file, since it could not be queued: %v", err)
		for _, hint := range problem.Hints(err) {
			s.UI.Notice("hint: %s", hint)
		}
	}
	if c != nil {
		if err := carryRebuilds(s, pending, &c.manifest); err != nil {
			return err
		}
	}
	file := filepath.Join(s.Dirs.Proposals(), statedir.Name(string(pending.Proposal))[:12]+".json")
	if s.Proposal != "" {
		// A project with several lockfiles has a proposal for each.
		file = s.Project.Locate(s.Proposal)
		s.Proposal = strings.TrimSuffix(s.Proposal, ".json") + "+.json"
	}
	if err := durable.WriteFile(file, pending.Proposal, 0o644); err != nil {
		return err
	}
	refusal := problem.Refuse("%s for now: %w", name, pending)
	if pending.Missing > 0 {
		const hint = "pass the proposal on; in a checkout of this project, or beside a plugin's archive, an approver runs: %s"
		return refusal.Hint(hint, problem.Command("trust", "sign", file))
	}
	return refusal.Hint("pass the proposal on; whoever has the online key runs: %s", problem.Command("trust", "publish", file))
}
