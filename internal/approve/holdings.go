package approve

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

// readAtOnce is how many manifests a search fetches and decodes before it looks whether it has enough.
const readAtOnce = 8

// PluginPrefix starts the name of the manifest of a plugin's packages.
const PluginPrefix = "plugin "

// A holder is an approval that stands today, and whose packages the policy lets any lockfile use.
type holder struct {
	*manifest.Verified
	kind   string
	byName map[string][]holding
}

// A holding is one package of a holder, installed in one way.
type holding struct {
	Package manifest.Package `json:"package"`
	// As is the name that it is installed under, with its patch if it has one.
	As string `json:"as"`
}

// Holdings finds packages in the approvals of one ecosystem. Its methods may be called concurrently.
//
// A team may have thousands, so it reads them only until it has found what was asked, the likeliest first.
// An index says where to look. Whatever it finds comes from a manifest that has just been verified.
type Holdings struct {
	Options
	mu sync.Mutex
	// project is the name of the one that asks. Its own earlier approvals are the likeliest.
	project string
	index   *holdingIndex
	// unread lists the manifests that the index lacks.
	unread []trust.Listing
	// unreached is why one of them could not be fetched. It matters only if the others lack what is asked.
	unreached error
	// used are the holders in which something has been found.
	used []*holder
	// last is the folder's last approval, if that is a holder. It is read once, before any search.
	last      *holder
	triedLast bool
}

func (h *Holdings) setProject(name string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.project = name
}

// kindOf says under which value of reuse_from a manifest of the ecosystem counts. Its key decides, as it does for its signers.
func (h *Holdings) kindOf(key, name string) string {
	switch prefix, _, _ := strings.Cut(key, "-"); {
	case prefix == h.Ecosystem.Name():
		return policy.FromProjects
	case IsReleaseKey(key):
		return policy.FromMirror
	case IsNamed(key) && strings.HasPrefix(name, PluginPrefix):
		return policy.FromPlugins
	case IsNamed(key), strings.HasPrefix(prefix, h.Ecosystem.Name()):
		return policy.FromTools
	}
	return ""
}

func (h *Holdings) counts(key, name string) bool {
	return slices.Contains(h.Policy.Approval.Reuse.From, h.kindOf(key, name))
}

// errNoHolder is the error for a manifest that does not count, and never will while it stays as it is.
var errNoHolder = errors.New("it holds nothing for others")

func (h *Holdings) read(key string) (*holder, error) {
	verified, err := trust.SignedStanding(h.Repo, key)
	if errors.Is(err, manifest.ErrExpired) {
		return nil, errNoHolder
	}
	if err != nil {
		return nil, err
	}
	summary := verified.Summary()
	if summary.Ecosystem != h.Ecosystem.Name() || !h.counts(key, summary.Name) {
		return nil, errNoHolder
	}
	packages, err := verified.Packages()
	if err != nil {
		return nil, err
	}
	plan, err := verified.Plan()
	if err != nil {
		return nil, err
	}
	holdings, err := holdingsIn(h.Ecosystem, packages, plan)
	found := &holder{Verified: verified, kind: h.kindOf(key, summary.Name), byName: map[string][]holding{}}
	for _, held := range holdings {
		found.byName[held.Package.Name] = append(found.byName[held.Package.Name], held)
	}
	return found, err
}

// holdingsIn lists each package once for each way in which the plan installs it.
func holdingsIn(eco ecosystem.Ecosystem, packages []manifest.Package, plan []byte) (holdings []holding, err error) {
	var installedAs map[string][]string
	if renaming, renames := eco.(ecosystem.Renaming); renames && len(plan) > 0 {
		if installedAs, err = renaming.InstalledAs(plan); err != nil {
			return nil, err
		}
	}
	for _, p := range packages {
		names := installedAs[p.PURL]
		if len(names) == 0 {
			names = []string{p.Name}
		}
		for _, name := range names {
			holdings = append(holdings, holding{Package: p, As: name})
		}
	}
	return holdings, nil
}

