package approve

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/fetch"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/internal/upstream"
)

// An inspector finds out the facts about pins from their sources, and holds them against the policy and the history.
type inspector struct {
	*basis
	owners *owners
	// objections holds, as keys, the refusals that a suspect was spared.
	objections sync.Map
	contacts   Contacts
}

// checkAll gathers every refusal, so that one attempt shows them all. Being unable to check ends it at once.
func (i *inspector) checkAll(ctx context.Context, pins []*ecosystem.Pin, progress Progress) error {
	groups, err := i.owners.assignSources(pins)
	if err != nil {
		return err
	}
	for _, pin := range pins {
		pin.Files = sync.OnceValues(func() (*treestore.Unit, error) {
			unit, scripts, err := i.fetcher.Unpack(ctx, pin.Package)
			pin.Scripts = scripts
			if err == nil {
				i.opened.Store(pin, true)
				i.readAbout(pin, unit)
			}
			return unit, err
		})
	}
	if i.OnlyReuses {
		return i.reuseAll(ctx, pins)
	}
	passed := make(chan []*ecosystem.Pin, len(groups))
	endWait := i.useTheWait(passed)
	defer endWait()
	var mu sync.Mutex
	var refusals problem.List
	done := 0
	workers, workCtx := errgroup.WithContext(ctx)
	workers.SetLimit(upstream.Parallel)
	for _, group := range i.newFirst(groups) {
		workers.Go(func() error {
			problems := i.checkGroup(workCtx, group)
			for _, err := range problems {
				if !problem.Refused(err) {
					return err
				}
			}
			if len(problems) == 0 {
				passed <- group
			}
			mu.Lock()
			defer mu.Unlock()
			refusals = append(refusals, problems...)
			done += len(group)
			progress(done, len(pins))
			return nil
		})
	}
	if err := workers.Wait(); err != nil {
		return err
	}
	slices.SortFunc(refusals, func(a, b error) int {
		return cmp.Or(strings.Compare(a.Error(), b.Error()), slices.Compare(problem.Hints(a), problem.Hints(b)))
	})
	// A refusal of a whole source reads the same for each of its packages.
	return slices.CompactFunc(refusals, func(a, b error) bool { return a.Error() == b.Error() }).Err()
}

// newFirst puts the groups that a source must be asked about before those that only need the processor.
func (i *inspector) newFirst(groups [][]*ecosystem.Pin) (ordered [][]*ecosystem.Pin) {
	var known [][]*ecosystem.Pin
	for _, group := range groups {
		if slices.ContainsFunc(group, func(pin *ecosystem.Pin) bool { return i.history.Packages[pin.PURL].PURL == "" }) {
			ordered = append(ordered, group)
		} else {
			known = append(known, group)
		}
	}
	return append(ordered, known...)
}

// useTheWait opens the pins that have passed, while sources are being asked about the others. It takes one goroutine, so
// that their answers are not kept waiting. end is called when the wait is over.
func (i *inspector) useTheWait(passed chan []*ecosystem.Pin) (end func()) {
	var over atomic.Bool
	open := func() {
		for group := range passed {
			for _, pin := range group {
				if pin.PlanAhead != nil || !over.Load() {
					i.openAhead(pin)
				}
			}
		}
	}
	var opening sync.WaitGroup
	opening.Go(open)
	return func() {
		over.Store(true)
		close(passed)
		open() // the plan would do the rest on one processor
		opening.Wait()
	}
}

// openAhead is for a run, whose store keeps the units for its tree. It leaves alone a package that would have to be fetched.
func (i *inspector) openAhead(pin *ecosystem.Pin) {
	if !i.Store.Units.Keep || !pin.Checked || pin.Foreign {
		return
	}
	unit, err := i.fetcher.Unpacked(pin.Package)
	switch {
	case err != nil:
	case pin.PlanAhead != nil:
		pin.PlanAhead()
	default:
		_, _ = i.Ecosystem.Inspect(pin.Package, unit) // only so that the unit has read its description
	}
}

