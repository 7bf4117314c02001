package trust

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/theupdateframework/go-tuf/v2/metadata"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/objects"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/manifest"
)

const (
	// dueFile holds the time of the next refresh and, after a space, why the last one failed.
	dueFile    = "due"
	retryAfter = time.Minute
	// The sizes that nothing signed states beforehand.
	maxRoot, maxMetadata = 512 << 10, 32 << 20
)

// Follow makes dir a copy of the team's repository at a location: a folder, an http
// or https URL, or s3://BUCKET/PREFIX. root is the digest of its first root file. If
// dir follows that root already, only the location changes, and nothing can be rolled back.
func Follow(dir, location string, root manifest.Digest, o Options) (*Repository, error) {
	location = filetree.Absolute(location)
	return follow(dir, followed{location, root}, location, o)
}

// Import is Follow for one refresh from a folder that Bundle has filled. It copies the manifests
// with the given keys. root is needed only if dir follows no repository yet.
func Import(dir, bundle string, root manifest.Digest, keys []string, o Options) (*Repository, error) {
	team := followed{Root: root}
	if f, err := openFolder(dir, o); err == nil && f.team != nil && cmp.Or(root, f.team.Root) == f.team.Root {
		team = *f.team
	}
	if team.Root == "" {
		return nil, problem.Fail("nothing says whose repository this should be").Hint("give the digest of its first root with --root")
	}
	o.Offline = false // the bundle is a folder
	r, err := follow(dir, team, bundle, o)
	if err == nil {
		_, err = r.Keys()
	}
	if err == nil {
		_, err = BuildLayout(r) // there is no location to fetch it from later
	}
	for _, key := range keys {
		if err == nil {
			_, err = approvalBytes(r, key)
		}
	}
	return r, err
}

func follow(dir string, team followed, from string, o Options) (*Repository, error) {
	f, err := openFolder(dir, o)
	if err != nil {
		return nil, err
	}
	first := f.team == nil
	if !first && f.team.Root != team.Root {
		return nil, problem.Refuse("the root %s: another team's repository is followed already", team.Root.Short()).
			Hint("to leave that one: provgate trust follow --stop")
	}
	if f.remote, err = objects.Open(from); err != nil {
		return nil, err
	}
	f.team = &team
	if first {
		staging, discard, err := stagingFor(dir)
		if err != nil {
			return nil, err
		}
		defer discard()
		f.dir = staging
		if err := f.pin(); err != nil {
			return nil, err
		}
	}
	if _, err := f.update(time.Now()); err != nil {
		return nil, err
	}
	return f.openIn(dir)
}

// pin fetches the first root, which nothing but its digest vouches for.
func (f *folder) pin() error {
	file := rootFile(1)
	raw, _, err := f.fetch(file, maxRoot)
	if err != nil {
		return err
	}
	if got := manifest.Sum(raw); got != f.team.Root {
		return problem.Refuse("the repository's first root: it is %s, not %s", got, f.team.Root).
			Hint("get the digest from your team's admin, not from the server")
	}
	seen, _ := json.Marshal(seen{Root: raw}) // plain values
	return errors.Join(durable.WriteFile(filepath.Join(f.dir, file), raw, 0o644),
		durable.WriteFile(filepath.Join(f.dir, seenFile), seen, 0o600))
}

// ErrUnreachable matches the failure to get a team's file that is not in the copy here.
var ErrUnreachable = errors.New("cannot fetch")

// RefreshHint is the next step for whoever has looked only at the copy.
const RefreshHint = "to ask the team: provgate trust follow"

func remoteName(file string) string { return strings.TrimPrefix(file, "repository/") }

func (f *folder) fetch(file string, limit int64) (raw []byte, tag objects.Tag, err error) {
	if err = f.reachable(); err == nil {
		raw, tag, err = objects.Read(context.Background(), f.remote, remoteName(file), limit)
	}
	if err != nil && !problem.Refused(err) {
		err = fmt.Errorf("%w the trust file %s: %w", ErrUnreachable, filepath.Base(file), err)
	}
	return raw, tag, err
}

