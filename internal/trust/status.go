package trust

import (
	"fmt"
	"time"

	"github.com/theupdateframework/go-tuf/v2/metadata"

	"github.com/provgate/provgate/internal/objects"
	"github.com/provgate/provgate/manifest"
)

// A Status describes a repository.
type Status struct {
	// Location is a team's, without its password.
	Location string
	// Root is the digest of the first root, by which others follow it.
	Root    manifest.Digest
	Holders Holders
	// Expires has the time at which each section runs out. The online key renews the bins with the timestamp.
	Expires map[string]time.Time
}

// Team reports whether this is the copy of a team's repository.
func (r *Repository) Team() bool { return r.team != nil }

// Status reads what every use needs, and no bins.
func (r *Repository) Status() (Status, error) {
	s, err := r.state()
	if err != nil {
		return Status{}, err
	}
	first, err := s.readMetadata(versioned(1, metadata.ROOT))
	status := Status{Root: manifest.Sum(first), Holders: s.holders, Expires: map[string]time.Time{
		metadata.ROOT: s.trusted.Root.Signed.Expires, metadata.TIMESTAMP: s.trusted.Timestamp.Signed.Expires,
	}}
	for _, name := range []string{metadata.TARGETS, revocationsSection} {
		section, sectionErr := s.section(name)
		if sectionErr != nil {
			return status, fmt.Errorf("%s: %w", name, sectionErr)
		}
		status.Expires[name] = section.Signed.Expires
	}
	if r.team != nil {
		status.Location = objects.Shown(r.team.Location)
	}
	return status, err
}
