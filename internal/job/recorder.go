package job

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/gate"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/text"
)

// A Recorder is the gate's catalog while a command is recorded. The approval checks stand in for a manifest.
type Recorder struct {
	gate.Catalog // what was approved before
	// Checker makes the checks on first use, since most commands use one ecosystem.
	Checker func() (*approve.Checker, error)

	mu        sync.Mutex
	checker   *approve.Checker
	offers    map[string]*ecosystem.Offer // without their documents
	addresses map[string]ecosystem.Ask
	fetched   map[string]bool
}

// NewRecorder returns one that calls open at most once.
func NewRecorder(open func() (*approve.Checker, error)) *Recorder {
	r := &Recorder{offers: map[string]*ecosystem.Offer{}, addresses: map[string]ecosystem.Ask{}, fetched: map[string]bool{}}
	r.Checker = sync.OnceValues(func() (checker *approve.Checker, err error) {
		checker, err = open()
		r.mu.Lock()
		defer r.mu.Unlock()
		if err == nil {
			r.checker = checker
		}
		return checker, err
	})
	return r
}

// Used reports whether the command has asked for anything of the ecosystem.
func (r *Recorder) Used() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.checker != nil
}

// FetchedAny reports whether an artifact has been let through.
func (r *Recorder) FetchedAny() bool { return r.Used() && len(r.checker.Admitted()) > 0 }

// At implements gate.Catalog.
func (r *Recorder) At(address string) (ecosystem.Ask, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if ask, offered := r.addresses[address]; offered {
		return ask, true
	}
	// yarn 1 moves the addresses that it is given to a host of its own, and writes those in its lockfile.
	if r.checker != nil {
		ask := r.checker.Ecosystem.Route("", "/"+strings.TrimPrefix(address, ecosystem.Origin(address)+"/"))
		if ask.Kind == ecosystem.Artifact && ask.File == "" && r.offers[ask.Name] != nil {
			return ask, true
		}
	}
	return r.Catalog.At(address)
}

// Index implements gate.Catalog.
func (r *Recorder) Index(ctx context.Context, ask ecosystem.Ask) (ecosystem.Document, error) {
	checker, err := r.Checker()
	if err != nil {
		return ecosystem.Document{}, err
	}
	offer, err := checker.Offer(ctx, ask)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.offers[ask.Name] == nil {
		r.offers[ask.Name] = &ecosystem.Offer{}
	}
	if err != nil {
		return ecosystem.Document{}, err
	}
	for address, offered := range offer.Addresses {
		offered.Base = ask.Base
		r.addresses[gate.Plain(address)] = offered
	}
	if offer.Latest != "" || len(offer.Withheld) > 0 {
		r.offers[ask.Name] = &ecosystem.Offer{Latest: offer.Latest, Withheld: offer.Withheld}
	}
	return offer.Document, nil
}

// Artifact implements gate.Catalog.
func (r *Recorder) Artifact(ctx context.Context, ask ecosystem.Ask) (string, io.ReadSeekCloser, error) {
	if purl, blob, err := r.Catalog.Artifact(ctx, ask); ask.Address != "" || !problem.Refused(err) {
		return purl, blob, err
	}
	checker, err := r.Checker()
	if err != nil {
		return "", nil, err
	}
	pin, blob, err := checker.Admit(ctx, ask)
	r.mu.Lock()
	defer r.mu.Unlock()
	if errors.Is(err, approve.ErrUnlisted) && checker.Ecosystem.Traits().Recorded {
		return "", nil, gate.ErrAbsent
	}
	if err != nil {
		return "", nil, err
	}
	if !pin.Metadata {
		r.fetched[ask.Name] = true
	}
	return pin.PURL, blob, nil
}

// explain returns why the version that was asked for, or else the newest, was not on offer.
func (r *Recorder) explain(ask ecosystem.Ask) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	offer := r.offers[ask.Name]
	if offer == nil {
		return nil
	}
	if reason := offer.Withheld[ask.Version]; reason != nil {
		return reason
	}
	return offer.Withheld[offer.Latest]
}

// Consulted returns the names that the command looked up and did not fetch.
func (r *Recorder) Consulted() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.offers)), func(name string) bool { return r.fetched[name] })
}

// HeldBack says where the command got an older version than it would have outside.
func (r *Recorder) HeldBack() (notes []string) {
	const most = 3
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(r.fetched)) {
		if offer := r.offers[name]; offer != nil && offer.Withheld[offer.Latest] != nil {
			notes = append(notes, "held back "+strings.TrimPrefix(offer.Withheld[offer.Latest].Error(), "refused "))
		}
	}
	if len(notes) > most {
		notes = append(notes[:most], fmt.Sprintf("held back the newest version of %d more", len(notes)-most))
	}
	return notes
}

// Unlocked says what the command fetched and the lockfile does not have.
func (r *Recorder) Unlocked(lock ecosystem.Lockfile) []string {
	request, unusable := lock.Request()
	if unusable != nil || lock.Ecosystem.Traits().Recorded || lock.Declared {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	left := maps.Clone(r.fetched)
	for _, pin := range request.Pins {
		delete(left, pin.Name)
	}
	if len(left) == 0 {
		return nil
	}
	return []string{
		"fetched but not locked, and so not approved: " + text.Few(slices.Sorted(maps.Keys(left)), 3) +
			"; to approve a tool, add --manifest NAME",
	}
}

// Recording returns a gate that hands out whatever passes a checker, and nothing else.
func Recording(checker *approve.Checker) Gate {
	recorder := NewRecorder(func() (*approve.Checker, error) { return checker, nil })
	return Gate{Serves: OwnPackages, Recorded: map[ecosystem.Ecosystem]*Recorder{checker.Ecosystem: recorder}}
}
