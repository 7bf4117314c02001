package mirror

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/gate"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/upstream"
)

const (
	// offerBudget is how many bytes of the sources' indexes a shift keeps.
	offerBudget = 64 << 20
	// offerTimeout ends the wait for a source's index. offerPatience ends it for a client that can go on with the approved versions.
	offerTimeout  = 2 * time.Minute
	offerPatience = 10 * time.Second
)

var errTakesToken = problem.Refuse("to ask a private registry for a client without a token")

// offers are the sources' answers during one shift, so that many clients cause one request.
type offers struct {
	flights singleflight.Group
	mu      sync.Mutex
	kept    map[string]*ecosystem.Offer
	size    int
}

func (o *offers) find(key string) *ecosystem.Offer {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.kept[key]
}

func (o *offers) keep(key string, offer *ecosystem.Offer) {
	size := len(offer.Body)
	for _, omitted := range offer.Omitted {
		size += len(omitted.Listing)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.kept == nil || o.size+size > offerBudget {
		o.kept = map[string]*ecosystem.Offer{}
		o.size = 0
	}
	o.kept[key] = offer
	o.size += size
}

// Index lists the approved versions, and those of the name's source that the policy would accept.
func (v *visit) Index(ctx context.Context, ask ecosystem.Ask) (ecosystem.Document, error) {
	approved, unapproved := v.Catalog.Index(ctx, ask)
	isApproved := unapproved == nil
	if v.desk.template.Offline || (isApproved && ask.Version != "") {
		return approved, unapproved
	}
	if isApproved {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, offerPatience)
		defer cancel()
	}
	widened, err := v.widen(ctx, ask, approved, unapproved)
	switch {
	case err == nil:
		return widened, nil
	case isApproved:
		return approved, nil // whatever is wrong with the source, these can be had
	case errors.Is(err, upstream.ErrNotFound):
		return widened, v.absence(ask, err)
	}
	return widened, v.failure(err)
}

func (v *visit) widen(ctx context.Context, ask ecosystem.Ask, approved ecosystem.Document, unapproved error) (ecosystem.Document, error) {
	if err := v.begin(ask.Name); err != nil {
		return approved, err
	}
	eco := v.exchange.section.Ecosystem
	waits := !v.admits(ecosystem.PURL(eco.Name(), ask.Name, ""))
	// A client that would have to wait for another version must still get an approved one, if any fits.
	lastResort := waits && unapproved == nil
	if waits && v.shelf.queue == nil && !lastResort {
		return approved, v.withoutQueue(unapproved)
	}
	if lastResort && eco.Traits().Mirror.Explain == nil {
		return approved, nil
	}
	offer, err := v.offer(ctx, ask, lastResort)
	if err != nil {
		return approved, err
	}
	if v.exchange.private && slices.Contains(eco.Traits().Mirror.Relocating, ask.Tool) {
		ask.Relocate = true // the tool does that only for the public registry
	}
	widened := approved
	if !lastResort {
		if widened, err = eco.Traits().Stocking.Widen(ask, approved, offer.Document); err != nil {
			return approved, err
		}
	}
	widened.Omitted = slices.DeleteFunc(slices.Clone(offer.Omitted), func(o ecosystem.Omission) bool {
		return v.exchange.section.serves[o.PURL]
	})
	if len(bytes.TrimSpace(widened.Body)) == 0 {
		return widened, offer.Withheld[offer.Latest]
	}
	return widened, nil
}

// offer asks the source, unless it has answered during this shift.
func (v *visit) offer(ctx context.Context, ask ecosystem.Ask, lastResort bool) (*ecosystem.Offer, error) {
	// Nothing else of the client's request may shape an answer that others share.
	ask = ecosystem.Ask{Kind: ask.Kind, Name: ask.Name, Version: ask.Version, File: ask.File}
	key := fmt.Sprintf("%s %q %q %q %t", v.checker.Ecosystem.Name(), ask.Name, ask.Version, ask.File, lastResort)
	known := &v.shift.offers
	if offer := known.find(key); offer != nil {
		return offer, nil
	}
	if err := v.exchange.holder.asks.take(); err != nil {
		return nil, err
	}
	return awaited[*ecosystem.Offer](ctx, known.flights.DoChan(key, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), offerTimeout)
		defer cancel()
		offer, err := approve.OfferAtMirror(ctx, v.checker, ask, lastResort)
		if err == nil {
			v.noteFileHosts(offer)
			offer.Addresses = nil // a mirror knows an artifact by its path
			known.keep(key, offer)
		}
		return offer, err
	}))
}

// absence says why a name that somebody owns is not looked for elsewhere.
func (v *visit) absence(ask ecosystem.Ask, notFound error) error {
	if !v.source.Specific {
		return upstream.ErrNotFound // its text could name a source that the client has no business to know
	}
	refusal := problem.Refuse("%s: %s owns that name and does not have it, and no other registry was asked", ask.Name, v.source.URL).
		Hint("a package of that name at another registry is what dependency confusion looks like")
	// A tool that asks for a name's single documents tries names out, and gives up at any answer but "not found".
	if ask.File != "" {
		return absent{errors.New(ecosystem.Telling(refusal)), notFound}
	}
	return refusal
}

// An absent is "not found" in words of its own.
type absent struct {
	error
	cause error
}

func (a absent) Unwrap() error { return a.cause }

// failure tells "could not check" from a refusal.
func (v *visit) failure(err error) error {
	if problem.Refused(err) || errors.Is(err, gate.ErrUnavailable) || errors.As(err, new(*tooOften)) {
		return err
	}
	v.exchange.refusal = err
	return unchecked{err}
}
