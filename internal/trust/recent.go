package trust

import (
	"slices"
	"sync"

	"github.com/provgate/provgate/manifest"
)

// mostRecent is enough for an approval, which reads the last one or two for its cover, its history and its review.
const mostRecent = 4

// recent holds the manifests that were verified last, since each decodes its packages only once.
type recent struct {
	mu        sync.Mutex
	manifests []*manifest.Verified // the latest first
}

// share takes a manifest that has just been verified. It returns an earlier one in its place only if no caller can tell the two apart.
func (r *recent) share(verified *manifest.Verified) *manifest.Verified {
	r.mu.Lock()
	defer r.mu.Unlock()
	at := slices.IndexFunc(r.manifests, func(earlier *manifest.Verified) bool {
		return earlier.Digest() == verified.Digest() && slices.Equal(earlier.Approvers(), verified.Approvers())
	})
	if at >= 0 {
		return r.manifests[at]
	}
	r.manifests = slices.Insert(r.manifests[:min(len(r.manifests), mostRecent-1)], 0, verified)
	return verified
}
