package session

import (
	"errors"
	"maps"
	"slices"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/oci"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

// Named returns the manifest that was recorded under a name.
func (s *Session) Named(name string) (Approval, error) {
	verified, err := s.Accepted(approve.NameKey(name))
	if errors.Is(err, trust.ErrNotFound) {
		return Approval{}, problem.Refuse("the manifest %q: none is approved under that name", name).
			Hint("to record one: %s -- COMMAND", problem.Command("approve", "--manifest", name))
	}
	if err != nil {
		return Approval{}, err
	}
	eco, err := all.Named(verified.Summary().Ecosystem)
	return Approval{Lockfile: ecosystem.Lockfile{Ecosystem: eco, Root: s.Project.Root, Dir: s.Project.Dir}, Manifest: verified}, err
}

// Selected returns the keys of every manifest, or else of the named ones, or else of the project's. A name may be a key or an image.
func (s *Session) Selected(everything bool, names []string) (keys []string, err error) {
	if everything {
		listed, err := s.Repo.Keys()
		return slices.Sorted(maps.Keys(listed)), err
	}
	if len(names) == 0 {
		keys, err = s.LockfileKeys()
	}
	for _, name := range names {
		if image, err := oci.ParseReference(name); err == nil && s.ApprovedDigest(image) != "" {
			name = image.Key()
		} else if _, err := s.Repo.Approved(name); err != nil {
			name = approve.NameKey(name)
		}
		keys = append(keys, name)
	}
	for i, key := range keys {
		if _, err := s.Accepted(key); !errors.Is(err, trust.ErrNotFound) {
			continue
		}
		if len(names) > 0 {
			return nil, problem.Refuse("the manifest %q: none is approved under that name or key", names[i])
		}
		return nil, problem.Refuse("the project: it is not approved").Hint("to see what is missing: provgate status")
	}
	return keys, err
}

// ImageKeys returns the key of every image's manifest.
func ImageKeys(repo *trust.Repository) ([]string, error) {
	listed, err := repo.Keys()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(listed)), func(key string) bool { return !oci.IsKey(key) }), err
}

// ApprovedDigest returns what a reference was last approved as, or "".
func (s *Session) ApprovedDigest(r oci.Reference) manifest.Digest {
	if s.Repo == nil {
		return ""
	}
	if m, err := s.Repo.Approved(r.Key()); err == nil && len(m.Packages) > 0 {
		return m.Packages[0].Digest
	}
	return ""
}
