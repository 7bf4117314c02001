// Package approve takes a request through every check to a manifest that is ready to sign. It signs nothing: admit does.
//
// Make a Checker with New. Preview says what would change, and contacts nobody. Check holds each pin against its source,
// and Conclude returns the manifest. A recording has no pins beforehand, so it calls Offer and Admit for each request
// of its command, and then Record. Both ways end in the same checks, so that neither is the weaker.
package approve

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/fetch"
	"github.com/provgate/provgate/internal/osv"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

// Options are what an approval works with.
type Options struct {
	Repo      *trust.Repository
	Policy    *policy.Policy
	Store     *treestore.Store
	Ecosystem ecosystem.Ecosystem
	Config    *ecosystem.Config
	// Dir is the lockfile's folder. Its files are read from FilesDir, which is a copy while recording.
	Dir, FilesDir string
	// Lockfile is the name of the one in that folder, if there is one.
	Lockfile   string
	HistoryDir string
	// CacheDir is where the ecosystem keeps indexes.
	CacheDir string
	Offline  bool
	// Suspect makes a checker for an analysis. It turns verdicts on a package into Objections, and writes nothing down.
	Suspect bool
	// Remade makes a checker for the dependencies of that artifact's build. It writes nothing down either.
	Remade *Remade
	// Feed is nil if the policy names no advisories.
	Feed *osv.Feed
	// OnlyReuses makes a checker that passes only what other approvals hold, and takes its facts from them.
	OnlyReuses bool
	// SignsNothing keeps the roots that evidence needs out of the trust repository.
	SignsNothing bool
	// FirstSeen, if set, returns when bytes were first seen here or by a replica of this machine.
	FirstSeen func(digest manifest.Digest, here time.Time) time.Time
	// RunsNoProjectCode keeps such a checker from a resolver that would, since its command only reports.
	RunsNoProjectCode bool
	// Rebuilds returns a package's evidence, with that of all who are known to have rebuilt it.
	Rebuilds func(context.Context, manifest.Package) ([]manifest.Evidence, error)
}

// A Progress hears how many pins have been checked.
type Progress = func(done, total int)

// A basis is what the parts of a Checker share.
type basis struct {
	Options
	now      time.Time
	fetcher  *fetch.Fetcher
	history  *history
	registry ecosystem.Registry
	// Holdings finds the packages that the policy lets any lockfile use.
	Holdings *Holdings
	// admitted holds the pins that were checked one by one while recording, by purl.
	admitted sync.Map
	// opened holds, as keys, the pins whose archives have been unpacked.
	opened sync.Map
}

// A Checker checks the packages of one ecosystem in one folder.
type Checker struct {
	*basis
	// AsOf, if set, makes the offers what they were at that time, so that a signer resolves as the proposer did.
	AsOf time.Time

	owners    *owners
	inspector *inspector
	// stated holds the registry that the lockfile takes a name from, where that is one of the user's further ones.
	stated sync.Map
	// told is what a recorded command has learnt of the sources, beside their artifacts.
	told told
}

// New reads what has been approved so far.
func New(o Options) (*Checker, error) {
	past, err := historyFor(o)
	if err != nil {
		return nil, err
	}
	private, err := o.Ecosystem.LocalNames(o.FilesDir)
	if err != nil {
		return nil, err
	}
	client := upstream.New(o.Config.Access, o.Offline)
	verifier := newVerifier(o.Repo, o.Policy, client, !o.Suspect && !o.SignsNothing && o.Remade == nil)
	remote := ecosystem.Remote{Client: client, Config: o.Config, Policy: o.Policy, Verifier: verifier, Dir: o.FilesDir, Cache: o.CacheDir}
	shared := &basis{
		Options:  o,
		now:      time.Now().UTC(),
		fetcher:  &fetch.Fetcher{Ecosystem: o.Ecosystem, Store: o.Store, Client: client, Limits: o.Policy.Limits, Dir: o.FilesDir},
		history:  past,
		registry: o.Ecosystem.Registry(remote),
		Holdings: &Holdings{Options: o},
	}
	usualSource := sync.OnceValue(func() string { return past.commonestSource(o.Ecosystem.Name()) })
	owners := &owners{basis: shared, private: private, usualSource: usualSource}
	return &Checker{
		basis: shared, owners: owners, inspector: &inspector{basis: shared, owners: owners},
		told: told{documents: map[string]string{}},
	}, nil
}