// isWithdrawn reports whether reading a manifest failed for a reason that lies in the manifest.
func isWithdrawn(err error) bool {
	return errors.Is(err, errNoHolder) || errors.Is(err, trust.ErrNotFound) || errors.Is(err, policy.ErrRevoked) ||
		errors.Is(err, manifest.ErrTooFewApprovers)
}

// find returns a holding of a name that fits, with its holder. That is nil if there is none.
func (h *Holdings) find(name string, fits func(holding) bool) (holding, *holder, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.Policy.Approval.Reuse.Packages {
		return holding{}, nil, nil
	}
	for _, used := range h.used {
		if at := slices.IndexFunc(used.byName[name], fits); at >= 0 {
			return used.byName[name][at], used, nil
		}
	}
	if last := h.readLast(); last != nil {
		if at := slices.IndexFunc(last.byName[name], fits); at >= 0 {
			h.used = append(h.used, last)
			return last.byName[name][at], last, nil
		}
	}
	key, err := h.search(name, fits)
	if err != nil || key == "" {
		return holding{}, nil, err
	}
	found, err := h.read(key)
	if err != nil && !isWithdrawn(err) {
		return holding{}, nil, err
	}
	if err == nil {
		if at := slices.IndexFunc(found.byName[name], fits); at >= 0 {
			h.used = append(h.used, found)
			return found.byName[name][at], found, nil
		}
	}
	return holding{}, nil, errStaleIndex
}

// readLast returns the likeliest holder of all, which a changed lockfile's approval must read anyway.
func (h *Holdings) readLast() *holder {
	if h.triedLast {
		return h.last
	}
	h.triedLast = true
	if key := lastKey(h.HistoryDir, h.Dir, h.Ecosystem.Name()); key != "" {
		if found, err := h.read(key); err == nil { // a search meets the same error, if that matters
			h.last = found
		}
	}
	return h.last
}

// ReadAhead reads the folder's last approval, if it has one, and adds the newest approvals to the index. It is for a
// lockfile that has changed, while that is being parsed. A search meets any failure again.
func (h *Holdings) ReadAhead() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.readLast() == nil || !h.Policy.Approval.Reuse.Packages || h.index != nil {
		return
	}
	h.index = loadHoldingIndex(h.Options)
	if h.listUnread() != nil {
		h.index = nil
	} else if len(h.unread) <= readAtOnce && h.fold(h.unread) == nil {
		h.unread = nil
		h.index.save()
	}
}

var errStaleIndex = errors.New("the index of approved packages is out of date")

// findAfresh is find, and makes the index anew if that names a manifest which has been withdrawn or replaced since.
func (h *Holdings) findAfresh(name string, fits func(holding) bool) (holding, *holder, error) {
	held, found, err := h.find(name, fits)
	if !errors.Is(err, errStaleIndex) {
		return held, found, err
	}
	h.mu.Lock()
	h.index.clear()
	err = h.listUnread()
	h.mu.Unlock()
	if err != nil {
		return holding{}, nil, err
	}
	return h.find(name, fits)
}

// search returns the key of a manifest that seems to have a fitting holding, or "".
func (h *Holdings) search(name string, fits func(holding) bool) (key string, err error) {
	if h.index == nil {
		h.index = loadHoldingIndex(h.Options)
		if err := h.listUnread(); err != nil {
			return "", err
		}
	}
	for {
		if key := h.index.holderOf(name, fits); key != "" {
			return key, nil
		}
		if len(h.unread) == 0 {
			return "", h.unreached
		}
		batch := h.unread[:min(readAtOnce, len(h.unread))]
		h.unread = h.unread[len(batch):]
		if err := h.fold(batch); err != nil {
			return "", err
		}
	}
}

func (h *Holdings) listUnread() error {
	listings, err := trust.Listings(h.Repo)
	now := time.Now()
	h.unread = slices.DeleteFunc(listings, func(l trust.Listing) bool {
		mayCount := h.counts(l.Key, "") || h.counts(l.Key, PluginPrefix)
		expired := !l.Expires.IsZero() && l.Expires.Before(now)
		return !mayCount || expired || h.index.Read[l.Key] == l.Digest
	})
	var own, others []trust.Listing
	slices.SortFunc(h.unread, func(a, b trust.Listing) int { return cmp.Or(b.Expires.Compare(a.Expires), cmp.Compare(a.Key, b.Key)) })
	for _, listing := range h.unread {
		if listing.IsNamed(h.project) {
			own = append(own, listing)
		} else {
			others = append(others, listing)
		}
	}
	h.unread = append(own, others...)
	return err
}

