package run

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/job"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/manifest"
)

// A change is a package manager's command that edits the project's dependencies. It is recorded in the place of being run.
type change struct {
	eco   ecosystem.Ecosystem
	typed []string
	// added are the packages that it names.
	added []string
}

// mayChange reports whether a profile leaves a command free to install packages in the project anyway.
func mayChange(s *session.Session, profile policy.Profile, o Options) bool {
	writesProject := slices.ContainsFunc(profile.Filesystem, func(grant policy.PathGrant) bool {
		return grant.Write && grant.Path == "${project}"
	})
	// A recording has neither an image nor gVisor, and is traced.
	suitsRecording := o.Image == "" && o.Manifest == "" && profile.Runtime == "" && !o.Untraced
	return writesProject && suitsRecording && !profile.LimitsPrograms() && !s.Project.HoldsHome(s.Project.Root)
}

// changeOf returns nil for any other command.
func changeOf(s *session.Session, typed []string) *change {
	for _, eco := range all.Ecosystems {
		edit, added := eco.Traits().Editing.Of(typed)
		if edit > ecosystem.Syncs || (edit == ecosystem.Syncs && lacksLocking(s, eco)) {
			return &change{eco: eco, typed: typed, added: added}
		}
	}
	return nil
}

// lacksLocking reports whether the project declares something that its nearest lockfile does not have.
func lacksLocking(s *session.Session, eco ecosystem.Ecosystem) bool {
	lockfiles, _ := s.Lockfiles() // the run reports what is wrong with them
	for _, lock := range slices.Backward(lockfiles) {
		if lock.Ecosystem != eco || !lock.IsLockfile() || lock.Aside {
			continue
		}
		request, err := lock.Request()
		return lock.Declared || (err == nil && len(request.Unlocked) > 0)
	}
	return false
}

// isEdit reports whether a command is a package manager's that may edit dependencies.
func isEdit(typed []string) bool {
	return slices.ContainsFunc(all.Ecosystems, func(eco ecosystem.Ecosystem) bool {
		edit, _ := eco.Traits().Editing.Of(typed)
		return edit != ecosystem.NoEdit
	})
}

// stranger returns a package that the change adds and that no approval has, or "".
// Without one, the real tool may well get by with what the gate serves.
func (c *change) stranger(s *session.Session, approvals []session.Approval) string {
	var known []manifest.Package
	for _, a := range approvals {
		if a.Ecosystem == c.eco {
			packages, _ := a.Manifest.Packages() // without them, every package is a stranger
			known = append(known, packages...)
		}
	}
	own, _ := c.eco.LocalNames(s.Project.Root) // the tool reports a project that cannot be read
	for _, word := range c.added {
		if word == "" || strings.ContainsAny(word[:1], "./") || strings.Contains(word, ":") {
			continue
		}
		name, version := splitWanted(word)
		name = policy.Canonical(c.eco.Name(), name)
		fits := func(p manifest.Package) bool {
			// Go's packages lie below their module's name.
			return strings.HasPrefix(name+"/", p.Name+"/") && strings.HasPrefix(strings.TrimPrefix(p.Version, "v")+".", version)
		}
		if !slices.Contains(own, name) && !slices.ContainsFunc(known, fits) {
			return word
		}
	}
	return ""
}

// splitWanted returns a package's name, and how its version must start. That is empty for a range or a tag.
func splitWanted(word string) (name, versionStart string) {
	at := strings.IndexAny(word[1:], "@=<>~![ ") + 1
	if at == 0 {
		return word, ""
	}
	if version := strings.TrimLeft(word[at:], "@=v"); ecosystem.IsPlainVersion(version) {
		return word[:at], version + "."
	}
	return word[:at], ""
}

// changeAsTyped deals with a run whose own command is a change. It returns nil for any other, and for one that is left to the real tool.
func changeAsTyped(ctx context.Context, s *session.Session, o Options, profile policy.Profile) (*job.Outcome, error) {
	if !mayChange(s, profile, o) {
		return nil, nil
	}
	c := changeOf(s, o.Args)
	if c == nil {
		return nil, nil
	}
	asked := request{Dir: s.Project.Dir, Command: c.typed, Profile: profile.Name}
	if o.Approve || s.UI.Interactive() {
		return asked.record(ctx, s, o.Approve, os.Stdout)
	}
	if stranger := c.stranger(s, approvedNow(s)); stranger != "" {
		return nil, asked.leave(s, stranger)
	}
	return nil, nil
}

// approvedNow returns those of the project's lockfiles that need no question.
func approvedNow(s *session.Session) []session.Approval {
	lockfiles, _ := s.Lockfiles() // one that cannot be read has no approval
	return approvedAmong(s, lockfiles)
}

func approvedAmong(s *session.Session, lockfiles []ecosystem.Lockfile) (approvals []session.Approval) {
	for _, lock := range lockfiles {
		if _, verified, err := s.Lookup(lock); err == nil {
			approvals = append(approvals, session.Approval{Lockfile: lock, Manifest: verified})
		}
	}
	return approvals
}
