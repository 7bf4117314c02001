package mirror

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/gate"
	"github.com/provgate/provgate/internal/oci"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

// restock puts the shelf of a state in place. It verifies only the manifests that the ledger lacks.
func (m *server) restock(repo *trust.Repository) error {
	next, err := m.emptyShelf(repo)
	if err != nil {
		return err
	}
	keys, listed, err := m.selection(next)
	if err != nil {
		return err
	}
	filling := filler{shelf: next, blobs: m.blobs, judge: m.ledger.judge(repo), placed: map[*manifest.Package]bool{}}
	for _, key := range keys {
		r, refusal, err := m.ledger.read(repo, key, listed[key])
		if problem.Refused(err) || errors.Is(err, trust.ErrNotFound) {
			continue // nobody vouches for it
		}
		if err != nil {
			return err
		}
		if err := filling.add(r, refusal); err != nil {
			return err
		}
	}
	for _, s := range next.sections {
		s.catalog = gate.NewChecked(s.Ecosystem, s.packages, s.plans, func(ctx context.Context, p manifest.Package) (io.ReadSeekCloser, error) {
			return m.blobs.open(ctx, s.fetcher, func() (*manifest.Verified, error) { return m.proofs.of(repo, s.holders[p.Digest]) }, p)
		})
	}
	// The shelf itself is replaced when anything is revoked or expires.
	accepted := func(*manifest.Verified, manifest.Package) error { return nil }
	if next.gallery.Images, err = gate.NewImages(next.gallery.approvals, next.gallery.withdrawn, accepted); err != nil {
		return err
	}
	next.basis = basisOf(m.ledger.rules, listed)
	m.shelf.Store(next)
	return nil
}

// emptyShelf keeps the last shelf's connections for as long as the policy is the same.
func (m *server) emptyShelf(repo *trust.Repository) (next *shelf, err error) {
	next = &shelf{repo: repo, sections: map[string]*section{}, revoked: map[string]error{}}
	if last := m.shelf.Load(); last != nil && last.broken == nil && bytes.Equal(last.repo.Policy(), repo.Policy()) {
		next.policy = last.policy
		next.queue = last.queue
		maps.Copy(next.sections, last.sections)
	} else if err := m.furnish(next); err != nil {
		return nil, err
	}
	for name, s := range next.sections {
		next.sections[name] = s.emptied()
	}
	next.gallery = gallery{fetcher: m.session.Sources.Images(), withdrawn: map[string]error{}, private: map[string]func() bool{}}
	next.gallery.fetcher.Limits = next.policy.Limits
	return next, nil
}

// furnish gives a shelf all that follows from its policy.
func (m *server) furnish(next *shelf) (err error) {
	if next.policy, err = policy.Parse("sandbox.hcl", next.repo.Policy()); err != nil {
		return err
	}
	for _, eco := range all.Ecosystems {
		if next.sections[eco.Name()], err = m.newSection(eco, next.policy); err != nil {
			return err
		}
	}
	next.queue, err = m.openQueue(next.policy)
	return err
}

// selection returns the keys of the manifests to serve, and the repository's list if choosing them takes that.
func (m *server) selection(next *shelf) (keys []string, listed map[string]manifest.Digest, err error) {
	// Neither images nor the releases that clients have asked for belong to a project.
	withImages := len(m.Manifests) == 0 && len(next.policy.Images) > 0
	withReleases := m.Admit || next.queue != nil
	keys = slices.Clone(m.keys)
	if !m.All && !withImages && !withReleases {
		return keys, nil, nil
	}
	listed, err = next.repo.Keys()
	for _, key := range slices.Sorted(maps.Keys(listed)) {
		wanted := m.All || (withImages && oci.IsKey(key)) || (withReleases && approve.IsReleaseKey(key))
		if wanted && !slices.Contains(m.keys, key) {
			keys = append(keys, key)
		}
	}
	return keys, listed, err
}

func basisOf(rules string, listed map[string]manifest.Digest) string {
	var lines []string
	for key, digest := range listed {
		if !approve.IsReleaseKey(key) {
			lines = append(lines, string(digest))
		}
	}
	slices.Sort(lines)
	return fmt.Sprintf("%s %x", rules, sha256.Sum256(fmt.Append(nil, lines)))
}

// A filler puts manifests on a shelf.
type filler struct {
	*shelf
	blobs *blobs
	judge func(*manifest.Package) error
	// placed holds the packages that have been met, and is true of those that are served.
	placed map[*manifest.Package]bool
}

// add shelves a manifest. One that is refused is remembered only to say why.
func (f filler) add(r *record, refusal error) error {
	entry := shelved{Summary: r.Summary(), Packages: r.packages, Refusal: refusal}
	isImage := r.image != nil && len(r.packages) > 0
	section := f.sections[entry.Ecosystem]
	if !isImage && section == nil {
		return nil // an install script's download
	}
	var refusals problem.List
	for _, p := range r.packages {
		if err := f.judge(p); err != nil {
			refusals = append(refusals, err)
		}
	}
	for _, err := range append(refusals, refusal) {
		if err != nil && !problem.Refused(err) {
			return err
		}
	}
	if errors.Is(refusal, policy.ErrRevoked) {
		f.revoked[entry.Key] = refusal
	}
	// Where approval goes by the package, so does refusal. An image is of no use without one of its layers.
	byPackage := f.policy.Approval.Reuse.Packages && !isImage && len(refusals) < len(r.packages)
	if refusal == nil && !byPackage {
		entry.Refusal = refusals.Err()
	}
	if isImage {
		f.gallery.add(r.image, entry, f.blobs)
	} else {
		f.place(section, r, entry.Refusal)
	}
	if entry.Refusal == nil {
		f.served++
		if len(refusals) > 0 {
			entry.Packages = slices.DeleteFunc(slices.Clone(r.packages), func(p *manifest.Package) bool { return f.judge(p) != nil })
		}
	}
	f.manifests = append(f.manifests, entry)
	return nil
}

// place serves those of a manifest's packages that are not refused. A refused manifest holds no other up.
func (f filler) place(s *section, r *record, refusal error) {
	for _, p := range r.packages {
		if _, met := f.placed[p]; !met {
			f.placed[p] = false
			s.private[p.Name] = s.private[p.Name] || s.isPrivate(*p)
		}
	}
	if refusal != nil {
		secretive := slices.ContainsFunc(r.packages, func(p *manifest.Package) bool { return s.private[p.Name] })
		for _, p := range r.packages {
			s.withdrawn[p.Name] = refusal
			s.secretive[p.Name] = secretive
		}
		return
	}
	s.standing = append(s.standing, r)
	for _, p := range r.packages {
		if f.placed[p] {
			continue
		}
		if err := f.judge(p); err != nil {
			s.withdrawn[p.Name] = err
			s.secretive[p.Name] = s.private[p.Name]
			continue
		}
		f.placed[p] = true
		s.packages = append(s.packages, p)
		s.holders[p.Digest] = r
		s.serves[p.PURL] = true
	}
}