func (i *inspector) checkGroup(ctx context.Context, group []*ecosystem.Pin) (problems []error) {
	if err := ctx.Err(); err != nil {
		return []error{err}
	}
	group, problems = i.screen(ctx, group)
	unknown := slices.DeleteFunc(slices.Clone(group), func(pin *ecosystem.Pin) bool { return i.recall(ctx, pin) })
	if len(unknown) > 0 && unknown[0].Registry {
		earlier := i.earlierVersions(unknown[0])
		for _, pin := range unknown {
			pin.Earlier = earlier
		}
		if err := ecosystem.IgnoreMissing(i.registry.Resolve(ctx, unknown)); err != nil {
			err = fetch.About(unknown[0].Package, i.owners.explainDenial(unknown[0], err))
			for _, pin := range unknown {
				pin.Refusal = err
			}
			return []error{err}
		}
	}
	for _, pin := range group {
		missing := func(p *ecosystem.Pin) bool { return p.Listed == nil && slices.Contains(unknown, p) }
		isListedSibling := func(p *ecosystem.Pin) bool { return p.Version == pin.Version && !missing(p) }
		if missing(pin) && (pin.Expendable || (pin.Dispensable && slices.ContainsFunc(group, isListedSibling))) {
			pin.Dropped = true
			continue
		}
		var err error
		if slices.Contains(unknown, pin) {
			err = i.establish(ctx, pin)
		}
		if err == nil {
			pin.Checked = true
			err = i.judge(pin.Package)
		}
		pin.Refusal = err
		if err != nil {
			problems = append(problems, err)
		}
	}
	return problems
}

// recall takes the facts of an earlier approval of the same bytes from the same source, and adds the rebuilds since.
func (i *inspector) recall(ctx context.Context, pin *ecosystem.Pin) bool {
	past, known := i.history.Packages[pin.PURL]
	// Some lockfiles give a file's digest and not its name.
	for _, other := range i.history.versions(i.Ecosystem.Name(), pin.Name) {
		if !known && pin.File == "" && other.File != "" && other.Digest == pin.Digest && other.Version == pin.Version {
			past = other
			known = true
		}
	}
	known = known && !i.Suspect // an approval does not keep all that the source has listed
	if stored, ok := i.admitted.Load(pin.PURL); ok {
		admitted := stored.(*ecosystem.Pin)
		past.Package = admitted.Package
		pin.Listed = admitted.Listed
		pin.About = admitted.About
		pin.Gap = admitted.Gap
		known = true
	}
	if !known || past.Source != pin.Source || strings.HasPrefix(pin.URL, "file:") ||
		cmp.Or(pin.Digest, past.Digest) != past.Digest || cmp.Or(pin.SHA1, past.SHA1) != past.SHA1 ||
		cmp.Or(pin.Checksum, past.Checksum) != past.Checksum {
		return false
	}
	if i.checkedOutOtherwise(past.Package) {
		return false
	}
	var err error
	if past.Evidence, err = i.Rebuilds(ctx, past.Package); err != nil || i.Repo.Check(past.Package) != nil {
		return false // the source may have the evidence that the policy now wants
	}
	for _, alias := range pin.Aliases {
		if alias != past.URL && !slices.Contains(past.Aliases, alias) {
			return false
		}
	}
	past.Bundles = pin.Bundles // the lockfile's word, not the source's
	pin.Package = past.Package
	return true
}

// establish finds out the facts about a pin that was never approved.
func (i *inspector) establish(ctx context.Context, pin *ecosystem.Pin) (err error) {
	// Bytes in the store may have come from anywhere, so they stand in for a download only where the source vouches for their digest.
	vouched := false
	if pin.Registry {
		if vouched, err = i.adoptListing(pin); err != nil {
			return err
		}
	}
	var modified time.Time
	if fetch.FromGit(pin.Package) {
		if err := i.fetcher.CheckOut(ctx, &pin.Package, i.submodules(pin.Package)); err != nil {
			return err
		}
	} else if !vouched || i.needsDate(pin) {
		if pin.Digest, modified, err = i.fetcher.DownloadDated(ctx, pin.Package); err != nil {
			return explainAbsence(pin, err)
		}
	}
	if err := i.examine(ctx, pin); err != nil {
		return err
	}
	if isUndated(pin) {
		i.date(pin, modified)
	}
	if err := i.sameBytesAsBefore(pin); err != nil {
		return err
	}
	if i.Remade != nil {
		return nil // no tree is made of it, and it needs no evidence
	}
	if !pin.Foreign {
		if _, err = pin.Files(); err != nil {
			return explainAbsence(pin, err)
		}
	}
	pin.Checked = true
	return i.spare(i.weighEvidence(ctx, pin))
}

