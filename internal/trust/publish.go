package trust

import (
	"errors"
	"maps"
	"math/rand/v2"
	"time"

	"github.com/theupdateframework/go-tuf/v2/metadata"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/objects"
	"github.com/provgate/provgate/internal/problem"
)

const (
	day         = 24 * time.Hour
	sectionLife = 365 * day
	rootLife    = 10 * sectionLife
	// Longer than a timestamp lives by default, so no section runs out while that holds.
	renewWithin = 30 * day
	// maxRaces bounds how often a publisher starts again because another was first.
	maxRaces = 40
)

type targetsSection = metadata.Metadata[metadata.TargetsType]

// A draft is the next state of a repository.
type draft struct {
	*state
	// next holds the roles from now on. It differs from holders during a rotation.
	next    Holders
	root    *metadata.Metadata[metadata.RootType]
	changed map[string]*targetsSection
	// signed holds sections that somebody else has signed, and that can only be published as they are.
	signed map[string][]byte
	files  map[string][]byte // by path in the repository's folder
}

func newDraft(r *state) *draft {
	return &draft{state: r, next: r.holders, changed: map[string]*targetsSection{}, signed: map[string][]byte{}, files: map[string][]byte{}}
}

func noChange(*draft) error { return nil }

// commitChange applies change to the current state, renews what is due, and commits. If another publisher was first, it does so again.
func commitChange(f *folder, now time.Time, change func(*draft) error) (*state, error) {
	lock, err := durable.Lock(f.dir, durable.Exclusive)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	for race := 1; ; race++ {
		if err := f.finishRotation(); err != nil {
			return nil, err
		}
		// Everything is verified but expiry: a renewal must not launder a forgery or a rollback.
		current, _, err := load(f, time.Time{}, f.team != nil)
		if err == nil && f.team != nil {
			err = current.record()
		}
		if err != nil {
			return nil, err
		}
		d := newDraft(current)
		if err := change(d); err != nil {
			return nil, err
		}
		if err = d.renew(now); err == nil {
			err = d.commit(now)
		}
		if errors.Is(err, objects.ErrConflict) && race < maxRaces {
			time.Sleep(rand.N(time.Duration(race) * 20 * time.Millisecond))
			continue
		}
		if err != nil {
			return nil, err
		}
		next, err := loadAndRecord(f, now)
		if err == nil {
			d.prune(publisherKeeps)
			f.schedule(now.Add(next.settings().Refresh), "")
		}
		return next, err
	}
}

// edit returns a section that commit will sign as a new version.
func (d *draft) edit(name string) (*targetsSection, error) {
	if section := d.changed[name]; section != nil {
		return section, nil
	}
	section, err := d.section(name)
	if err != nil {
		return nil, err
	}
	next := *section
	next.Signed.Version++
	next.Signed.Targets = maps.Clone(section.Signed.Targets)
	d.changed[name] = &next
	return &next, nil
}

func (d *draft) setTarget(sectionName, name string, data []byte) error {
	section, err := d.edit(sectionName)
	if err != nil {
		return err
	}
	listed, err := metadata.TargetFile().FromBytes(name, data, "sha256")
	if err != nil {
		return err
	}
	section.Signed.Targets[name] = listed
	d.files[targetPath(name, listed)] = data
	return nil
}

// Renew signs a new timestamp for the repository in dir, which may have expired, and
// each section that expires within 30 days if its key is at hand.
func Renew(dir string, o Options) (*Repository, error) {
	f, err := openFolder(dir, o)
	if err != nil {
		return nil, err
	}
	return f.publish(noChange)
}

// renew marks each section that is close to expiry for signing. A team's keys are in many hands, and each renews what it can.
func (d *draft) renew(now time.Time) error {
	if _, err := d.signers(metadata.TIMESTAMP); err != nil {
		return err
	}
	due := func(name string, expires time.Time) bool {
		if expires.After(now.Add(max(renewWithin, d.settings().ValidFor))) {
			return false
		}
		_, err := d.signers(name)
		return err == nil || d.team == nil
	}
	if root := *d.trusted.Root; d.root == nil && due(metadata.ROOT, root.Signed.Expires) {
		root.Signed.Version++
		root.Signed.Expires = expiry(now, rootLife)
		d.root = &root
	}
	bins, err := d.bins()
	if err != nil {
		return err
	}
	for _, name := range bins.GetRoles() {
		bin, err := skim(d.state, name)
		if err == nil && due(name, bin.Expires) {
			_, err = d.edit(name)
		}
		if err != nil {
			return err
		}
		d.skimmed[name] = bin
	}
	for _, name := range []string{metadata.TARGETS, revocationsSection, manifestsSection} {
		section, err := d.section(name)
		if err == nil && due(name, section.Signed.Expires) {
			_, err = d.edit(name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// writable returns why nothing can be published from here, if that is so.
func (f *folder) writable() error {
	if f.team == nil {
		return nil
	}
	if err := f.reachable(); err != nil {
		return problem.Fail("cannot publish: %w", err)
	}
	if !objects.Writable(f.remote) {
		return problem.Fail("cannot publish to %s: %w", objects.Shown(f.team.Location), objects.ErrReadOnly).
			Hint("follow the folder or bucket behind it")
	}
	return nil
}

// expiry has whole seconds in UTC, the only form that TUF allows.
func expiry(now time.Time, life time.Duration) time.Time {
	return now.Add(life).UTC().Truncate(time.Second)
}
