package trust

import (
	"crypto"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/theupdateframework/go-tuf/v2/metadata"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/manifest"
)

// ErrNotFound means that there is no such repository, manifest or evidence root.
var ErrNotFound = errors.New("not found")

// A Repository is one state of a trust repository, verified as of the time that it was opened.
// Its methods may be called concurrently. Those that publish return the new state.
type Repository struct {
	*folder
	now       time.Time
	timestamp manifest.Digest
	// approvers returns the keys and the threshold of the layout.
	approvers func() ([]crypto.PublicKey, int)
	layout    func() (*manifest.Layout, error)
	rules     *rules
	// state is loaded only when no receipt answers.
	state func() (*state, error)

	// expires is when the metadata runs out, or a manifest that has been handed out. Refresh looks again then.
	expires deadline
}

var timestampFile = metadataPath("timestamp.json")

// Open verifies the trust repository in dir, renewing it if it has expired and its keys are there.
func Open(dir string) (*Repository, error) { return OpenWith(dir, Options{}) }

// OpenWith is Open with options. A team's repository is first refreshed, if that is due.
func OpenWith(dir string, o Options) (*Repository, error) { return openAt(dir, o, time.Now()) }

func openAt(dir string, o Options, now time.Time) (*Repository, error) {
	if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("trust repository %s: %w", dir, ErrNotFound)
	}
	f, err := openFolder(dir, o)
	if err != nil {
		return nil, err
	}
	return f.open(now)
}

// open takes the short way if a receipt shows that these very files have been verified before.
func (f *folder) open(now time.Time) (*Repository, error) {
	if err := durable.Format(f.dir, formatVersion); err != nil {
		return nil, err
	}
	if err := f.freshen(now); err != nil {
		return nil, err
	}
	paid := redeem(f, authorityReceipt, now)
	if paid == nil || paid.readers[policyTarget] == nil || paid.readers[layoutTarget] == nil || paid.readers[revocationsTarget] == nil {
		return opened(verifyCurrent(f, now))
	}
	defer paid.save()
	policyText, err := paid.readers[policyTarget]()
	if err != nil {
		return nil, err
	}
	revoked := revocationsWith(f, paid.Files[paid.Targets[revocationsTarget]], paid.readers[revocationsTarget])
	r := &Repository{
		folder: f, now: now, expires: deadline{at: paid.Expires}, timestamp: paid.Files[timestampFile],
		rules: newRules(policyText, revoked),
		state: sync.OnceValues(func() (*state, error) { return verifyCurrent(f, now) }),
	}
	if err := redeemLayout(r, paid); err != nil {
		return nil, err
	}
	return r, nil
}

// redeemLayout verifies the layout, unless the receipt says what that has found.
func redeemLayout(r *Repository, paid *receipt) error {
	read := sync.OnceValues(paid.readers[layoutTarget])
	policyKeys := asPublicKeys(paid.PolicyKeys)
	r.layout = sync.OnceValues(func() (*manifest.Layout, error) {
		raw, err := read()
		if err != nil {
			return nil, err
		}
		return manifest.VerifyLayout(raw, policyKeys, r.now)
	})
	if note := paid.Layout; r.Hurried && note != nil && r.now.Before(note.Expires) {
		r.approvers = func() ([]crypto.PublicKey, int) { return asPublicKeys(note.Approvers), note.Threshold }
		return nil
	}
	layout, err := r.layout()
	if err != nil {
		return err
	}
	r.approvers = layout.Approvers
	var block struct{ Signed struct{ Expires time.Time } }
	raw, _ := read() // it has just been verified
	if r.Hurried && json.Unmarshal(raw, &block) == nil {
		keys, threshold := layout.Approvers()
		paid.Layout = &layoutNote{Threshold: threshold, Expires: block.Signed.Expires}
		for _, key := range keys {
			paid.Layout.Approvers = append(paid.Layout.Approvers, key.(ed25519.PublicKey)) // VerifyLayout took no other kind
		}
		paid.unsaved = true
	}
	return nil
}

