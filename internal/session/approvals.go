package session

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

// An Approval is a verified manifest with the lockfile that asked for it.
type Approval struct {
	ecosystem.Lockfile
	Manifest *manifest.Verified
	// Change is set if it was approved just now.
	Change *approve.Change
}

// Lockfiles reads the project's lockfiles. The nearest comes last.
func (s *Session) Lockfiles() ([]ecosystem.Lockfile, error) {
	s.Folders = s.Project.Search(s.Dirs.Lookups(), !s.Hurried)
	return s.Project.Lockfiles(s.Folders, s.Policy.Limits.Document, func(lock ecosystem.Lockfile, err error) { s.LeaveOut(lock, err) })
}

// LeaveOut reports whether a run goes on without a lockfile, and says so if it
// does. A broken lockfile or a missing tool in another folder holds nobody up.
func (s *Session) LeaveOut(lock ecosystem.Lockfile, err error) bool {
	if !lock.Aside || !errors.Is(err, ecosystem.ErrUnusable) {
		return false
	}
	s.UI.Notice("left out %s: %v", s.Project.Relative(lock.Dir, lock.File), err)
	return true
}

// Implicit returns what has been recorded for the project in an ecosystem that has no lockfiles.
func (s *Session) Implicit(eco ecosystem.Ecosystem) ([]Approval, error) {
	if len(eco.Traits().Lockfiles) > 0 {
		return nil, nil
	}
	lock := s.Project.Implicit(eco)
	key, verified, err := s.Lookup(lock)
	if s.NeedsApproval(key, err, false) {
		return nil, nil
	}
	return []Approval{{Lockfile: lock, Manifest: verified}}, err
}

// NeedsApproval is false for a manifest that is revoked or fails its signatures: approving again would bury that.
func (s *Session) NeedsApproval(key string, lookup error, consent bool) bool {
	if errors.Is(lookup, trust.ErrNotFound) || errors.Is(lookup, manifest.ErrExpired) {
		return true
	}
	if errors.Is(lookup, manifest.ErrTooFewApprovers) && s.Repo.Team() {
		return true // one of them has left
	}
	if !consent || key == "" || !problem.Refused(lookup) || errors.Is(lookup, policy.ErrRevoked) {
		return false
	}
	_, err := s.Repo.Approved(key)
	return err == nil
}

// Lookup returns the key of a lockfile, and its manifest if that is approved and acceptable.
func (s *Session) Lookup(lock ecosystem.Lockfile) (key string, verified *manifest.Verified, err error) {
	if s.Repo != nil {
		// Hashing a lockfile takes a small part of the time that parsing it does.
		if remembered, err := os.ReadFile(s.lookupPath(lock)); err == nil {
			if verified, err := s.Repo.Manifest(string(remembered)); err == nil {
				return string(remembered), verified, nil
			}
		}
	}
	request, err := lock.Request()
	if err != nil {
		return "", nil, err
	}
	if s.Repo == nil {
		return request.Key, nil, trust.ErrNotFound
	}
	if verified, err = s.manifest(request.Key, !lock.Ecosystem.Traits().Recorded); err == nil {
		s.Remember(lock, request.Key)
	}
	return request.Key, verified, err
}

func (s *Session) lookupPath(lock ecosystem.Lockfile) string {
	return filepath.Join(s.Dirs.Lookups(), lock.Fingerprint())
}

// Remember notes which key a lockfile's bytes stand for.
func (s *Session) Remember(lock ecosystem.Lockfile, key string) {
	durable.Remember(s.lookupPath(lock), []byte(key))
}

// Checker returns the approval checks for a lockfile, which need not exist yet. Its files are those in filesDir.
func (s *Session) Checker(lock ecosystem.Lockfile, filesDir string) (*approve.Checker, error) {
	return s.checker(lock, filesDir, false)
}

func (s *Session) checker(lock ecosystem.Lockfile, filesDir string, suspect bool) (*approve.Checker, error) {
	eco, dir := lock.Ecosystem, lock.Dir
	config, err := s.Config(eco, dir)
	if err != nil {
		return nil, err
	}
	return approve.New(approve.Options{
		Repo: s.Repo, Policy: s.Policy, Store: s.Store, Ecosystem: eco, Config: config, Suspect: suspect,
		Dir: dir, FilesDir: filesDir, Lockfile: lock.File, HistoryDir: s.Dirs.History(), CacheDir: s.Dirs.Indexes(eco.Name()), Offline: s.Offline, Rebuilds: s.Rebuilds,
		Resolve: func(ctx context.Context, checker *approve.Checker, step ecosystem.Step) ([]byte, error) {
			return s.Resolve(ctx, s, checker, step)
		},
	})
}
