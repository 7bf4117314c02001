package plugin

import (
	"context"
	"errors"
	"strings"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/job"
	"github.com/provgate/provgate/internal/oci"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

// Run runs a plugin if today's policy and revocations accept it. It asks nothing: standard input is the plugin's.
func Run(ctx context.Context, s *session.Session, name string, args []string) (*job.Outcome, error) {
	started := s.Project
	s = s.In(ecosystem.PluginDir, ecosystem.PluginDir)
	r, err := readRecord(s, name)
	if err != nil {
		return nil, err
	}
	prepared, err := restore(ctx, s, name, r.Source, keptArchive(s, name, manifest.Digest(r.Source)))
	if err != nil {
		return nil, err
	}
	defer prepared.Close()
	prepared.noticeUnseen(started, args)
	return prepared.run(started, args)
}

// accept holds what is signed about a source against the block of that name.
func accept(s *session.Session, name, source string) (p accepted, err error) {
	block, found := s.Policy.Plugin(name)
	if !found {
		return p, problem.Refuse("plugin %q: the signed policy has no block for it", name).Hint("%s", addAgain(name))
	}
	p, artifact, err := lookUp(s, source)
	if errors.Is(err, trust.ErrNotFound) {
		return p, problem.Refuse("plugin %q: %s is not approved", name, source).Hint("%s", addAgain(name))
	} else if errors.Is(err, manifest.ErrExpired) {
		return p, problem.Fail("%w", err).Hint("%s", addAgain(name))
	} else if err != nil {
		return p, err
	}
	p.Block = block
	return p, judge(s, block, artifact)
}

// lookUp returns a source's accepted manifests, and what they say of the artifact itself.
func lookUp(s *session.Session, source string) (p accepted, artifact manifest.Package, err error) {
	if strings.HasPrefix(source, "pkg:") {
		artifact, err = lookUpPackages(s, source, &p)
		return p, artifact, err
	}
	digest, err := manifest.ParseDigest(source)
	if err != nil {
		reference, err := oci.ParseReference(source)
		if err == nil {
			p.Image, artifact, err = firstOf(s, reference.Key())
		}
		return p, artifact, err
	}
	if p.Archive, artifact, err = firstOf(s, admit.ArchiveKey(digest)); err != nil {
		return p, artifact, err
	}
	raw, err := p.Archive.Plan()
	if err != nil {
		return p, artifact, err
	}
	plan, err := ecosystem.DecodePlan[admit.ArchivePlan](raw)
	if err == nil && plan.Ecosystem != "" {
		_, err = lookUpPackages(s, source, &p)
	}
	return p, artifact, err
}

func firstOf(s *session.Session, key string) (verified *manifest.Verified, first manifest.Package, err error) {
	if verified, err = s.Accepted(key); err != nil {
		return nil, first, err
	}
	packages, err := verified.Packages()
	if err != nil {
		return nil, first, err
	}
	if len(packages) == 0 {
		return nil, first, trust.ErrNotFound
	}
	return verified, packages[0], nil
}

func lookUpPackages(s *session.Session, source string, p *accepted) (own manifest.Package, err error) {
	verified, err := s.Accepted(admit.PluginPackagesKey(source))
	if err != nil {
		return own, err
	}
	eco, ecoErr := all.Named(verified.Summary().Ecosystem)
	packages, packagesErr := verified.Packages()
	plan, planErr := verified.Plan()
	if err := errors.Join(ecoErr, packagesErr, planErr); err != nil {
		return own, err
	}
	own, err = admit.OwnPackage(eco, packages, plan, source)
	p.Package = own.Name
	p.Packages = &session.Approval{
		Lockfile: ecosystem.Lockfile{Ecosystem: eco, Root: ecosystem.PluginDir, Dir: ecosystem.PluginDir}, Manifest: verified,
	}
	return own, err
}

// judge holds an artifact against a block, with the evidence that still stands.
func judge(s *session.Session, block policy.Plugin, artifact manifest.Package) (err error) {
	if artifact.Evidence, err = trust.StandingEvidence(s.Repo, artifact.Evidence); err != nil {
		return err
	}
	return block.Judge(artifact)
}

// restore accepts and unpacks a plugin. It first gives the store back the archive, if it has been collected.
// The store must not be held: a repair waits for that.
func restore(ctx context.Context, s *session.Session, name, source, archive string) (*prepared, error) {
	p, err := accept(s, name, source)
	if err != nil {
		return nil, err
	}
	if p.Archive == nil {
		return unpack(ctx, s, p)
	}
	approval := p.Archive
	if p.Packages != nil {
		approval = p.Packages.Manifest
	}
	packages, err := approval.Packages()
	if err != nil {
		return nil, err
	}
	for _, pkg := range packages {
		if strings.HasPrefix(pkg.URL, "file:") {
			if err := s.Store.PutFile(archive, pkg.Digest); err != nil {
				return nil, problem.Fail("the archive of plugin %q: %w", name, err).Hint("%s", addAgain(name))
			}
		}
	}
	return unpack(ctx, s, p)
}