// authorityTargets are those that every use needs, each with the section that lists it.
var authorityTargets = map[string]string{
	layoutTarget: metadata.TARGETS, policyTarget: metadata.TARGETS, revocationsTarget: revocationsSection,
}

// verifyCurrent runs all of TUF's checks. It repairs what can be repaired: a stale copy, an interrupted rotation, an expiry.
func verifyCurrent(f *folder, now time.Time) (*state, error) {
	s, advanced, err := load(f, now, false)
	if err != nil && f.team != nil {
		// A copy that has expired, or that a crash left half refreshed, is put right by the team's current state.
		if s, updateErr := f.update(now); !errors.Is(updateErr, ErrUnreachable) {
			return s, updateErr
		}
		return nil, err
	}
	if err != nil && f.rotating() {
		return commitChange(f, now, noChange)
	}
	if errors.Is(err, &metadata.ErrExpiredMetadata{}) {
		if s, err = commitChange(f, now, noChange); err != nil {
			return nil, fmt.Errorf("the trust repository has expired and cannot be renewed: %w", err)
		}
		return s, nil
	}
	if err != nil || !advanced {
		return s, err
	}
	// Loading again under the lock keeps a slow reader from recording an older state.
	lock, err := durable.Lock(f.dir, durable.Exclusive)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	return loadAndRecord(f, now)
}

// opened wraps a state that has just been loaded, and leaves a receipt for it.
func opened(s *state, err error) (*Repository, error) {
	if err != nil {
		return nil, err
	}
	expiries := []time.Time{s.trusted.Root.Signed.Expires, s.trusted.Timestamp.Signed.Expires, s.trusted.Snapshot.Signed.Expires}
	for _, section := range s.trusted.Targets {
		expiries = append(expiries, section.Signed.Expires)
	}
	paid := newReceipt(s.folder, authorityReceipt, expiries...)
	paid.Files = maps.Clone(s.read)
	paid.NextRoot = rootFile(s.trusted.Root.Signed.Version + 1)
	for target, section := range authorityTargets {
		paid.Targets[target] = targetPath(target, s.trusted.Targets[section].Signed.Targets[target])
	}
	paid.PolicyKeys = [][]byte{s.layoutKey.(ed25519.PublicKey)} // VerifyLayout took no other kind
	paid.save()
	return &Repository{
		folder: s.folder, now: s.now, expires: deadline{at: paid.Expires}, timestamp: paid.Files[timestampFile],
		approvers: s.layout.Approvers, layout: func() (*manifest.Layout, error) { return s.layout, nil }, rules: s.rules,
		state: func() (*state, error) { return s, nil },
	}, nil
}

// Version differs between any two states of a repository.
func (r *Repository) Version() string { return string(r.timestamp) }

// Refresh returns the repository's current state. That is r if nothing changed, no refresh
// is due, and neither the metadata nor a manifest that r handed out has expired.
func (r *Repository) Refresh() (*Repository, error) { return refreshAt(r, time.Now()) }

func refreshAt(r *Repository, now time.Time) (*Repository, error) {
	timestamp, err := os.ReadFile(filepath.Join(r.dir, timestampFile))
	changed := err != nil || manifest.Sum(timestamp) != r.timestamp
	due, _ := r.due(now)
	if changed || (due && r.reachable() == nil) || r.expires.passed(now) {
		return r.open(now)
	}
	return r, nil
}

// A deadline is a time that can only move closer. Its methods may be called concurrently.
type deadline struct {
	mu sync.Mutex
	at time.Time
}

func (d *deadline) passed(now time.Time) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return !now.Before(d.at)
}

// advance moves the deadline to when, if that is earlier.
func (d *deadline) advance(when time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if when.Before(d.at) {
		d.at = when
	}
}

// publish commits a change, and returns the state that it leads to.
func (f *folder) publish(change func(*draft) error) (*Repository, error) {
	return opened(commitChange(f, time.Now(), change))
}
