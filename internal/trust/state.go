package trust

import (
	"bytes"
	"crypto"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/theupdateframework/go-tuf/v2/metadata"
	"github.com/theupdateframework/go-tuf/v2/metadata/trustedmetadata"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/objects"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/manifest"
)

const (
	formatVersion = 1

	revocationsRole = "revocations"
	manifestsRole   = "manifests"

	policyTarget       = "sandbox.hcl"
	layoutTarget       = "root.layout"
	buildLayoutTarget  = "build.layout"
	artifactKeysTarget = "artifact-keys.json"
	revocationsTarget  = "revocations.json"

	seenFile = "seen.json"
)

// A state is a repository as TUF's client workflow has verified it.
type state struct {
	*home
	now     time.Time
	seen    seen
	holders Holders
	// layoutKey is the policy key that signed the layout.
	layoutKey crypto.PublicKey
	layout    *manifest.Layout
	rules     *rules
	// fresh says that the root and the timestamp are the team's current ones, and tag which timestamp that was.
	fresh bool
	tag   objects.Tag

	mu      sync.Mutex // guards trusted.Targets, which fills as bins are read
	trusted *trustedmetadata.TrustedMetadata
	readMu  sync.Mutex
	read    map[string]manifest.Digest
	// fetched holds the team's files until they are verified, and may be kept.
	fetched map[string][]byte
}

func newState(h *home, now time.Time) *state {
	return &state{home: h, now: now, read: map[string]manifest.Digest{}, fetched: map[string][]byte{}}
}

func (r *state) settings() policy.Trust {
	signed, err := r.rules.policy()
	if err != nil {
		return policy.DefaultTrust // whoever uses the policy reports that
	}
	return signed.Trust
}

// seen is the newest metadata that has been verified here.
type seen struct {
	Root      []byte `json:"root"`
	Timestamp []byte `json:"timestamp"`
	Snapshot  []byte `json:"snapshot"`
}

func loadAndRecord(h *home, now time.Time) (*state, error) {
	r, _, err := load(h, now, false)
	if err != nil {
		return nil, err
	}
	return r, r.record()
}

func (r *state) record() error {
	// What load has fetched is verified by now. The timestamp names the rest, so it goes last.
	rest := slices.DeleteFunc(slices.Collect(maps.Keys(r.fetched)), func(file string) bool { return file == timestampFile })
	for _, file := range append(rest, timestampFile) {
		if err := r.keep(file); err != nil {
			return err
		}
	}
	raw, err := json.Marshal(r.seen)
	if err != nil {
		return err
	}
	r.read[seenFile] = manifest.Sum(raw)
	return durable.WriteFile(filepath.Join(r.dir, seenFile), raw, 0o600)
}

// load follows TUF's client workflow. At the zero time nothing has expired.
func load(h *home, now time.Time, fresh bool) (r *state, advanced bool, err error) {
	// Read before the repository, so that a concurrent publisher never looks like a rollback.
	var before seen
	r = newState(h, now)
	r.fresh = fresh
	raw, err := r.readFile(seenFile, 0)
	if err != nil {
		return nil, false, err
	}
	if err := json.Unmarshal(raw, &before); err != nil {
		return nil, false, r.rejected(seenFile, err)
	}
	if err := r.loadRoot(before.Root); err != nil {
		return nil, false, err
	}
	if err := r.loadSnapshot(before); err != nil {
		return nil, false, err
	}
	// To callers, ErrNotFound means that there is no repository, and that the personal one may stand in.
	if err := r.loadAuthority(); errors.Is(err, ErrNotFound) {
		return nil, false, problem.Fail("%s is a valid TUF repository, but not one of provgate's: %v", r.shown(), err)
	} else if err != nil {
		return nil, false, err
	}
	return r, !bytes.Equal(before.Timestamp, r.seen.Timestamp) || !bytes.Equal(before.Root, r.seen.Root), nil
}

