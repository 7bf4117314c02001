package run

import (
	"context"
	"path"
	"slices"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/manifest"
)

// isIdleWrapper reports whether lock is the tool of a wrapper that a command does not name.
func isIdleWrapper(lock ecosystem.Lockfile, args []string) bool {
	_, wrapped := lock.Wrappers()
	return wrapped && !slices.ContainsFunc(ecosystem.Words(args...), func(word string) bool { return path.Base(word) == lock.Tool })
}

// fetchedByWrapper returns the purl that a wrapper would get by itself in a recording, or "".
func fetchedByWrapper(lock ecosystem.Lockfile) string {
	if wrappers, wrapped := lock.Wrappers(); wrapped {
		return wrappers.Fetches(lock)
	}
	return ""
}

// waitsForRecording reports whether a tool can be shown among the packages of a recording that is due, and so needs no question of its own.
func waitsForRecording(s *session.Session, tool ecosystem.Lockfile, lockfiles []ecosystem.Lockfile) bool {
	return fetchedByWrapper(tool) != "" && !slices.ContainsFunc(lockfiles, func(lock ecosystem.Lockfile) bool {
		if lock.Ecosystem != tool.Ecosystem || lock.Tool != "" {
			return false
		}
		_, _, err := s.Lookup(lock)
		return !s.Unapproved(err)
	})
}

// approveFetchedTools approves those of the passed tools that the user has just agreed to as packages of a recording.
func approveFetchedTools(ctx context.Context, s *session.Session, found admit.Approvals) error {
	var agreed []manifest.Package
	for _, lock := range found.Unrecorded {
		if _, verified, err := s.Lookup(lock); err == nil {
			packages, _ := verified.Packages() // without them, the user is asked
			agreed = append(agreed, packages...)
		}
	}
	var tools []ecosystem.Lockfile
	for _, lock := range found.Passed {
		purl := fetchedByWrapper(lock)
		if !isIdleWrapper(lock, s.Command) && slices.ContainsFunc(agreed, func(p manifest.Package) bool { return p.PURL == purl }) {
			lock.Need = ecosystem.Needed
			tools = append(tools, lock)
		}
	}
	_, err := admit.Project(ctx, s, tools, admit.Wish{Consent: true})
	return err
}
