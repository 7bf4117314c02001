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

	revocationsSection = "revocations"
	manifestsSection   = "manifests"

	policyTarget       = "sandbox.hcl"
	layoutTarget       = "root.layout"
	buildLayoutTarget  = "build.layout"
	artifactKeysTarget = "artifact-keys.json"
	revocationsTarget  = "revocations.json"

	seenFile = "seen.json"
)

// A state is a repository as TUF's client workflow has verified it.
type state struct {
	*folder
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
	// skimmed has every bin once a publisher has gone through them, so that pruning knows their files.
	skimmed map[string]*skimmed
}

func newState(f *folder, now time.Time) *state {
	return &state{
		folder: f, now: now, read: map[string]manifest.Digest{}, fetched: map[string][]byte{}, skimmed: map[string]*skimmed{},
	}
}

func (s *state) settings() policy.Trust {
	signed, err := s.rules.policy()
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

func loadAndRecord(f *folder, now time.Time) (*state, error) {
	r, _, err := load(f, now, false)
	if err != nil {
		return nil, err
	}
	return r, r.record()
}

// record stores what was fetched, and notes this state as the newest seen, so that no older one is accepted again.
func (s *state) record() error {
	// What load has fetched is verified by now. The timestamp names the rest, so it goes last.
	rest := slices.DeleteFunc(slices.Collect(maps.Keys(s.fetched)), func(file string) bool { return file == timestampFile })
	for _, file := range append(rest, timestampFile) {
		if err := s.keep(file); err != nil {
			return err
		}
	}
	raw, _ := json.Marshal(s.seen) // plain values
	s.read[seenFile] = manifest.Sum(raw)
	return durable.WriteFile(filepath.Join(s.dir, seenFile), raw, 0o600)
}

// load follows TUF's client workflow. At the zero time nothing has expired.
func load(f *folder, now time.Time, fresh bool) (r *state, advanced bool, err error) {
	// Read before the repository, so that a concurrent publisher never looks like a rollback.
	var before seen
	r = newState(f, now)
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

func (s *state) loadRoot(pinned []byte) (err error) {
	if s.trusted, err = trustedmetadata.New(pinned); err != nil {
		return s.rejected(seenFile, err)
	}
	s.seen.Root = pinned
	name := versioned(s.trusted.Root.Signed.Version, metadata.ROOT)
	published, err := s.readMetadata(name)
	if err != nil {
		return err
	}
	if !bytes.Equal(published, pinned) {
		return s.rejected(name, errors.New("it differs from the trusted root"))
	}
	for {
		name := versioned(s.trusted.Root.Signed.Version+1, metadata.ROOT)
		next, err := s.readLatest(name)
		// A private bucket denies what it does not have.
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, objects.ErrDenied) {
			return nil
		}
		if err != nil {
			return err
		}
		if _, err := s.trusted.UpdateRoot(next); err != nil {
			return s.rejected(name, err)
		}
		s.seen.Root = next
	}
}

func (s *state) loadSnapshot(before seen) (err error) {
	if s.seen.Timestamp, err = s.readLatest("timestamp.json"); err != nil {
		return err
	}
	// go-tuf compares versions with what it loaded first. The old files may have
	// expired, or been signed by a key since rotated out, which resets the comparison.
	changed := !bytes.Equal(before.Timestamp, s.seen.Timestamp)
	if changed {
		s.trusted.RefTime = time.Time{}
		_, _ = s.trusted.UpdateTimestamp(before.Timestamp)
	}
	s.trusted.RefTime = s.now
	if _, err := s.trusted.UpdateTimestamp(s.seen.Timestamp); err != nil {
		return s.rejected("timestamp.json", err)
	}
	name := versioned(s.trusted.Timestamp.Signed.Meta["snapshot.json"].Version, metadata.SNAPSHOT)
	if s.seen.Snapshot, err = s.readMetadata(name); err != nil {
		return err
	}
	if changed {
		_, _ = s.trusted.UpdateSnapshot(before.Snapshot, true)
	}
	if _, err := s.trusted.UpdateSnapshot(s.seen.Snapshot, false); err != nil {
		return s.rejected(name, err)
	}
	if changed {
		return s.checkAuthorityVersions(before)
	}
	return nil
}

// checkAuthorityVersions keeps a new online key from bringing back an older policy or older revocations.
// The versions seen before were verified with the policy key, so only replacing that starts them anew.
func (s *state) checkAuthorityVersions(before seen) error {
	root, rootErr := metadata.Root().FromBytes(before.Root)
	snapshot, snapshotErr := metadata.Snapshot().FromBytes(before.Snapshot)
	if rootErr != nil || snapshotErr != nil {
		return nil //nolint:nilerr // nothing has been seen yet
	}
	policyKeys := s.trusted.Root.Signed.Roles[metadata.TARGETS]
	if was := root.Signed.Roles[metadata.TARGETS]; was == nil || policyKeys == nil || !slices.Equal(was.KeyIDs, policyKeys.KeyIDs) {
		return nil
	}
	for _, file := range []string{metadata.TARGETS + ".json", revocationsSection + ".json"} {
		was := snapshot.Signed.Meta[file]
		is := s.trusted.Snapshot.Signed.Meta[file]
		if was != nil && is != nil && is.Version < was.Version {
			return s.rejected(file, &metadata.ErrBadVersionNumber{Msg: fmt.Sprintf("version %d follows %d", is.Version, was.Version)})
		}
	}
	return nil
}

// loadAuthority reads what every use needs: layout, policy and revocations.
func (s *state) loadAuthority() error {
	rawLayout, err := s.target(metadata.TARGETS, layoutTarget)
	if err != nil {
		return err
	}
	root := s.trusted.Root.Signed
	policyKeys, err := publicKeys(root.Keys, root.Roles[metadata.TARGETS].KeyIDs)
	for _, s.layoutKey = range policyKeys {
		if s.layout, err = manifest.VerifyLayout(rawLayout, []crypto.PublicKey{s.layoutKey}, s.now); err == nil {
			break
		}
	}
	if err != nil {
		return err
	}
	policyText, err := s.target(metadata.TARGETS, policyTarget)
	if err != nil {
		return err
	}
	revocations, err := s.target(revocationsSection, revocationsTarget)
	if err != nil {
		return err
	}
	listed := s.trusted.Targets[revocationsSection].Signed.Targets[revocationsTarget]
	s.rules = newRules(policyText, revocationsWith(s.folder, s.read[targetPath(revocationsTarget, listed)], readerOf(revocations)))
	return s.readHolders()
}

// section returns a targets section, verifying it and its delegators on first use.
func (s *state) section(name string) (*targetsSection, error) {
	delegator := metadata.TARGETS
	if name == metadata.TARGETS {
		delegator = metadata.ROOT
	} else if strings.HasPrefix(name, "bin-") {
		delegator = manifestsSection
	}
	if delegator != metadata.ROOT {
		if _, err := s.section(delegator); err != nil {
			return nil, err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if section := s.trusted.Targets[name]; section != nil {
		return section, nil
	}
	listed := s.trusted.Snapshot.Signed.Meta[name+".json"]
	if listed == nil {
		return nil, s.rejected("snapshot.json", fmt.Errorf("it does not list the role %s", name))
	}
	file := versioned(listed.Version, name)
	raw, err := s.readMetadata(file)
	if err != nil {
		return nil, err
	}
	section, err := s.trusted.UpdateDelegatedTargets(raw, name, delegator)
	if err != nil {
		s.forget(metadataPath(file))
		return nil, s.rejected(file, err)
	}
	return section, s.keep(metadataPath(file))
}

// target returns the verified bytes of a file that the section lists.
func (s *state) target(sectionName, name string) ([]byte, error) {
	section, err := s.section(sectionName)
	if err != nil {
		return nil, err
	}
	listed := section.Signed.Targets[name]
	if listed == nil {
		return nil, fmt.Errorf("%s: %w", name, ErrNotFound)
	}
	file := targetPath(name, listed)
	raw, err := s.readFile(file, max(listed.Length, 1)) // an empty file is fetched too
	if err != nil {
		return nil, err
	}
	if err := listed.VerifyLengthHashes(raw); err != nil {
		s.forget(file)
		return nil, s.rejected(name, err)
	}
	return raw, s.keep(file)
}

// rejected sorts go-tuf's verdicts into "expired", which renewal can cure, and refusals.
func (s *state) rejected(name string, err error) error {
	var expired *metadata.ErrExpiredMetadata
	var older *metadata.ErrBadVersionNumber
	switch {
	case errors.As(err, &expired):
		switch {
		case s.team == nil:
			return fmt.Errorf("the trust file %s: %w", name, err)
		case s.team.Location == "":
			return problem.Fail("the imported trust file %s: %w", name, err).Hint("export a new bundle, and import that")
		case errors.Is(s.reachable(), errOffline):
			return problem.Fail("the copy of the team's trust file %s: %w", name, err).Hint(RefreshHint)
		}
		return problem.Fail("the team's trust file %s: %w", name, err).
			Hint("whoever publishes must run provgate trust renew; if they have, something is holding back their updates")
	case errors.As(err, &older):
		return s.damaged(problem.Refuse("the trust file %s: it was rolled back (%s)", name, older.Msg))
	}
	return s.damaged(problem.Refuse("the trust file %s: it is not what was signed (%s)", name, err.Error()))
}

func (f *folder) damaged(e *problem.Error) error {
	if f.team != nil && f.rotating() {
		return e.Hint(finishHint)
	}
	if f.team != nil {
		return e.Hint("tell your team's admin: the repository at %s, or the copy in %s, is not as they published it",
			objects.Shown(f.team.Location), f.dir)
	}
	return e.Hint("find out what changed %s; restore it from a backup, or move it aside to start again with new keys and no approvals",
		f.dir)
}

func versioned(version int64, section string) string {
	return fmt.Sprintf("%d.%s.json", version, section)
}

// metadataPath and targetPath are relative to the repository's folder.
func metadataPath(name string) string { return filepath.Join("repository", "metadata", name) }

func sectionFile(version int64, name string) string { return metadataPath(versioned(version, name)) }

func rootFile(version int64) string { return sectionFile(version, metadata.ROOT) }

func targetPath(name string, listed *metadata.TargetFiles) string {
	return hashedPath(name, listed.Hashes["sha256"].String())
}

func hashedPath(name, hash string) string {
	sub, base := path.Split(name)
	return filepath.Join("repository", "targets", sub, hash+"."+base)
}
