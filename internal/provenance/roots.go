// Package provenance verifies Sigstore bundles, SLSA provenance and registry signatures.
//
// [New] returns a [Verifier], which has a method for each place that evidence comes from: a file, an image or a
// registry. It works offline, against roots that its caller supplies, so that the trust repository decides which roots
// count. What takes sigstore-go or cosign, it asks of package sigstore.
package provenance

import (
	"bytes"
	"context"
	"errors"
	"sync"

	"github.com/sigstore/sigstore-go/pkg/tuf"
	"github.com/theupdateframework/go-tuf/v2/metadata/fetcher"

	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/sigstore"
)

// The documents that evidence is checked against.
const (
	TrustedRoot  = "trusted_root.json"
	RegistryKeys = "npm-keys.json"
)

// A Loader returns one of those documents. With fresh, it first looks for a newer one if it can.
type Loader func(ctx context.Context, name string, fresh bool) ([]byte, error)

// A Verifier checks evidence. Its methods may be called concurrently.
type Verifier struct {
	sigstore document[[]byte]
	registry document[[]registryKey]
}

// New returns a verifier that loads each document when evidence first needs it.
func New(load Loader) *Verifier {
	return &Verifier{
		sigstore: document[[]byte]{name: TrustedRoot, load: load, parse: wellFormedRoot},
		registry: document[[]registryKey]{name: RegistryKeys, load: load, parse: parseRegistryKeys},
	}
}

func wellFormedRoot(raw []byte) ([]byte, error) {
	// The outcome is kept for later callers, so it must not depend on whether this one gives up.
	_, err := ask(context.Background(), sigstore.Question{Task: sigstore.ReadRoot, Root: raw})
	return raw, err
}

type document[T any] struct {
	name  string
	load  Loader
	parse func([]byte) (T, error)

	mu        sync.Mutex
	raw       []byte
	parsed    T
	err       error
	refreshed bool
}

// atHand reports whether a usable document has been loaded.
func (d *document[T]) atHand() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.raw != nil && d.err == nil
}

func (d *document[T]) get(ctx context.Context, fresh bool) (T, []byte, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if loaded := d.raw != nil || d.err != nil; loaded && (!fresh || d.refreshed) {
		return d.parsed, d.raw, d.err
	}
	d.refreshed = fresh
	raw, err := d.load(ctx, d.name, fresh)
	if err != nil && d.raw != nil {
		return d.parsed, d.raw, d.err // the verdict under the one we have stands
	}
	d.raw = raw
	d.err = err
	if err == nil {
		if d.parsed, err = d.parse(raw); err != nil {
			d.err = problem.Fail("cannot use %s: %w", d.name, err)
		}
	}
	return d.parsed, d.raw, d.err
}

// check runs verify, and once more under a newer document if it fails: keys and logs are rotated.
func (d *document[T]) check(ctx context.Context, verify func(T) error) error {
	parsed, raw, err := d.get(ctx, false)
	if err != nil {
		return err
	}
	verdict := verify(parsed)
	if verdict == nil {
		return nil
	}
	if newer, newerRaw, err := d.get(ctx, true); err == nil && !bytes.Equal(raw, newerRaw) {
		return verify(newer)
	}
	return verdict
}

// A Mirror is a Sigstore TUF repository. The zero URL and Root are the public one's.
type Mirror struct {
	URL   string
	Root  []byte
	Fetch fetcher.Fetcher
}

// Target downloads and verifies one file. It writes nothing to disk.
func (m Mirror) Target(name string) ([]byte, error) {
	options := tuf.DefaultOptions().WithDisableLocalCache().WithFetcher(m.Fetch)
	if m.URL != "" {
		options.WithRepositoryBaseURL(m.URL)
	}
	if m.Root != nil {
		options.WithRoot(m.Root)
	}
	client, err := tuf.New(options)
	if err != nil {
		// Flattened, so that none of TUF's verdicts reads as a verdict on the package.
		return nil, errors.New(err.Error())
	}
	return client.GetTarget(name)
}
