package mirror

import (
	"context"
	"errors"
	"time"

	"github.com/provgate/provgate/internal/objects"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

// A sighting says when a replica first saw an artifact whose source gives no date. It is signed, because the store is not trusted
// and an earlier time would get the artifact past min_age.
type sighting struct {
	Time      time.Time `json:"time"`
	Signature []byte    `json:"signature"`
}

func (s sighting) statement(digest manifest.Digest) string {
	return "first seen " + string(digest) + " " + s.Time.UTC().Format(time.RFC3339Nano)
}

// firstSeen returns the earliest time at which any replica saw an artifact. If the store fails, that is here, which is never too early.
func (d *desk) firstSeen(repo *trust.Repository, digest manifest.Digest, here time.Time) time.Time {
	const attempts = 3
	ctx := context.Background() // each read and write has a timeout
	path := notePath("seen", string(digest))
	for range attempts {
		var found sighting
		tag, err := readNote(ctx, d.notes, path, &found)
		if err == nil && !found.Time.After(here) && trust.IsOwnNote(repo, found.statement(digest), found.Signature) {
			return found.Time.UTC()
		}
		own := sighting{Time: here}
		if err == nil {
			own.Signature, err = trust.SignNote(repo, own.statement(digest))
		}
		if err == nil {
			err = writeNote(ctx, d.notes, path, own, tag)
		}
		if err == nil {
			return here
		}
		if !errors.Is(err, objects.ErrConflict) {
			break
		}
	}
	d.server.stats.count("provgate_store_errors_total", "kind", "first_seen")
	return here
}