// explainAbsence names the host at which a source says that a file lies, if the source itself has no copy.
func explainAbsence(pin *ecosystem.Pin, err error) error {
	if !errors.Is(err, upstream.ErrNotFound) || pin.Listed == nil || pin.Listed.Elsewhere == "" || pin.URL == pin.Listed.Elsewhere {
		return err
	}
	host := ecosystem.Origin(pin.Listed.Elsewhere)
	return problem.Refuse("files at %s: %s lists them on that other host, and has no copy", host, pin.Source).
		Hint("%s is one; it would be fetched by its digest, without the source's login", pin).Allow("files:" + host)
}

func (i *inspector) examine(ctx context.Context, pin *ecosystem.Pin) error {
	if pin.Listed == nil || pin.Listed.Examine == nil {
		return nil
	}
	blob, err := i.fetcher.Examine(ctx, pin.Package)
	if err != nil {
		return err
	}
	defer blob.Close()
	return pin.Listed.Examine(blob)
}

// ErrUnlisted matches the refusal of an artifact that its source does not have.
var ErrUnlisted = errors.New("does not have that version")

// adoptListing compares the lockfile with the source's word, and reports whether that has a strong digest for it.
func (i *inspector) adoptListing(pin *ecosystem.Pin) (vouched bool, err error) {
	refuse := func(format string, args ...any) error {
		refusal := problem.Refuse("%s: %w", pin, problem.Fail(format, args...))
		if len(pin.Aliases) > 0 && hostOf(pin.Aliases[0]) != hostOf(pin.Source) {
			return refusal.Hint("the lockfile points at %s, which was not asked", pin.Aliases[0]).
				Hint("if that registry owns the name: %s", problem.Command("allow", i.owners.sourceGrant(pin.Name, "URL")))
		}
		return refusal.Hint("find out who changed the lockfile, or why the registry changed")
	}
	listed := pin.Listed
	switch {
	case listed == nil:
		return false, refuse("its source, %s, %w", pin.Source, ErrUnlisted)
	case pin.Digest != "" && pin.Digest.Algorithm() == listed.Digest.Algorithm() && pin.Digest != listed.Digest:
		return false, refuse("the lockfile pins %s, but its source, %s, lists %s", pin.Digest.Short(), pin.Source, listed.Digest.Short())
	case pin.SHA1 != "" && listed.SHA1 != "" && pin.SHA1 != listed.SHA1:
		return false, refuse("the lockfile pins sha1:%.12s, but its source, %s, lists sha1:%.12s", pin.SHA1, pin.Source, listed.SHA1)
	}
	// A SHA-1 pin is checked against the bytes: the source's word for it would make the lockfile worthless.
	vouched = listed.Digest != "" && (pin.Digest == listed.Digest || (pin.Digest == "" && pin.SHA1 == ""))
	if pin.Digest = cmp.Or(pin.Digest, listed.Digest); pin.Digest == "" {
		pin.SHA1 = cmp.Or(pin.SHA1, listed.SHA1)
	}
	pin.URL = listed.URL
	if i.Policy.Approval.AllowsFilesAt(listed.Elsewhere) && (pin.Digest != "" || pin.SHA1 != "") {
		pin.URL = listed.Elsewhere
		listed.Aliases = append(listed.Aliases, listed.URL)
	}
	pin.Published = listed.Published
	pin.Scripts = listed.Scripts
	pin.Listing = listed.Listing
	pin.Aliases = slices.DeleteFunc(slices.Concat(pin.Aliases, listed.Aliases), func(alias string) bool {
		return alias == pin.URL || alias == ""
	})
	return vouched, nil
}

// sameBytesAsBefore catches a source that changed a release together with its metadata.
func (i *inspector) sameBytesAsBefore(pin *ecosystem.Pin) error {
	past, known := i.history.Packages[pin.PURL]
	changed := known && pin.Registry && past.Source == pin.Source && past.Digest != pin.Digest &&
		past.Digest.Algorithm() == pin.Digest.Algorithm()
	if !changed || problem.Refused(i.Repo.Revoked(past.Package)) {
		return nil
	}
	return problem.Refuse("%s: it was approved as %s, and is now %s", pin, past.Digest.Short(), pin.Digest.Short()).
		Hint("a release never changes; if this one was replaced on purpose: %s", problem.Command("revoke", string(past.Digest)))
}