func (r *state) loadRoot(pinned []byte) (err error) {
	if r.trusted, err = trustedmetadata.New(pinned); err != nil {
		return r.rejected(seenFile, err)
	}
	r.seen.Root = pinned
	name := versioned(r.trusted.Root.Signed.Version, metadata.ROOT)
	published, err := r.readMetadata(name)
	if err != nil {
		return err
	}
	if !bytes.Equal(published, pinned) {
		return r.rejected(name, errors.New("it differs from the trusted root"))
	}
	for {
		name := versioned(r.trusted.Root.Signed.Version+1, metadata.ROOT)
		next, err := r.readLatest(name)
		// A private bucket denies what it does not have.
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, objects.ErrDenied) {
			return nil
		}
		if err != nil {
			return err
		}
		if _, err := r.trusted.UpdateRoot(next); err != nil {
			return r.rejected(name, err)
		}
		r.seen.Root = next
	}
}

func (r *state) loadSnapshot(before seen) (err error) {
	if r.seen.Timestamp, err = r.readLatest("timestamp.json"); err != nil {
		return err
	}
	// go-tuf compares versions with what it loaded first. The old files may have
	// expired, or been signed by a key since rotated out, which resets the comparison.
	changed := !bytes.Equal(before.Timestamp, r.seen.Timestamp)
	if changed {
		r.trusted.RefTime = time.Time{}
		_, _ = r.trusted.UpdateTimestamp(before.Timestamp)
	}
	r.trusted.RefTime = r.now
	if _, err := r.trusted.UpdateTimestamp(r.seen.Timestamp); err != nil {
		return r.rejected("timestamp.json", err)
	}
	name := versioned(r.trusted.Timestamp.Signed.Meta["snapshot.json"].Version, metadata.SNAPSHOT)
	if r.seen.Snapshot, err = r.readMetadata(name); err != nil {
		return err
	}
	if changed {
		_, _ = r.trusted.UpdateSnapshot(before.Snapshot, true)
	}
	if _, err := r.trusted.UpdateSnapshot(r.seen.Snapshot, false); err != nil {
		return r.rejected(name, err)
	}
	if changed {
		return r.checkAuthorityVersions(before)
	}
	return nil
}

// checkAuthorityVersions keeps a new online key from bringing back an older policy or older revocations.
// The versions seen before were verified with the policy key, so only replacing that starts them anew.
func (r *state) checkAuthorityVersions(before seen) error {
	root, rootErr := metadata.Root().FromBytes(before.Root)
	snapshot, snapshotErr := metadata.Snapshot().FromBytes(before.Snapshot)
	if rootErr != nil || snapshotErr != nil {
		return nil //nolint:nilerr // nothing has been seen yet
	}
	policyKeys := r.trusted.Root.Signed.Roles[metadata.TARGETS]
	if was := root.Signed.Roles[metadata.TARGETS]; was == nil || policyKeys == nil || !slices.Equal(was.KeyIDs, policyKeys.KeyIDs) {
		return nil
	}
	for _, file := range []string{metadata.TARGETS + ".json", revocationsRole + ".json"} {
		was := snapshot.Signed.Meta[file]
		is := r.trusted.Snapshot.Signed.Meta[file]
		if was != nil && is != nil && is.Version < was.Version {
			return r.rejected(file, &metadata.ErrBadVersionNumber{Msg: fmt.Sprintf("version %d follows %d", is.Version, was.Version)})
		}
	}
	return nil
}

// loadAuthority reads what every use needs: layout, policy and revocations.
func (r *state) loadAuthority() error {
	rawLayout, err := r.target(metadata.TARGETS, layoutTarget)
	if err != nil {
		return err
	}
	root := r.trusted.Root.Signed
	policyKeys, err := publicKeys(root.Keys, root.Roles[metadata.TARGETS].KeyIDs)
	for _, r.layoutKey = range policyKeys {
		if r.layout, err = manifest.VerifyLayout(rawLayout, []crypto.PublicKey{r.layoutKey}, r.now); err == nil {
			break
		}
	}
	if err != nil {
		return err
	}
	policyText, err := r.target(metadata.TARGETS, policyTarget)
	if err != nil {
		return err
	}
	revocations, err := r.target(revocationsRole, revocationsTarget)
	if err != nil {
		return err
	}
	r.rules = newRules(policyText, revocations)
	return r.readHolders()
}

