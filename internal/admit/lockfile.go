package admit

import (
	"cmp"
	"context"
	"slices"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/manifest"
)

// A Lockfile asks for the packages that a lockfile pins.
type Lockfile struct {
	ecosystem.Lockfile
	// Checker may have admitted packages already, while a command wrote the lockfile. If it is nil, a new one is made.
	Checker *approve.Checker
	// Notes are shown with the change.
	Notes []string
	// Label is what a proposal calls the project. It counts if no file names that, so that its earlier approvals are found.
	Label string

	// read is set if it has been looked up.
	read *reading
}

func (l Lockfile) establish(ctx context.Context, a admission) (*Candidate, error) {
	if l.Standalone {
		a.session = a.session.In(l.Root, l.Dir)
	}
	request, err := l.pinned(ctx, a)
	if err != nil {
		return nil, err
	}
	candidate, err := a.review(ctx, l.Checker, request)
	if err != nil {
		return nil, err
	}
	if l.Tool == "" {
		candidate.scripted = scriptedIn(request)
	}
	candidate.lock = l.Lockfile
	return candidate, nil
}

// pinned returns the request, with the versions chosen that its files leave open. It gives l a checker if it has none.
func (l *Lockfile) pinned(ctx context.Context, a admission) (*ecosystem.Request, error) {
	read := cmp.Or(l.read, &reading{lock: l.Lockfile})
	request, err := read.take()
	if err != nil {
		return nil, err
	}
	if request.Unnamed && l.Label != "" {
		request.Name = l.Label
	}
	if l.Checker == nil {
		if l.Checker, err = a.checker(l.Lockfile, l.Dir); err != nil {
			return nil, err
		}
		read.shareHoldings(l.Checker)
	}
	l.Checker.Contacts().Consent = a.consent
	if request.Locking != nil {
		if request, err = lock(a.session, l.Checker, l.Lockfile, request); err != nil {
			return nil, err
		}
	}
	if request.Choice != nil {
		if err := choose(ctx, l.Checker, request); err != nil {
			return nil, err
		}
	}
	request.Notes = append(request.Notes, l.Notes...)
	return request, nil
}

// scriptedIn returns the purls whose install scripts this platform would run.
func scriptedIn(request *ecosystem.Request) (purls []string) {
	for _, pin := range request.Pins {
		if len(pin.Scripts) > 0 && !pin.Foreign {
			purls = append(purls, pin.PURL)
		}
	}
	return purls
}

// checker lets a signer's resolver choose only among the releases that the proposer's could.
func (a admission) checker(lock ecosystem.Lockfile, filesDir string) (*approve.Checker, error) {
	checker, err := NewChecker(a.session, lock, filesDir)
	if err != nil {
		return nil, err
	}
	checker.AsOf = a.proposed
	return checker, nil
}

// review puts the packages of an ecosystem through every check.
func (a admission) review(ctx context.Context, checker *approve.Checker, request *ecosystem.Request) (*Candidate, error) {
	if err := a.askAboutAddresses(checker, request); err != nil {
		return nil, err
	}
	return a.examine(ctx, checker, request)
}

// examine is review, once the user has agreed to whom it contacts.
func (a admission) examine(ctx context.Context, checker *approve.Checker, request *ecosystem.Request) (*Candidate, error) {
	locked := map[string]manifest.Package{}
	for _, pin := range request.Pins {
		locked[pin.PURL] = manifest.Package{Aliases: slices.Clone(pin.Aliases), SHA1: pin.SHA1}
	}
	hold, err := a.session.Store.Hold()
	if err != nil {
		return nil, err
	}
	defer hold.Close()
	others, err := a.checkCommits(ctx, checker, request)
	if err != nil {
		return nil, err
	}
	report, finish := a.session.UI.Progress("checking")
	defer finish()
	if err := checker.Check(ctx, request, others, report); err != nil {
		return nil, err
	}
	checked := len(request.Pins)
	if err := complete(a.session, checker, request); err != nil {
		return nil, err
	}
	if err := checker.Check(ctx, request, request.Pins[checked:], report); err != nil {
		return nil, err
	}
	found, change, err := checker.Conclude(request)
	if err != nil {
		return nil, err
	}
	approve.CompareFiles(ctx, checker, request, &change)
	return &Candidate{Change: change, manifest: found, checker: checker, locked: locked, unnamed: request.Unnamed}, nil
}