// historyFor gives none to a checker that only reuses, since that would fetch every manifest.
// Its pins must have their approved sources anyway.
func historyFor(o Options) (*history, error) {
	if o.OnlyReuses {
		return &history{readOnly: true}, nil
	}
	past, err := loadHistory(o.HistoryDir, o.Repo)
	if err != nil {
		return nil, err
	}
	past.readOnly = o.Suspect || o.Remade != nil
	return past, nil
}

// Preview compares a request with its last approval. It contacts nobody, but
// refuses what can be refused without asking.
func (c *Checker) Preview(request *ecosystem.Request) (Change, error) {
	if err := c.owners.checkSources(request); err != nil {
		return Change{}, err
	}
	change, err := c.describe(request, nil, nil)
	change.Evidence = nil // not looked at yet
	return change, err
}

// Check holds pins of a request against their sources, the policy, revocations and earlier approvals.
// The store must be held from now until Conclude has returned.
func (c *Checker) Check(ctx context.Context, request *ecosystem.Request, pins []*ecosystem.Pin, progress Progress) error {
	if err := ecosystem.CheckPackages(request.Name, len(request.Pins), c.Policy.Limits.Packages); err != nil {
		return err
	}
	if err := c.Expect(request); err != nil {
		return err
	}
	c.Holdings.setProject(request.Name)
	// What the history has learnt from the last approval is written while sources are being asked.
	var saving sync.WaitGroup
	saving.Go(func() { _ = c.history.save() }) // a failure is met again below
	err := c.inspector.checkAll(ctx, pins, progress)
	saving.Wait()
	// First-seen clocks must start even though, and because, their packages are refused.
	if err := cmp.Or(err, c.history.save()); err != nil {
		return err
	}
	var dropped []string
	request.Pins = slices.DeleteFunc(request.Pins, func(pin *ecosystem.Pin) bool {
		if pin.Dropped && !pin.Expendable {
			dropped = append(dropped, pin.String()+" "+pin.Digest.Short())
		}
		return pin.Dropped
	})
	if len(dropped) > 0 {
		request.Notes = append(request.Notes, "left out, because the source lists no such file: "+text.Few(dropped, 3))
	}
	return nil
}

// Conclude returns the manifest of a request whose pins have all been checked, without its dates.
func (c *Checker) Conclude(request *ecosystem.Request) (m manifest.Manifest, change Change, err error) {
	m = manifest.Manifest{Key: request.Key, Name: request.Name, Ecosystem: c.Ecosystem.Name()}
	request.Reusable = c.Policy.Approval.Reuse.Packages
	if m.Plan, err = request.Plan(); err != nil {
		return m, change, err
	}
	for _, pin := range request.Pins {
		m.Packages = append(m.Packages, pin.Package)
	}
	slices.SortFunc(m.Packages, func(a, b manifest.Package) int { return strings.Compare(a.PURL, b.PURL) })
	if c.OnlyReuses {
		return m, change, checkVouched(request)
	}
	change, err = c.describe(request, m.Plan, nil)
	return m, change, err
}

// NoteApproved makes a manifest one that the next change in this folder may be compared with, whatever the project is then called.
func (c *Checker) NoteApproved(key string) error {
	if IsNamed(key) || IsReleaseKey(key) {
		return nil
	}
	return durable.WriteFile(lastKeyPath(c.HistoryDir, c.Dir, ecosystemOf(key)), []byte(key), 0o600)
}

// ScriptsIn returns the install scripts that an artifact really has.
func (c *Checker) ScriptsIn(ctx context.Context, pkg manifest.Package) ([]string, error) {
	_, scripts, err := c.fetcher.Unpack(ctx, pkg)
	return scripts, err
}