// role returns a targets role, verifying it and its delegators on first use.
func (r *state) role(name string) (*metadata.Metadata[metadata.TargetsType], error) {
	delegator := metadata.TARGETS
	if name == metadata.TARGETS {
		delegator = metadata.ROOT
	} else if strings.HasPrefix(name, "bin-") {
		delegator = manifestsRole
	}
	if delegator != metadata.ROOT {
		if _, err := r.role(delegator); err != nil {
			return nil, err
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if role := r.trusted.Targets[name]; role != nil {
		return role, nil
	}
	listed := r.trusted.Snapshot.Signed.Meta[name+".json"]
	if listed == nil {
		return nil, r.rejected("snapshot.json", fmt.Errorf("it does not list the role %s", name))
	}
	file := versioned(listed.Version, name)
	raw, err := r.readMetadata(file)
	if err != nil {
		return nil, err
	}
	role, err := r.trusted.UpdateDelegatedTargets(raw, name, delegator)
	if err != nil {
		r.forget(metadataPath("", file))
		return nil, r.rejected(file, err)
	}
	return role, r.keep(metadataPath("", file))
}

// target returns the verified bytes of a file that the role lists.
func (r *state) target(roleName, name string) ([]byte, error) {
	role, err := r.role(roleName)
	if err != nil {
		return nil, err
	}
	listed := role.Signed.Targets[name]
	if listed == nil {
		return nil, fmt.Errorf("%s: %w", name, ErrNotFound)
	}
	file := targetPath("", name, listed)
	raw, err := r.readFile(file, max(listed.Length, 1)) // an empty file is fetched too
	if err != nil {
		return nil, err
	}
	if err := listed.VerifyLengthHashes(raw); err != nil {
		r.forget(file)
		return nil, r.rejected(name, err)
	}
	return raw, r.keep(file)
}

// rejected sorts go-tuf's verdicts into "expired", which renewal can cure, and refusals.
func (r *state) rejected(name string, err error) error {
	var expired *metadata.ErrExpiredMetadata
	var older *metadata.ErrBadVersionNumber
	switch {
	case errors.As(err, &expired):
		if r.team != nil && r.team.Location == "" {
			return problem.Fail("the imported trust file %s: %w", name, err).Hint("export a new bundle, and import that")
		}
		if r.team != nil && errors.Is(r.reachable(), errOffline) {
			return problem.Fail("the copy of the team's trust file %s: %w", name, err).Hint(RefreshHint)
		}
		if r.team != nil {
			return problem.Fail("the team's trust file %s: %w", name, err).
				Hint("whoever publishes must run provgate trust renew; if they have, something is holding back their updates")
		}
		return fmt.Errorf("the trust file %s: %w", name, err)
	case errors.As(err, &older):
		return r.damaged(problem.Refuse("the trust file %s: it was rolled back (%s)", name, older.Msg))
	}
	return r.damaged(problem.Refuse("the trust file %s: it is not what was signed (%s)", name, err.Error()))
}

func (h *home) damaged(e *problem.Error) error {
	if h.team != nil && h.rotating() {
		return e.Hint(finishHint)
	}
	if h.team != nil {
		return e.Hint("tell your team's admin: the repository at %s, or the copy in %s, is not as they published it",
			objects.Shown(h.team.Location), h.dir)
	}
	return e.Hint("find out what changed %s; restore it from a backup, or move it aside to start again with new keys and no approvals", h.dir)
}

func versioned(version int64, role string) string { return fmt.Sprintf("%d.%s.json", version, role) }

func metadataPath(dir, name string) string { return filepath.Join(dir, "repository", "metadata", name) }

func rootFile(version int64) string { return metadataPath("", versioned(version, metadata.ROOT)) }

func targetPath(dir, name string, listed *metadata.TargetFiles) string {
	folder, base := path.Split(name)
	return filepath.Join(dir, "repository", "targets", folder, listed.Hashes["sha256"].String()+"."+base)
}