// fold adds manifests to the index. One that is revoked or lacks signers is left unread, since that can be undone.
func (h *Holdings) fold(listings []trust.Listing) error {
	var mu sync.Mutex
	var readers errgroup.Group
	for _, listing := range listings {
		readers.Go(func() error {
			found, err := h.read(listing.Key)
			mu.Lock()
			defer mu.Unlock()
			if err == nil || errors.Is(err, errNoHolder) {
				h.index.add(listing, found)
			}
			if errors.Is(err, trust.ErrUnreachable) {
				h.unreached = err
				return nil
			}
			if isWithdrawn(err) {
				return nil
			}
			return err
		})
	}
	return readers.Wait()
}

// save keeps the index for the next search.
func (h *Holdings) save() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.index != nil {
		h.index.save()
	}
}

// isPinned reports whether an approved package is the artifact that a pin means, from the same source.
func isPinned(p, pin manifest.Package) bool {
	// Some lockfiles give a file's digest and not its name.
	byDigest := pin.File == "" && p.File != "" && pin.Digest != "" && pin.Version == p.Version
	// A file of the project can be changed, so only a digest says what it is.
	if strings.HasPrefix(pin.URL, "file:") && pin.Digest == "" {
		return false
	}
	return (pin.PURL == p.PURL || byDigest) && pin.Source == p.Source && cmp.Or(pin.Digest, p.Digest) == p.Digest &&
		cmp.Or(pin.SHA1, p.SHA1) == p.SHA1 && cmp.Or(pin.Checksum, p.Checksum) == p.Checksum
}

// Find returns the approved facts of a package that has been given its source, if any lockfile may use it under some name.
func (h *Holdings) Find(pin manifest.Package) (approved manifest.Package, found bool, err error) {
	held, holder, err := h.findAfresh(pin.Name, func(held holding) bool { return isPinned(held.Package, pin) })
	return held.Package, holder != nil, err
}

// A Gap is a package that no approval holds in the way that a lockfile installs it.
type Gap struct {
	Package manifest.Package
	// As is the name that it is installed under, with its patch if it has one.
	As string
}

func (g Gap) String() string {
	if g.As == g.Package.Name {
		return g.Package.String()
	}
	return g.Package.String() + " as " + g.As
}

// Cover returns the holders of a manifest's packages, under the names that its plan gives them, and what none of them holds.
func (h *Holdings) Cover(packages []manifest.Package, plan []byte) (holders map[string]trust.Held, gaps []Gap, err error) {
	defer h.save()
	wanted, err := holdingsIn(h.Ecosystem, packages, plan)
	if err != nil {
		return nil, nil, err
	}
	holders = map[string]trust.Held{}
	for _, want := range wanted {
		_, found, err := h.findAfresh(want.Package.Name, func(held holding) bool {
			return held.As == want.As && isPinned(held.Package, want.Package)
		})
		if err != nil {
			return nil, nil, err
		}
		if found == nil {
			gaps = append(gaps, Gap(want))
			continue
		}
		key := found.Summary().Key
		holders[key] = trust.Held{Digest: found.Digest(), Kind: found.kind, PURLs: append(holders[key].PURLs, want.Package.PURL)}
	}
	return holders, gaps, nil
}

// lifetime returns when the last of the holders that were used was made, and when the first expires.
// A lockfile with no packages uses none, and lasts as an approval made now would.
func (h *Holdings) lifetime(now time.Time, validFor time.Duration) (created, expires time.Time) {
	if len(h.used) == 0 {
		return now, now.Add(validFor)
	}
	newest := slices.MaxFunc(h.used, func(a, b *holder) int { return a.Summary().Created.Compare(b.Summary().Created) })
	shortest := slices.MinFunc(h.used, func(a, b *holder) int { return a.Summary().Expires.Compare(b.Summary().Expires) })
	return newest.Summary().Created, shortest.Summary().Expires
}
