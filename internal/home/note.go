package home

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/manifest"
)

const (
	// noteDir is what is locked, since the file in it is replaced whole.
	noteDir  = "note"
	noteFile = noteDir + "/note.json"
	// verdictLasts bounds a remembered verdict, because an upgrade of provgate can change the rules.
	verdictLasts = time.Hour
)

// ErrUnchecked means that a manifest that the home has used could not be checked. The home is left as it was.
var ErrUnchecked = errors.New("cannot check the packages that the private home may hold")

// Trust is what a home asks of the trust repository. Calls may overlap.
type Trust interface {
	// Manifest returns the accepted manifest with that key, or nil if none is published.
	Manifest(key string) (*manifest.Verified, error)
	// Check returns the reason why the policy or a revocation refuses a package.
	Check(manifest.Package) error
}

// A note says which home is the owner's, and what may have been copied into it.
type note struct {
	Project string `json:"project"`
	Folder  string `json:"folder"`
	Used    []used `json:"used"`
	// Verdict spares a warm run from verifying every manifest that the project has ever had.
	Verdict verdict `json:"verdict"`

	lost    bool // there is a home, and no telling what it has used
	unsaved bool
	// dispensable says that this is the first note of a home of caches. If a crash takes or tears it, no run gets that home.
	dispensable bool
}

// A used manifest is one whose packages a run could read.
type used struct {
	Key    string          `json:"key"`
	Digest manifest.Digest `json:"digest"`
	Name   string          `json:"name"`
}

// A verdict remembers that one version of the trust repository accepted all that a home has used.
type verdict struct {
	TrustVersion string    `json:"trustVersion"`
	Until        time.Time `json:"until"`
}

func lockNote(owner string) (*os.File, error) {
	return durable.LockDir(filepath.Join(owner, noteDir), durable.Exclusive)
}

func newNote(r Request, folder string) *note {
	return &note{Project: r.Project, Folder: folder, unsaved: true}
}

func readNote(r Request) *note {
	raw, err := os.ReadFile(filepath.Join(r.Dir, noteFile))
	var n note
	if err == nil && json.Unmarshal(raw, &n) == nil && filepath.IsLocal(n.Folder) {
		return &n
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return &note{lost: true}
	}
	// Earlier releases kept no note, and had the home in the owner's folder itself. An upgrade must not take data away.
	if r.HoldsData {
		return newNote(r, ".")
	}
	if filetree.Exists(filepath.Join(r.Dir, Folder)) {
		return &note{lost: true}
	}
	first := newNote(r, rand.Text())
	first.dispensable = true
	return first
}

func (n *note) save(owner string) error {
	raw, err := json.Marshal(n)
	if err != nil {
		return err
	}
	path := filepath.Join(owner, noteFile)
	if n.dispensable {
		durable.Remember(path, raw)
		return nil
	}
	return durable.WriteFile(path, raw, 0o600)
}

func (n *note) lacks(m *manifest.Verified) bool {
	return !slices.ContainsFunc(n.Used, func(u used) bool { return u.Digest == m.Digest() })
}

// add notes manifests, and saves the note if it has changed.
func (n *note) add(owner, lookups string, manifests []*manifest.Verified) error {
	for _, m := range manifests {
		if !n.lacks(m) {
			continue
		}
		list, err := listPackages(lookups, m)
		if err != nil {
			return err
		}
		durable.Remember(n.packagesFile(owner, m.Digest()), list)
		n.Used = append(n.Used, used{Key: m.Summary().Key, Digest: m.Digest(), Name: m.Summary().Name})
		n.Verdict = verdict{}
		n.unsaved = true
	}
	if !n.unsaved {
		return nil
	}
	return n.save(owner)
}

// objection returns why the run must not have the noted home, or "" if it may.
func (n *note) objection(r Request, now time.Time) (string, error) {
	switch {
	case n.lost:
		return "there is no record of which packages the old ones may hold", nil
	case n.Project != r.Project:
		return "the old ones belong to another project that was at this path", nil
	case n.usedOnly(r.Manifests), n.Verdict.holds(r.TrustVersion, now):
		return "", nil
	}
	trust, err := r.Trust()
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrUnchecked, err)
	}
	until := now.Add(verdictLasts)
	for u, found := range lookUp(trust, n.Used) {
		current := found.current
		err := found.err
		if err != nil && !errors.Is(err, manifest.ErrRefused) {
			return "", fmt.Errorf("%w: %w", ErrUnchecked, err)
		}
		if !n.stillAccepted(r, trust, u, current, err) {
			return fmt.Sprintf("the old ones may hold packages from an approval of %s that is no longer accepted", u.Name), nil
		}
		if current != nil && current.Summary().Expires.Before(until) {
			until = current.Summary().Expires
		}
	}
	n.Verdict = verdict{TrustVersion: r.TrustVersion, Until: until}
	// Noting another manifest would void it at once.
	if !slices.ContainsFunc(r.Manifests, n.lacks) {
		_ = n.save(r.Dir) // without it, the next run checks again
	}
	return "", nil
}

// lookUpAtOnce bounds how many decoded manifests are in memory, and how many are waited for in vain after an objection.
const lookUpAtOnce = 8

// An answer is what stands under a used manifest's key today.
type answer struct {
	current *manifest.Verified
	err     error
}

// lookUp yields the manifests in order. It asks for a few side by side, since each approval adds one.
func lookUp(trust Trust, manifests []used) iter.Seq2[used, answer] {
	return func(yield func(used, answer) bool) {
		for batch := range slices.Chunk(manifests, lookUpAtOnce) {
			answers := make([]answer, len(batch))
			var lookups sync.WaitGroup
			for i, u := range batch {
				lookups.Go(func() { answers[i].current, answers[i].err = trust.Manifest(u.Key) })
			}
			lookups.Wait()
			for i, u := range batch {
				if !yield(u, answers[i]) {
					return
				}
			}
		}
	}
}

// usedOnly reports whether the home has used no manifests but these.
func (n *note) usedOnly(manifests []*manifest.Verified) bool {
	for _, u := range n.Used {
		if !slices.ContainsFunc(manifests, func(m *manifest.Verified) bool { return m.Digest() == u.Digest }) {
			return false
		}
	}
	return true
}

func (v verdict) holds(trustVersion string, now time.Time) bool {
	return trustVersion != "" && trustVersion == v.TrustVersion && now.Before(v.Until)
}

// stillAccepted judges a used manifest by what stands under its key today: current, a refusal, or neither.
func (n *note) stillAccepted(r Request, trust Trust, u used, current *manifest.Verified, refusal error) bool {
	switch {
	case current != nil && current.Digest() == u.Digest:
		return true
	case r.HoldsData && (refusal == nil || errors.Is(refusal, manifest.ErrExpired)):
		// Every release that was upgraded from lapses in time. Only what is known against it may cost the user's data.
		return n.allPackages(r.Dir, u, func(p manifest.Package) bool { return trust.Check(p) == nil })
	case current != nil:
		// It was renewed, or a recording has grown.
		return n.allPackages(r.Dir, u, func(p manifest.Package) bool { return current.Pins(p.Digest) })
	}
	return false
}
