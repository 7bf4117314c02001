package approve

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

// ErrUncovered matches the error for a lockfile that needs something which no approval holds. Approving it is the remedy.
var ErrUncovered = errors.New("no approval holds")

func uncovered(names []string) error {
	return fmt.Errorf("%w %s", ErrUncovered, text.Few(ecosystem.Union(names), 5))
}

// TryCover returns the error with which a checker that only reuses would turn a request's pins down. Unlike Check, it writes
// nothing into them, so an approval can still establish their facts for itself.
func TryCover(ctx context.Context, c *Checker, request *ecosystem.Request) error {
	trial := *request
	trial.Pins = nil
	for _, pin := range request.Pins {
		trial.Pins = append(trial.Pins, new(*pin))
	}
	if err := c.owners.checkSources(&trial); err != nil {
		return err
	}
	c.Holdings.setProject(request.Name)
	return c.inspector.reuse(ctx, trial.Pins)
}

// reuseAll takes the place of checkAll in a checker that only reuses.
func (i *inspector) reuseAll(ctx context.Context, pins []*ecosystem.Pin) error {
	if err := i.reuse(ctx, pins); err != nil {
		return err
	}
	if i.Offline {
		return nil // the plan may need none of what the store lacks
	}
	return unpackAll(ctx, pins)
}

// reuse gives each pin the facts that were approved for it, and asks no source about any.
func (i *inspector) reuse(ctx context.Context, pins []*ecosystem.Pin) error {
	var lacking []string
	var refusals problem.List
	defer i.Holdings.save()
	for _, pin := range pins {
		approved, found, err := i.Holdings.Find(pin.Package)
		if err != nil {
			return err
		}
		isStrange := func(alias string) bool { return !isAliasOf(approved, alias) }
		if !found || i.checkedOutOtherwise(approved) || slices.ContainsFunc(pin.Aliases, isStrange) {
			lacking = append(lacking, pin.String())
			continue
		}
		approved.Aliases = slices.DeleteFunc(ecosystem.Union(approved.Aliases, pin.Aliases), func(a string) bool { return a == approved.URL })
		// That is the lockfile's word, but a bundled package can only be refused.
		approved.Bundles = ecosystem.Union(approved.Bundles, pin.Bundles)
		pin.Package = approved
		if err := i.Repo.Check(approved); err != nil {
			refusals = append(refusals, err)
		} else if _, err := i.consult(ctx, approved); problem.Refused(err) { // its feed is only a copy that happens to be here
			refusals = append(refusals, err)
		}
	}
	if len(refusals) > 0 {
		return refusals.Err()
	}
	if len(lacking) > 0 {
		return uncovered(lacking)
	}
	return nil
}

// isAliasOf reports whether an address is an approved one of a package, or the same on another host.
// The gate answers there with that package's bytes, so it must not be another package's.
func isAliasOf(approved manifest.Package, alias string) bool {
	pathOf := func(address string) string {
		address, _, _ = strings.Cut(address, "#")
		return strings.TrimPrefix(address, ecosystem.Origin(address))
	}
	if alias == approved.URL || slices.Contains(approved.Aliases, alias) {
		return true
	}
	paths := []string{pathOf(approved.URL), strings.TrimPrefix(approved.URL, approved.Source)}
	return approved.Source != "" && slices.Contains(paths, pathOf(alias))
}

func checkVouched(request *ecosystem.Request) error {
	if request.Unvouched == nil {
		return nil
	}
	what, err := request.Unvouched()
	if err != nil || what == "" {
		return err
	}
	return uncovered([]string{what})
}

// offerReused is the offer of a checker that only reuses. No source hears of a name unless that is approved from it.
func (i *inspector) offerReused(ctx context.Context, source string, ask ecosystem.Ask) (*ecosystem.Offer, error) {
	_, holder, err := i.Holdings.findAfresh(ask.Name, func(held holding) bool { return held.Package.Source == source })
	if err != nil {
		return nil, err
	}
	if holder == nil {
		return nil, upstream.ErrNotFound
	}
	return i.registry.Offer(ctx, source, ask, func(p manifest.Package) error { return i.judgeReused(source, p) })
}

// unpackAll fetches side by side what a plan would else fetch in turn, and finds the install scripts that this platform would run.
func unpackAll(ctx context.Context, pins []*ecosystem.Pin) error {
	workers, workCtx := errgroup.WithContext(ctx)
	workers.SetLimit(upstream.Parallel)
	for _, pin := range pins {
		workers.Go(func() error {
			if err := workCtx.Err(); err != nil || pin.Foreign {
				return err
			}
			_, err := pin.Files()
			return err
		})
	}
	return workers.Wait()
}

// judgeReused lets a resolver choose only among approved files.
func (i *inspector) judgeReused(source string, p manifest.Package) error {
	approved, found, err := i.Holdings.Find(manifest.Package{PURL: p.PURL, Name: p.Name, Source: source})
	if err != nil {
		return err
	}
	if !found {
		return problem.Refuse("%s: it is not approved", p)
	}
	return i.Repo.Check(approved)
}

// KeepCover takes the manifest that a checker which only reuses has concluded, and makes it that of its lockfile on this machine.
func KeepCover(c *Checker, m manifest.Manifest) (err error) {
	holders, gaps, err := c.Holdings.Cover(m.Packages, m.Plan)
	if err != nil {
		return err
	}
	var lacking []string
	for _, gap := range gaps {
		lacking = append(lacking, gap.String())
	}
	if len(lacking) > 0 {
		return uncovered(lacking)
	}
	for _, used := range c.Holdings.used {
		// The facts may have come from one holder, and the name from another.
		if key := used.Summary().Key; holders[key].Digest == "" {
			holders[key] = trust.Held{Digest: used.Digest(), Kind: used.kind}
		}
	}
	m.Created, m.Expires = c.Holdings.lifetime(c.now, c.Policy.Approval.ValidFor)
	return trust.KeepCover(c.Repo, &m, holders)
}
