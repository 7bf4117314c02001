// Package fetch brings one artifact into the store and unpacks it.
//
// Ask [Sources] for the [Fetcher] of a kind of artifact, and call [Fetcher.Open] for the bytes or [Fetcher.Unpack] for
// the files. Both download only what the store lacks. Approval and materialization share this package, so both hold
// bytes to the same checks.
package fetch

import (
	"context"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/provgate/provgate/internal/archive"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

// unpackRules changes when an ecosystem's unpacking does, so that old units are not reused.
const unpackRules = "3"

// A Fetcher fetches the artifacts of one lockfile.
type Fetcher struct {
	Ecosystem ecosystem.Ecosystem
	Store     *treestore.Store
	Client    *upstream.Client
	Limits    policy.Limits
	Dir       string // of the lockfile, for file: addresses
}

// Open returns an artifact that m pins, fetching it if the store lacks it.
func (f *Fetcher) Open(ctx context.Context, m *manifest.Verified, pkg manifest.Package) (*os.File, error) {
	return f.open(ctx, pkg, func(d manifest.Digest) (*os.File, error) { return f.Store.Blob(m, d) })
}

// Examine is Open for an artifact that is being checked.
func (f *Fetcher) Examine(ctx context.Context, pkg manifest.Package) (*os.File, error) {
	return f.open(ctx, pkg, f.Store.Examine)
}

func (f *Fetcher) open(ctx context.Context, pkg manifest.Package, open func(manifest.Digest) (*os.File, error)) (*os.File, error) {
	blob, err := open(pkg.Digest)
	if !errors.Is(err, fs.ErrNotExist) {
		return blob, err
	}
	if _, err := f.Download(ctx, pkg); err != nil {
		return nil, err
	}
	return open(pkg.Digest)
}

// Download stores an artifact and returns its digest. If pkg has none yet, it
// is that of whatever the address gives and the SHA-1 allows.
func (f *Fetcher) Download(ctx context.Context, pkg manifest.Package) (manifest.Digest, error) {
	digest, _, err := f.DownloadDated(ctx, pkg)
	return digest, err
}

// DownloadDated is Download, and also returns the Last-Modified of the response that was hashed, if it had one.
func (f *Fetcher) DownloadDated(ctx context.Context, pkg manifest.Package) (manifest.Digest, time.Time, error) {
	var reply upstream.Reply
	digest, err := f.store(pkg, func(store func(io.Reader) error) error {
		if name, local := strings.CutPrefix(pkg.URL, "file:"); local {
			return f.readFile(name, store)
		}
		if FromGit(pkg) {
			_, err := f.Client.Commit(ctx, pkg.URL, approvedSubmodules(pkg), f.archiveLimits(), store)
			return err
		}
		request := upstream.Request{URL: pkg.URL, Limit: f.Limits.Artifact, ByAddress: pkg.Source == "", Source: pkg.Source, Reply: &reply}
		return f.Client.Get(ctx, request, store)
	})
	return digest, reply.Modified.UTC(), err
}

// store keeps what get passes on, if that is what pkg pins.
func (f *Fetcher) store(pkg manifest.Package, get func(store func(io.Reader) error) error) (digest manifest.Digest, err error) {
	store := func(r io.Reader) (err error) {
		weak := sha1.New()
		if pkg.SHA1 != "" {
			r = io.TeeReader(r, weak)
		}
		digest, err = f.Store.Put(r, pkg.Digest)
		if got := hex.EncodeToString(weak.Sum(nil)); err == nil && pkg.SHA1 != "" && got != pkg.SHA1 {
			return &treestore.MismatchError{Want: manifest.Digest("sha1:" + pkg.SHA1), Got: manifest.Digest("sha1:" + got)}
		}
		return err
	}
	err = get(store)
	var mismatch *treestore.MismatchError
	if errors.As(err, &mismatch) {
		return "", problem.Refuse("%s: %v", pkg, mismatch).
			Hint("nothing was mounted; find out why the copy at %s differs before pinning it again", pkg.URL)
	}
	return digest, About(pkg, err)
}

func (f *Fetcher) readFile(name string, consume func(io.Reader) error) error {
	file, size, err := ecosystem.OpenProjectFile(f.Dir, name)
	if err != nil {
		return err
	}
	defer file.Close()
	if size > f.Limits.Artifact {
		return problem.Refuse("the file: it is over the limit of %d bytes", f.Limits.Artifact)
	}
	return consume(file)
}

// Unpack fetches a pinned artifact if need be, and returns its files and its install scripts.
func (f *Fetcher) Unpack(ctx context.Context, pkg manifest.Package) (*treestore.Unit, []string, error) {
	unit, err := f.UnpackWith(ctx, pkg, f.rules(), func(packed *io.SectionReader, add archive.AddFile) error {
		return f.Ecosystem.Unpack(pkg, packed, archive.NewBudget(f.Limits, packed.Size()), add)
	})
	if err != nil {
		return nil, nil, err
	}
	scripts, err := f.Ecosystem.Inspect(pkg, unit)
	return unit, scripts, About(pkg, err)
}

// Unpacked returns the files of an artifact if the store has them. It fetches and inspects nothing.
func (f *Fetcher) Unpacked(pkg manifest.Package) (*treestore.Unit, error) {
	return f.Store.Units.Find(pkg.Digest, f.rules())
}

func (f *Fetcher) rules() string { return f.Ecosystem.Name() + unpackRules }

// UnpackWith is Unpack under the caller's own rules.
func (f *Fetcher) UnpackWith(
	ctx context.Context, pkg manifest.Package, rules string, unpacker treestore.Unpacker,
) (*treestore.Unit, error) {
	unpack := func() (*treestore.Unit, error) {
		return f.Store.Unpack(pkg.Digest, rules, func(packed *io.SectionReader, add archive.AddFile) error {
			unpackers.enter(packed.Size())
			defer unpackers.leave()
			return unpacker(packed, add)
		})
	}
	unit, err := unpack()
	if errors.Is(err, fs.ErrNotExist) {
		downloaders <- struct{}{}
		_, err = f.Download(ctx, pkg)
		<-downloaders
		if err != nil {
			return nil, err
		}
		unit, err = unpack()
	}
	return unit, About(pkg, err)
}

// About names the package that an error concerns.
func About(pkg manifest.Package, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", pkg, err)
}
