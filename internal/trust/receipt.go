package trust

import (
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/manifest"

	"github.com/provgate/provgate/internal/filetree"
)

const (
	receiptsDir      = "receipts"
	authorityReceipt = "authority"
)

// A receipt remembers that TUF's checks passed for exactly these bytes. Hashing
// them again proves as much as the checks would, in a fraction of the time. It
// lies beside the trusted root, so forging one is no easier than replacing that.
type receipt struct {
	Version int       `json:"version"`
	Expires time.Time `json:"expires"` // the earliest of the sections that were read
	// Files maps each file that was read, relative to the repository's folder, to its digest.
	Files map[string]manifest.Digest `json:"files"`
	// Targets says which of those files each target is.
	Targets map[string]string `json:"targets"`
	// NextRoot is the file whose appearance would rotate the keys.
	NextRoot   string   `json:"nextRoot,omitzero"`
	PolicyKeys [][]byte `json:"policyKeys,omitempty"`
}

// newReceipt holds until the first of the sections that were read expires.
func newReceipt(expiries ...time.Time) *receipt {
	expires := slices.MinFunc(expiries, time.Time.Compare)
	return &receipt{Version: rulesVersion, Expires: expires, Files: map[string]manifest.Digest{}, Targets: map[string]string{}}
}

func (r *receipt) write(dir, name string) {
	if raw, err := json.Marshal(r); err == nil {
		durable.Remember(filepath.Join(dir, receiptsDir, name), raw)
	}
}

// redeem returns a receipt and the bytes of its targets, if all that it rests on is unchanged.
func redeem(dir, name string, now time.Time) (r receipt, targets map[string][]byte, ok bool) {
	raw, err := os.ReadFile(filepath.Join(dir, receiptsDir, filepath.Base(name)))
	if err != nil || json.Unmarshal(raw, &r) != nil || r.Version != rulesVersion || !now.Before(r.Expires) {
		return r, nil, false
	}
	if r.NextRoot != "" && filetree.Exists(filepath.Join(dir, r.NextRoot)) {
		return r, nil, false
	}
	contents := map[string][]byte{}
	for file, digest := range r.Files {
		if contents[file], err = os.ReadFile(filepath.Join(dir, file)); err != nil || manifest.Sum(contents[file]) != digest {
			return r, nil, false
		}
	}
	targets = map[string][]byte{}
	for target, file := range r.Targets {
		targets[target] = contents[file]
	}
	return r, targets, true
}
