package session

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/heap/huge"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/project"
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
func (s *Session) Lockfiles() ([]ecosystem.Lockfile, error) { return ReadLockfiles(s, s.LeaveOut) }

// ReadLockfiles is [Session.Lockfiles] for a caller that must know which ones are left out.
func ReadLockfiles(s *Session, leaveOut func(ecosystem.Lockfile, error) bool) ([]ecosystem.Lockfile, error) {
	s.Folders = s.Project.Search(s.Dirs.Lookups(), !s.Hurried)
	reading := project.Reading{Folders: s.Folders, Limits: s.Policy.Limits, Command: s.Command, LeaveOut: leaveOut}
	lockfiles, err := s.Project.Lockfiles(reading)
	for _, lock := range lockfiles {
		for name := range lock.Variables {
			lock.Variables[name] = s.grantedVariable(name)
		}
	}
	if err == nil && s.runtimes.pending {
		err = chooseRuntimes(s, lockfiles, s.Command)
	}
	return lockfiles, err
}

// grantedVariable returns the value of a variable that the project's commands could read anyway, or "".
// It goes by the default profile, because an approval serves every profile.
func (s *Session) grantedVariable(name string) string {
	profile, err := s.Policy.Profile(policy.DefaultProfile, s.Project.Root)
	if err != nil || !profile.Grants(policy.Env, name) {
		return ""
	}
	return os.Getenv(name)
}

// LeaveOut reports whether a command goes on without a lockfile, and says so if it does.
func (s *Session) LeaveOut(lock ecosystem.Lockfile, err error) bool {
	if !lock.Forgives(err) {
		return false
	}
	if lock.Tool != "" {
		s.UI.Notice("left out %s: %v", lock.Release(), err)
	} else {
		s.UI.Notice("left out %s: %v", s.Project.Relative(lock.Dir, lock.File), err)
	}
	return true
}

// Implicit returns what has been recorded for the project in an ecosystem that has no lockfiles.
func (s *Session) Implicit(eco ecosystem.Ecosystem) ([]Approval, error) {
	if len(eco.Traits().Lockfiles) > 0 {
		return nil, nil
	}
	lock := s.Project.Implicit(eco)
	_, verified, err := s.Lookup(lock)
	if s.Unapproved(err) {
		return nil, nil
	}
	return []Approval{{Lockfile: lock, Manifest: verified}}, err
}

// Unapproved reports whether a lookup failed only for want of an approval.
// That is not so for a manifest that is revoked or fails its signatures: approving again would bury that.
func (s *Session) Unapproved(lookup error) bool {
	approverLeft := errors.Is(lookup, manifest.ErrTooFewApprovers) && s.Repo.Team()
	return approverLeft || errors.Is(lookup, trust.ErrNotFound) || errors.Is(lookup, manifest.ErrExpired)
}

// Lookup returns the key of a lockfile, and its manifest if that is approved and acceptable.
func (s *Session) Lookup(lock ecosystem.Lockfile) (key string, verified *manifest.Verified, err error) {
	return LookupWith(s, lock, lock.Request)
}

// largeLockfile is the size from which a run that must parse one goes on to fill tens of megabytes.
const largeLockfile = 64 << 10

// LookupWith is [Session.Lookup] for a caller that may need the request too. read returns that, and is called only if need be.
func LookupWith(s *Session, lock ecosystem.Lockfile, read func() (*ecosystem.Request, error)) (string, *manifest.Verified, error) {
	shortcut := filepath.Join(s.Dirs.Lookups(), lock.Fingerprint())
	if s.Repo != nil {
		// Hashing a lockfile takes a small part of the time that parsing it does.
		if remembered, err := os.ReadFile(shortcut); err == nil {
			if verified, err := s.Repo.Manifest(string(remembered)); err == nil {
				return string(remembered), verified, nil
			}
		}
	}
	if s.Hurried && len(lock.Data) > largeLockfile {
		huge.Reserve()
	}
	request, err := read()
	if err != nil {
		return "", nil, err
	}
	if s.Repo == nil {
		return request.Key, nil, trust.ErrNotFound
	}
	find := s.Accepted
	if lock.Ecosystem.Traits().Recorded || lock.Need == ecosystem.Unneeded || (lock.Optional() && s.Hurried) {
		find = s.Repo.Manifest // many commands run without it, so the team is not asked again at each
	}
	// Also for one that is not approved yet, which spares parsing it again once it is.
	durable.Remember(shortcut, []byte(request.Key))
	verified, err := find(request.Key)
	return request.Key, verified, err
}

// LockfileKeys returns the keys of all the project's lockfiles, of which there must be one.
func (s *Session) LockfileKeys() (keys []string, err error) {
	lockfiles, err := s.AllLockfiles()
	if err == nil && len(lockfiles) == 0 {
		err = s.Project.NoLockfile()
	}
	for _, lock := range lockfiles {
		request, err := lock.Request()
		if s.LeaveOut(lock, err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		keys = append(keys, request.Key)
	}
	return keys, err
}

// AllLockfiles returns the lockfiles, after the implicit ones for which something is recorded.
// One that is optional counts once it has been approved.
func (s *Session) AllLockfiles() ([]ecosystem.Lockfile, error) {
	// A key may depend on the runtime, and must be the one that a run looks for.
	s.runtimes.raise(runtimeDemand{quiet: true})
	lockfiles, err := s.Lockfiles()
	lockfiles = slices.DeleteFunc(lockfiles, func(lock ecosystem.Lockfile) bool {
		if !lock.Optional() {
			return false
		}
		key, _, err := s.Lookup(lock)
		return key == "" || errors.Is(err, trust.ErrNotFound) || errors.Is(err, trust.ErrUnreachable)
	})
	for _, eco := range all.Ecosystems {
		if recorded, _ := s.Implicit(eco); len(recorded) > 0 { // a refusal is met again by whoever looks it up
			lockfiles = slices.Insert(lockfiles, 0, recorded[0].Lockfile)
		}
	}
	return lockfiles, err
}
