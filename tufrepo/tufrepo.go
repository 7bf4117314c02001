// Package tufrepo reads a trust repository: a TUF repository that carries the
// signed policy, the in-toto layout, revocations, and manifests with their approvals.
//
// [OpenDefault] opens the one that the provgate command uses, which creates it and publishes to it. That is the folder
// "trust" in $PROVGATE_HOME or in provgate's data folder, or "team" beside it while a team is followed.
//
// Metadata that is expired, rolled back or signed by the wrong key is refused, and
// so is a repository in which one key has two duties. An error that matches
// [manifest.ErrRefused] is a refusal; any other means "could not check". Both block.
package tufrepo

import (
	"maps"
	"slices"

	"github.com/provgate/provgate/internal/statedir"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

// ErrNotFound means that there is no such repository or manifest.
var ErrNotFound = trust.ErrNotFound

// A Repository is one state, verified as of the time that it was opened. To see what has been published,
// revoked or has expired since, open it again. Its methods may be called concurrently.
type Repository struct{ state *trust.Repository }

// Open verifies the trust repository in dir. A team's is first refreshed, if that is due.
func Open(dir string) (*Repository, error) { return wrap(trust.Open(dir)) }

// OpenDefault opens the repository that the provgate command would use for this user.
func OpenDefault() (*Repository, error) {
	dirs, err := statedir.Find()
	if err != nil {
		return nil, err
	}
	return Open(dirs.TrustInUse())
}

// Follow makes dir a copy of a team's repository, which lies in a folder, at an http or
// https URL, or at s3://BUCKET/PREFIX. root is the digest that provgate trust status prints.
func Follow(dir, location string, root manifest.Digest) (*Repository, error) {
	return wrap(trust.Follow(dir, location, root, trust.Options{}))
}

func wrap(state *trust.Repository, err error) (*Repository, error) {
	if err != nil {
		return nil, err
	}
	return &Repository{state}, nil
}

// Keys returns the key of every published manifest, sorted. materialize.Lockfiles gives a lockfile's.
func (r *Repository) Keys() ([]string, error) {
	listed, err := r.state.Keys()
	return slices.Sorted(maps.Keys(listed)), err
}

// Manifest returns the manifest with the given key, if it is approved and the
// current policy and revocations accept every package in it.
func (r *Repository) Manifest(key string) (*manifest.Verified, error) { return r.state.Manifest(key) }

// Policy returns the text of the signed sandbox.hcl.
func (r *Repository) Policy() []byte { return r.state.Policy() }
