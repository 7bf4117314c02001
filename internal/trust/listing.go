package trust

import (
	"encoding/json"
	"path"
	"strings"
	"time"

	"github.com/provgate/provgate/manifest"
)

// A Listing is what the online key says of a published manifest, without it being fetched.
type Listing struct {
	Key    string          `json:"-"`
	Digest manifest.Digest `json:"-"`
	// Name and Expires only say which to read first. They are empty for a manifest that an earlier release published.
	Name    string    `json:"name"`
	Expires time.Time `json:"expires"`
}

// Listings returns one for each published manifest.
func Listings(r *Repository) ([]Listing, error) {
	s, err := r.state()
	if err != nil {
		return nil, err
	}
	return s.listings()
}

func (s *state) listings() (listings []Listing, err error) {
	bins, err := s.bins()
	if err != nil {
		return nil, err
	}
	for _, name := range bins.GetRoles() {
		bin, err := skim(s, name)
		if err != nil {
			return nil, err
		}
		for target, listed := range bin.Targets {
			var listing Listing
			if listed.Custom != nil {
				_ = json.Unmarshal(listed.Custom, &listing) // without it, the manifest is only read later
			}
			listing.Key = strings.TrimSuffix(path.Base(target), approvalSuffix)
			listing.Digest = manifest.Digest("sha256:" + listed.Hashes.SHA256)
			listings = append(listings, listing)
		}
	}
	return listings, nil
}

// setApproval files a manifest with its links, and lists it.
func (d *draft) setApproval(summary manifest.Summary, stored []byte) error {
	binName, err := d.binOf(summary.Key)
	if err != nil {
		return err
	}
	target := approvalTarget(summary.Key)
	if err := d.setTarget(binName, target, stored); err != nil {
		return err
	}
	bin, err := d.edit(binName)
	if err != nil {
		return err
	}
	listing, err := json.Marshal(Listing{Name: listedName(summary.Name), Expires: summary.Expires})
	bin.Signed.Targets[target].Custom = (*json.RawMessage)(&listing)
	return err
}

// listedName stands for a name in a bin. TUF's clients must all write the same canonical JSON, so it is a short hash.
func listedName(name string) string { return manifest.Sum([]byte(name)).Hex()[:8] }

// IsNamed reports whether the manifest seems to have that name.
func (l Listing) IsNamed(name string) bool { return l.Name == listedName(name) }