// update verifies the team's current state, and brings along what earlier runs have used, so that they still work offline.
func (f *folder) update(now time.Time) (*state, error) {
	lock, err := durable.Lock(f.dir, durable.Exclusive)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	s, advanced, err := load(f, now, true)
	if err != nil {
		return nil, err
	}
	used, _ := os.ReadDir(filepath.Join(f.dir, receiptsDir))
	for _, receipt := range used {
		if bin, err := s.binOf(receipt.Name()); err == nil && advanced && receipt.Name() != authorityReceipt {
			_, _ = s.target(bin, approvalTarget(receipt.Name())) // whoever needs it will hear why it is missing
		}
	}
	if err := s.record(); err != nil {
		return nil, err
	}
	if advanced && f.team.Location != "" {
		s.prune(followerKeeps)
	}
	f.schedule(now.Add(s.settings().Refresh), "")
	return s, nil
}

func (f *folder) schedule(next time.Time, failure string) {
	durable.Remember(filepath.Join(f.dir, dueFile), []byte(next.Format(time.RFC3339Nano)+" "+failure))
}

func (f *folder) due(now time.Time) (due bool, failure string) {
	if f.team == nil || f.team.Location == "" {
		return false, ""
	}
	noted, _ := os.ReadFile(filepath.Join(f.dir, dueFile))
	when, failure, _ := strings.Cut(string(noted), " ")
	next, err := time.Parse(time.RFC3339Nano, when)
	return err != nil || !now.Before(next), failure
}

// freshen refreshes if that is due. If the location cannot be reached, the copy stays in use.
// If it serves files that fail a check, that is an error.
func (f *folder) freshen(now time.Time) error {
	due, failure := f.due(now)
	if due {
		_, err := f.update(now)
		failure = ""
		if errors.Is(err, ErrUnreachable) {
			failure = err.Error()
			if f.reachable() == nil {
				f.schedule(now.Add(retryAfter), failure)
			}
		} else if err != nil {
			return err
		}
	}
	if failure != "" && f.Notice != nil {
		f.Notice("using the team's approvals as last seen, until they expire: %s", failure)
	}
	return nil
}

// Update returns a team's repository as it is now, whenever it was last refreshed.
func (r *Repository) Update() (*Repository, error) {
	if r.team == nil {
		return r.Refresh()
	}
	return opened(r.update(time.Now()))
}

// Bundle calls add with each file that Import needs for the manifests with the given keys, and returns the digest of the first root.
func (r *Repository) Bundle(keys []string, add func(name string, content []byte) error) (manifest.Digest, error) {
	s, _, err := load(r.folder, r.now, false)
	if err != nil {
		return "", err
	}
	for version := range s.trusted.Root.Signed.Version {
		if _, err := s.readMetadata(versioned(version+1, metadata.ROOT)); err != nil {
			return "", err
		}
	}
	if _, err := s.target(metadata.TARGETS, buildLayoutTarget); err != nil {
		return "", err
	}
	if _, err := s.names(); err != nil {
		return "", err
	}
	// With every bin, the other side can tell what is not approved.
	if _, err := s.listed(); err != nil {
		return "", err
	}
	for _, key := range keys {
		bin, _ := s.binOf(key) // the bins have just been read
		if _, err := s.target(bin, approvalTarget(key)); err != nil {
			return "", err
		}
	}
	for _, file := range slices.Sorted(maps.Keys(s.read)) {
		content, err := os.ReadFile(filepath.Join(r.dir, file))
		if err == nil && file != seenFile {
			err = add(remoteName(file), content)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	return s.read[rootFile(1)], nil
}

// openIn moves a team's folder to dir, if it is new, and opens it there.
func (f *folder) openIn(dir string) (*Repository, error) {
	if err := f.settle(dir); err != nil {
		return nil, err
	}
	return f.open(time.Now())
}
