package team

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/oci"
	"github.com/provgate/provgate/internal/osv"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

// Revoked says what a revocation did.
type Revoked struct {
	Entries []string `json:"entries"`
	// Refused names the approved manifests that can no longer be used.
	Refused []string `json:"refused"`
}

// Revocations reads what a user typed: a purl, a digest, an image, a manifest, or a file, folder or zip of OSV records.
func Revocations(s *session.Session, what, reason string) (map[string]string, error) {
	file := s.Project.Locate(what)
	if pattern, err := policy.ParsePattern(what); pattern.Ecosystem != "" && strings.HasPrefix(strings.ToLower(what), "pkg:") {
		return map[string]string{pattern.String(): reason}, err
	}
	if name, ok := strings.CutPrefix(what, policy.ManifestPrefix); ok {
		return manifestRevocation(s, name, reason)
	}
	// A lockfile writes the same digest as sha512-BASE64.
	if algorithm, encoded, ok := strings.Cut(what, "-"); ok {
		if sum, err := base64.StdEncoding.DecodeString(encoded); err == nil {
			what = fmt.Sprintf("%s:%x", algorithm, sum)
		}
	}
	if digest, err := manifest.ParseDigest(what); err == nil {
		return map[string]string{string(digest): reason}, nil
	}
	if image, err := oci.ParseReference(what); err == nil {
		if digest := cmp.Or(image.Digest, s.ApprovedDigest(image)); digest != "" {
			return map[string]string{string(digest): reason}, nil
		}
	}
	if _, err := os.Stat(file); err != nil {
		return nil, problem.Fail("%q is no purl, whole digest, approved image, manifest or file", what).
			Hint("write it like pkg:npm/left-pad@1.3.0, sha512:HEX, manifest:KEY, or the path of OSV records")
	}
	malicious, skipped, err := osv.Read(file, s.Policy.Limits.Document)
	if skipped > 0 {
		s.UI.Notice("left out %d of the records, which are withdrawn or not about malware", skipped)
	}
	return malicious, err
}

// manifestRevocation takes a key, or a recorded name. A name is revoked by digest, so that it can be recorded again.
func manifestRevocation(s *session.Session, name, reason string) (map[string]string, error) {
	if _, err := s.Repo.Approved(name); !errors.Is(err, trust.ErrNotFound) {
		return map[string]string{policy.ManifestPrefix + name: reason}, err
	}
	files, err := trust.Export(s.Repo, approve.NameKey(name))
	if errors.Is(err, trust.ErrNotFound) {
		return nil, problem.Fail("no manifest has the key or name %q", name).Hint("provgate status shows a lockfile's key")
	}
	return map[string]string{string(manifest.Sum(files["manifest.json"])): cmp.Or(reason, "recorded as "+name)}, err
}

// Revoke signs revocations, or lifts them.
func Revoke(s *session.Session, revocations map[string]string, undo bool) (result Revoked, err error) {
	result.Entries = slices.Sorted(maps.Keys(revocations))
	current, err := s.Repo.Revocations()
	if err != nil {
		return result, err
	}
	if undo {
		for _, what := range result.Entries {
			if _, revoked := current[what]; !revoked {
				return result, problem.Fail("%s is not revoked", what).Hint("to see what is: provgate revoke --list")
			}
		}
		platforms, held := releasePlatforms(current, result.Entries)
		result.Entries = slices.Sorted(slices.Values(append(platforms, result.Entries...)))
		lift := slices.Concat(result.Entries, reworded(current, held))
		return result, admit.Propose(s, "revocations", s.Adopt(s.Repo.Revoke(held, lift)))
	}
	before := s.Repo
	replaced := reworded(current, revocations)
	if err := s.Adopt(s.Repo.Revoke(revocations, replaced)); err != nil || s.Repo.Team() { // whose manifests would all have to be fetched
		return result, admit.Propose(s, "revocations", err)
	}
	result.Refused, err = trust.Ended(before, s.Repo)
	return result, err
}
