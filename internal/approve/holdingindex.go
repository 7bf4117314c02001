package approve

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

// A holdingIndex says which approval holds each package for longest. It grows with the distinct packages, and is only a shortcut.
type holdingIndex struct {
	// Read has the digest of each manifest that has been folded in, by key.
	Read   map[string]manifest.Digest `json:"read"`
	ByName map[string][]pointer       `json:"byName"`

	path  string
	dirty bool
}

// A pointer leads from what tells a holding apart to its holder.
type pointer struct {
	Holding holding   `json:"holding"`
	Key     string    `json:"key"`
	Expires time.Time `json:"expires"`
}

func loadHoldingIndex(o Options) *holdingIndex {
	name := "holders-" + strings.Join(slices.Sorted(slices.Values(o.Policy.Approval.Reuse.From)), "-")
	index := &holdingIndex{path: filepath.Join(o.CacheDir, name)}
	raw, _ := os.ReadFile(index.path) // then it is made anew
	if json.Unmarshal(raw, index) != nil || index.Read == nil || index.ByName == nil {
		index.clear()
	}
	return index
}

func (x *holdingIndex) clear() {
	x.Read = map[string]manifest.Digest{}
	x.ByName = map[string][]pointer{}
}

func (x *holdingIndex) save() {
	if !x.dirty {
		return
	}
	x.dirty = false
	if raw, err := json.Marshal(x); err == nil {
		durable.Remember(x.path, raw)
	}
}

// add notes a manifest as read. found is nil for one that holds nothing.
func (x *holdingIndex) add(listing trust.Listing, found *holder) {
	x.dirty = true
	x.Read[listing.Key] = listing.Digest
	if found == nil {
		return
	}
	for name, holdings := range found.byName {
		for _, held := range holdings {
			x.point(name, pointer{Holding: identityOf(held), Key: listing.Key, Expires: found.Summary().Expires})
		}
	}
}

func (x *holdingIndex) point(name string, next pointer) {
	wanted := next.Holding
	at := slices.IndexFunc(x.ByName[name], func(p pointer) bool {
		return p.Holding.As == wanted.As && isPinned(p.Holding.Package, wanted.Package) && isPinned(wanted.Package, p.Holding.Package)
	})
	if at < 0 {
		x.ByName[name] = append(x.ByName[name], next)
	} else if next.Expires.After(x.ByName[name][at].Expires) {
		x.ByName[name][at] = next
	}
}

// identityOf leaves out all that isPinned does not read.
func identityOf(held holding) holding {
	p := held.Package
	held.Package = manifest.Package{
		PURL: p.PURL, Version: p.Version, File: p.File, Source: p.Source, Digest: p.Digest, SHA1: p.SHA1, Checksum: p.Checksum,
	}
	return held
}

// holderOf returns the key of an unexpired manifest that had a fitting holding when it was read, or "".
func (x *holdingIndex) holderOf(name string, fits func(holding) bool) string {
	for _, p := range x.ByName[name] {
		if fits(p.Holding) && p.Expires.After(time.Now()) {
			return p.Key
		}
	}
	return ""
}
