package run

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/gate"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/text"
)

// A recorder is the gate's catalog while a command is recorded. The approval checks stand in for a manifest.
type recorder struct {
	gate.Catalog // what was approved before
	checker      *approve.Checker

	mu        sync.Mutex
	offers    map[string]*ecosystem.Offer // without their documents
	addresses map[string]ecosystem.Ask
	fetched   map[string]bool
}

func newRecorder(checker *approve.Checker) *recorder {
	return &recorder{checker: checker, offers: map[string]*ecosystem.Offer{}, addresses: map[string]ecosystem.Ask{}, fetched: map[string]bool{}}
}

func (r *recorder) At(address string) (ecosystem.Ask, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if ask, offered := r.addresses[address]; offered {
		return ask, true
	}
	return r.Catalog.At(address)
}

func (r *recorder) Index(ctx context.Context, name string) (ecosystem.Document, error) {
	offer, err := r.checker.Offer(ctx, name)
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		r.offers[name] = &ecosystem.Offer{}
		return ecosystem.Document{}, err
	}
	for address, version := range offer.Addresses {
		r.addresses[address] = ecosystem.Ask{Name: name, Version: version}
	}
	r.offers[name] = &ecosystem.Offer{Latest: offer.Latest, Withheld: offer.Withheld}
	return offer.Document, nil
}

func (r *recorder) Artifact(ctx context.Context, ask ecosystem.Ask) (string, *os.File, error) {
	r.mu.Lock()
	r.fetched[ask.Name] = true
	r.mu.Unlock()
	if purl, blob, err := r.Catalog.Artifact(ctx, ask); ask.Address != "" || !problem.Refused(err) {
		return purl, blob, err
	}
	pin, blob, err := r.checker.Admit(ctx, ask.Name, ask.Version)
	if err != nil {
		return "", nil, err
	}
	return pin.PURL, blob, nil
}

// explain returns why the version that was asked for, or else the newest, was not on offer.
func (r *recorder) explain(ask ecosystem.Ask) error {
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

// consulted lists the names that were looked up and not fetched.
func (r *recorder) consulted() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.offers)), func(name string) bool { return r.fetched[name] })
}

// heldBack says where the command got an older version than it would have outside.
func (r *recorder) heldBack() (notes []string) {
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

// unlocked says what the command fetched and the lockfile does not have.
func (r *recorder) unlocked(request *ecosystem.Request) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	left := maps.Clone(r.fetched)
	for _, pin := range request.Pins {
		delete(left, pin.Name)
	}
	if len(left) == 0 {
		return nil
	}
	return []string{"fetched but not locked, and so not approved: " + text.Few(slices.Sorted(maps.Keys(left)), 3) + "; to approve a tool, add --manifest NAME"}
}
