package mirror

import (
	"errors"
	"reflect"
	"sync"
	"unique"

	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/oci"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

// A ledger remembers what has been read of the trust repository, so that a new shelf reads only the manifests that have changed.
// Lockfiles share most of their packages, and the ledger holds each once. It is for one restock at a time.
type ledger struct {
	records  map[string]*record             // by key
	packages map[string][]*manifest.Package // by purl
	// passed holds the packages that the policy and the revocations accepted while they were rules.
	passed map[*manifest.Package]bool
	rules  string
}

// A record is one manifest. It never changes.
type record struct {
	*trust.Stub
	// listed is the digest of its file, if the repository's list was read.
	listed   manifest.Digest
	packages []*manifest.Package
	plans    []unique.Handle[string]
	// image is the manifest itself, if it is an image's. Those share nothing.
	image *manifest.Verified
}

func newLedger() *ledger {
	return &ledger{records: map[string]*record{}, packages: map[string][]*manifest.Package{}}
}

// read returns the manifest under a key. If it is approved but has expired or is revoked, that is the refusal.
func (l *ledger) read(repo *trust.Repository, key string, listed manifest.Digest) (_ *record, refusal, err error) {
	known := l.records[key]
	if known != nil && listed != "" && listed == known.listed {
		// With other approvers, other links of the same file may count.
		if refusal = known.Stands(repo); !errors.Is(refusal, manifest.ErrTooFewApprovers) {
			return known, refusal, nil
		}
	}
	verified, stub, err := trust.Signed(repo, key)
	if err != nil {
		return nil, nil, err
	}
	r := &record{Stub: stub, listed: listed}
	if known != nil && known.Digest() == stub.Digest() {
		r.packages = known.packages
		r.plans = known.plans
		r.image = known.image
	} else if err := l.fill(r, verified); err != nil {
		return nil, nil, err
	}
	l.records[key] = r
	return r, r.Stands(repo), nil
}

func (l *ledger) fill(r *record, verified *manifest.Verified) error {
	packages, packagesErr := verified.Packages()
	plan, planErr := verified.Plan()
	if err := errors.Join(packagesErr, planErr); err != nil {
		return err
	}
	r.packages = make([]*manifest.Package, len(packages))
	for i := range packages {
		r.packages[i] = l.intern(&packages[i])
	}
	if r.Summary().Ecosystem == oci.Name {
		r.image = verified
		return nil
	}
	parts := [][]byte{plan}
	eco, _ := all.Named(r.Summary().Ecosystem) // a download has none
	if eco != nil && eco.Traits().Stocking.Divide != nil {
		if parts, planErr = eco.Traits().Stocking.Divide(plan); planErr != nil {
			return planErr
		}
	}
	r.plans = make([]unique.Handle[string], len(parts))
	for i, part := range parts {
		r.plans[i] = unique.Make(string(part))
	}
	return nil
}

// intern returns the one copy of a package. Two that differ in any fact stay apart, since the policy may tell them apart.
func (l *ledger) intern(p *manifest.Package) *manifest.Package {
	for _, known := range l.packages[p.PURL] {
		if reflect.DeepEqual(known, p) {
			return known
		}
	}
	own := *p // p would keep its whole manifest in memory
	l.packages[p.PURL] = append(l.packages[p.PURL], &own)
	return &own
}

// judge returns Repository.Check for one restock. A pass lasts as long as the rules do, because ages only grow.
func (l *ledger) judge(repo *trust.Repository) func(*manifest.Package) error {
	if rules := trust.Rules(repo); rules != l.rules {
		l.rules = rules
		l.passed = map[*manifest.Package]bool{}
	}
	verdicts := map[*manifest.Package]error{}
	return func(p *manifest.Package) error {
		if l.passed[p] {
			return nil
		}
		verdict, judged := verdicts[p]
		if !judged {
			verdict = repo.Check(*p)
			verdicts[p] = verdict
			_, rebuilt := p.Find(manifest.Rebuilt) // that also depends on the keys
			l.passed[p] = verdict == nil && !rebuilt
		}
		return verdict
	}
}

// proofBudget is how many releases the manifests in proofs may have together.
const proofBudget = 5000

// proofs reads a manifest again when the store must be shown one, which is at the first request for an artifact.
// It keeps the latest, because a client that installs a lockfile asks for many of the same manifest.
type proofs struct {
	mu       sync.Mutex
	recent   map[manifest.Digest]*manifest.Verified
	releases int
}

func (p *proofs) of(repo *trust.Repository, r *record) (*manifest.Verified, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if verified := p.recent[r.Digest()]; verified != nil {
		return verified, nil
	}
	verified, err := trust.Standing(repo, r.Summary().Key)
	if err != nil {
		return nil, err
	}
	if p.recent == nil || p.releases+verified.Summary().Count > proofBudget {
		p.recent = map[manifest.Digest]*manifest.Verified{}
		p.releases = 0
	}
	p.recent[verified.Digest()] = verified
	p.releases += max(verified.Summary().Count, 1)
	return verified, nil
}
