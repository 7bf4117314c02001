package trust

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/unsigned"
	"github.com/provgate/provgate/manifest"
)

const (
	coversDir    = "covers"
	coverVersion = 1
)

// A Cover says that every package of a lockfile stands in the approvals of others, its holders.
// Like a receipt, it lies beside the trusted root, so forging one is no easier than replacing that.
// Its file has two lines: this, and the manifest that the lockfile would have been given.
type Cover struct {
	Version int `json:"version"`
	// Holders are by key.
	Holders map[string]Held `json:"holders"`
	// Approvers have each signed one of the holders.
	Approvers []string `json:"approvers"`
}

// Held is what a cover takes from one approval.
type Held struct {
	Digest manifest.Digest `json:"digest"`
	// Kind is the one that the policy's reuse_from must list.
	Kind  string   `json:"kind"`
	PURLs []string `json:"purls"`
}

// HolderOf returns the key of an approval that holds a package, or "".
func (c Cover) HolderOf(purl string) string {
	for _, key := range slices.Sorted(maps.Keys(c.Holders)) {
		if slices.Contains(c.Holders[key].PURLs, purl) {
			return key
		}
	}
	return ""
}

func coverPath(r *Repository, key string) string {
	return filepath.Join(r.dir, coversDir, filepath.Base(key))
}

// KeepCover makes m the manifest of its key on this machine, for as long as its holders stand. Nothing is signed.
func KeepCover(r *Repository, m *manifest.Manifest, holders map[string]Held) error {
	cover := Cover{Version: coverVersion, Holders: holders}
	for key := range holders {
		holder, err := SignedStanding(r, key)
		if err != nil {
			return err
		}
		cover.Approvers = append(cover.Approvers, holder.Approvers()...)
	}
	slices.Sort(cover.Approvers)
	cover.Approvers = slices.Compact(cover.Approvers)
	head, err := json.Marshal(cover, json.Deterministic(true))
	if err != nil {
		return err
	}
	encoded, err := m.Encode()
	if err != nil {
		return err
	}
	return durable.WriteFile(coverPath(r, m.Key), slices.Concat(head, []byte("\n"), encoded), 0o600)
}

// CoverOf returns the cover that was last kept for a key, unless the key has an approval of its own. It may no longer stand.
func CoverOf(r *Repository, key string) (cover Cover, covered bool) {
	kept, err := readCover(r, key)
	if err != nil {
		return cover, false
	}
	if _, err := verifyApproval(r, key, r.now); !lacksApproval(err) {
		return cover, false
	}
	cover, err = kept.decode()
	return cover, err == nil
}

// IsCovered reports whether CoverOf has a cover.
func IsCovered(r *Repository, key string) bool {
	_, covered := CoverOf(r, key)
	return covered
}

// SignedKeys replaces the key of each covered lockfile with those of its holders.
func SignedKeys(r *Repository, keys ...string) (signed []string) {
	for _, key := range keys {
		if cover, covered := CoverOf(r, key); covered {
			signed = slices.AppendSeq(signed, maps.Keys(cover.Holders))
		} else {
			signed = append(signed, key)
		}
	}
	slices.Sort(signed)
	return slices.Compact(signed)
}

// lacksApproval reports whether a cover may stand in. It never does for a manifest that fails its signatures.
func lacksApproval(err error) bool {
	return errors.Is(err, ErrNotFound) || errors.Is(err, manifest.ErrExpired) || errors.Is(err, manifest.ErrTooFewApprovers)
}

// A keptCover is a cover's file, of which a warm run decodes next to nothing.
type keptCover struct {
	head     []byte
	manifest *manifest.Verified
}

func readCover(r *Repository, key string) (*keptCover, error) {
	raw, err := os.ReadFile(coverPath(r, key))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNotFound
	}
	if err != nil {
		return nil, err
	}
	head, encoded, _ := bytes.Cut(raw, []byte("\n"))
	var brief struct {
		Version   int      `json:"version"`
		Approvers []string `json:"approvers"`
	}
	if err := json.Unmarshal(head, &brief); err != nil || brief.Version != coverVersion {
		return nil, ErrNotFound // it can be worked out again
	}
	verified, err := unsigned.Verified(encoded, brief.Approvers)
	if err != nil || verified.(*manifest.Verified).Summary().Key != key {
		return nil, ErrNotFound
	}
	return &keptCover{head: head, manifest: verified.(*manifest.Verified)}, nil
}

func (k *keptCover) decode() (cover Cover, err error) {
	err = json.Unmarshal(k.head, &cover)
	return cover, err
}

// verdict names the file that says that the cover stood. The timestamp fixes the policy, the approvers, the revocations and every manifest.
func (k *keptCover) verdict(r *Repository) string {
	inputs := fmt.Sprint(rulesVersion, " covered ", k.manifest.Digest(), " ", manifest.Sum(k.head), " ", r.timestamp)
	return filepath.Join(r.dir, acceptedDir, manifest.Sum([]byte(inputs)).Hex())
}

// stood reports whether the cover has been found to stand in this very state, and has not expired since.
func (k *keptCover) stood(r *Repository) bool {
	return r.now.Before(k.manifest.Summary().Expires) && filetree.Exists(k.verdict(r))
}

// check verifies each holder again, and that each package stands in one.
func (k *keptCover) check(r *Repository) error {
	signed, err := r.rules.policy()
	if err != nil {
		return err
	}
	cover, err := k.decode()
	if err != nil {
		return err
	}
	if !signed.Approval.Reuse.Packages {
		return k.withdrawn()
	}
	var holders []*manifest.Verified
	for key, held := range cover.Holders {
		holder, err := SignedStanding(r, key)
		if err != nil && !problem.Refused(err) && !errors.Is(err, ErrNotFound) {
			return err
		}
		if errors.Is(err, manifest.ErrExpired) {
			return err
		}
		if err != nil || holder.Digest() != held.Digest || !slices.Contains(signed.Approval.Reuse.From, held.Kind) {
			return k.withdrawn()
		}
		holders = append(holders, holder)
	}
	packages, err := k.manifest.Packages()
	if err != nil {
		return err
	}
	for _, p := range packages {
		if !slices.ContainsFunc(holders, func(holder *manifest.Verified) bool { return holder.Pins(p.Digest) }) {
			return k.withdrawn()
		}
	}
	durable.Remember(k.verdict(r), nil)
	return nil
}

func (k *keptCover) withdrawn() error {
	return problem.Refuse("%s: an approval that it rested on is %w among those that count today", k.manifest.Summary().Name, ErrNotFound)
}

// approvalOrCover returns what is approved under key, or else the manifest of a cover that stands.
func approvalOrCover(r *Repository, key string) (*manifest.Verified, error) {
	kept, keptErr := readCover(r, key)
	if keptErr == nil && kept.stood(r) {
		return kept.manifest, nil
	}
	verified, err := verifyApproval(r, key, r.now)
	if keptErr != nil || !lacksApproval(err) {
		return verified, err
	}
	if err := kept.check(r); err != nil {
		return nil, err
	}
	return kept.manifest, nil
}

// Record returns what was signed or covered under key, as if nothing had expired or been withdrawn. It is only for reports.
func Record(r *Repository, key string) (*manifest.Verified, error) {
	if !IsCovered(r, key) {
		return verifyApproval(r, key, time.Time{})
	}
	kept, err := readCover(r, key)
	if err != nil {
		return nil, err
	}
	return kept.manifest, nil
}
