package run

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/compose"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/prepare"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/manifest"
)

// This file decides whether the project has a tool already. If it has, the command runs as it was typed.

// ownProgram returns the name under which the runner would look among the project's programs first, or "".
func (t *tool) ownProgram() string {
	if first := t.Packages[0]; t.PrefersProject && t.Program == "" && first.Version == "" {
		return first.Name
	}
	return ""
}

// isNear reports whether a lockfile has packages that the runner would see.
func (t *tool) isNear(lock ecosystem.Lockfile) bool {
	return lock.Ecosystem == t.lock.Ecosystem && lock.IsLockfile() && !lock.Aside
}

// mayComeFrom guesses from the text of a lockfile whose packages are not at hand.
func (t *tool) mayComeFrom(lock ecosystem.Lockfile) bool {
	if !t.isNear(lock) {
		return false
	}
	if program := t.ownProgram(); program != "" && lock.Ecosystem.Traits().Standalone.MayHave(lock, program) {
		return true
	}
	for _, content := range lock.Files() {
		if strings.Contains(strings.ToLower(string(content)), t.Packages[0].Name) {
			return true
		}
	}
	return false
}

// beside returns the tool's request, if it can join the question about the lockfiles: that is where they surely lack it.
func (t *tool) beside(wish admit.Wish, lockfiles []ecosystem.Lockfile) []ecosystem.Lockfile {
	if t.isRecorded() || !t.mayAsk(wish) {
		return nil
	}
	if _, err := t.pinned(); !t.session.Unapproved(err) || slices.ContainsFunc(lockfiles, t.mayComeFrom) || t.isOnHost(nil) {
		return nil
	}
	return []ecosystem.Lockfile{t.lock}
}

// inProject reports whether the runner can do with what the project has.
func (t *tool) inProject(found admit.Approvals, trees compose.Trees, wish admit.Wish) bool {
	if t.isMounted(trees) || t.isOnHost(trees) {
		return true
	}
	// A stranger's package must not take the place of a program that the project declares, only because that is not approved yet.
	if t.ownProgram() != "" && slices.ContainsFunc(found.Passed, t.mayComeFrom) {
		return true
	}
	if !t.isApprovedIn(found.Approved) {
		return false
	}
	isOpen := func(p ecosystem.Specifier) bool { return p.Version != "" && !p.Exact }
	if !t.isRecorded() && !slices.ContainsFunc(t.Packages, isOpen) {
		return true
	}
	// The project's releases may not be what is meant, so they serve only where there is no other way.
	_, err := t.pinned()
	return t.session.Unapproved(err) && !t.mayAsk(wish)
}

func (t *tool) isMounted(trees compose.Trees) bool {
	return t.ownProgram() != "" && slices.ContainsFunc(trees, func(tree *compose.Tree) bool {
		if !t.isNear(tree.Lock) {
			return false
		}
		// A workspace has programs of its own.
		below, _ := filepath.Rel(tree.Lock.Dir, t.session.Project.Dir) // both are absolute
		return t.hasProgram(tree.Dir(), below)
	})
}

// isOnHost looks where no tree is mounted.
func (t *tool) isOnHost(trees compose.Trees) bool {
	if t.ownProgram() == "" {
		return false
	}
	p := t.session.Project
	covered := slices.ContainsFunc(trees, func(tree *compose.Tree) bool { return t.isNear(tree.Lock) })
	if !covered && !p.HoldsHome(p.Root) && t.hasProgram(p.Root, p.Relative(p.Dir)) {
		return true
	}
	place := ecosystem.Lockfile{Root: p.Root, Dir: p.Dir, Limit: t.lock.Limit}
	return t.lock.Ecosystem.Traits().Standalone.Finds(place, t.ownProgram())
}

// hasProgram looks in a folder below top, and in each up to top.
func (t *tool) hasProgram(top, below string) bool {
	for ; ; below = filepath.Dir(below) {
		if _, err := os.Lstat(filepath.Join(top, below, t.lock.Ecosystem.Traits().Standalone.Bin, t.ownProgram())); err == nil {
			return true
		}
		if below == "." {
			return false
		}
	}
}

// isApprovedIn reports whether the real runner is there, and would get each of the tool's packages from the gate.
func (t *tool) isApprovedIn(approvals []session.Approval) bool {
	var packages []manifest.Package
	hasRunner := ecosystem.Program(t.typed[0]) != ""
	for _, a := range approvals {
		if a.Ecosystem == t.lock.Ecosystem {
			listed, _ := a.Manifest.Packages() // without them, the tool gets its own
			packages = append(packages, listed...)
			hasRunner = hasRunner || a.Tool != ""
		}
	}
	isMissing := func(wanted ecosystem.Specifier) bool {
		return !slices.ContainsFunc(packages, func(p manifest.Package) bool {
			inside := t.isRecorded() && strings.HasPrefix(wanted.Name, p.Name+"/")
			return (p.Name == wanted.Name || inside) && (!wanted.Exact || p.Version == wanted.Version)
		})
	}
	return hasRunner && !slices.ContainsFunc(t.Packages, isMissing)
}

// inApprovedProject is inProject outside a run. It goes by what is approved already, and asks nothing.
func (t *tool) inApprovedProject(ctx context.Context, wish admit.Wish) (bool, error) {
	s := t.session
	lockfiles, _ := s.Lockfiles() // a project that cannot be read has no tool
	var found admit.Approvals
	for _, lock := range lockfiles {
		if lock.Ecosystem != t.lock.Ecosystem {
			continue
		}
		if _, verified, err := s.Lookup(lock); err == nil {
			found.Approved = append(found.Approved, session.Approval{Lockfile: lock, Manifest: verified})
		} else {
			found.Passed = append(found.Passed, lock)
		}
	}
	if t.ownProgram() == "" {
		return t.inProject(found, nil, wish), nil
	}
	profile, err := s.Policy.Profile(policy.DefaultProfile, s.Project.Root)
	if err != nil {
		return false, err
	}
	trees, err := prepare.Trees(ctx, s, found.Approved, prepare.Options{Profile: profile})
	if err != nil {
		return false, err
	}
	defer trees.Close()
	return t.inProject(found, trees, wish), nil
}
