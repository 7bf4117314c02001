package webhook

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/provgate/provgate/internal/oci"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/internal/verify"
	"github.com/provgate/provgate/manifest"
)

const (
	// A judge is replaced after this long, or after this many lookups. That bounds its verdicts and its registries' tokens,
	// and lets a new login or a withdrawn signature take effect. Only time ends a pass, since anybody can cause lookups.
	judgeFor   = time.Hour
	maxLookups = 10_000
	// refusedFor spares a registry a controller's retries, and is short because the image may be signed any moment.
	refusedFor = 5 * time.Second
	// maxReference is more than the longest name, tag and digest together.
	maxReference = 1 << 10
)

// judges hands out the judge for the trust repository's current state.
type judges struct {
	base    *session.Session
	workers *workers

	mu     sync.Mutex
	latest *judge
}

func newJudges(s *session.Session) *judges {
	// The server goes on changing its own session.
	return &judges{base: s.In(s.Project.Root, s.Project.Dir), workers: newWorkers()}
}

// current drops every verdict once anything new has been signed, be it policy, keys or revocations.
func (j *judges) current(call Call) (*judge, error) {
	if call.Broken != nil {
		return nil, call.Broken
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	holds := j.latest != nil && j.latest.session.Repo.Version() == call.Repo.Version() && time.Since(j.latest.since) <= judgeFor
	if holds && j.latest.memory.lookups.Load() <= maxLookups {
		return j.latest, nil
	}
	s := j.base.In(j.base.Project.Root, j.base.Project.Dir)
	if err := s.Adopt(call.Repo, nil); err != nil {
		return nil, err
	}
	if holds {
		j.latest = &judge{session: s, since: j.latest.since, memory: j.latest.memory.passes()}
	} else {
		j.latest = &judge{session: s, since: time.Now(), memory: newMemory(j.workers)}
	}
	return j.latest, nil
}

// A judge checks images under one state of the trust repository.
type judge struct {
	session *session.Session
	since   time.Time
	memory  *memory
}

// A verdict is the digest that passed, or why none did.
type verdict struct {
	digest manifest.Digest
	err    error
	// secret keeps err from the caller.
	secret bool
}

// image judges a reference as a pod spells it.
func (j *judge) image(ctx context.Context, namespace, given string, anonymous bool) verdict {
	wanted, err := j.parse(given)
	if err != nil {
		return verdict{err: err}
	}
	if !anonymous {
		return j.check(ctx, namespace, wanted)
	}
	// Only a login that is known to be absent makes an image public. A credential helper may be slow, so this is a lookup too.
	public := j.memory.recall(ctx, namespace, "login "+wanted.Repository, func(context.Context) (verdict, time.Duration) {
		return verdict{secret: upstream.HasLogin(wanted.Repository)}, judgeFor
	})
	if public.err != nil {
		return public
	}
	// A tag can be guessed, and its digest is the secret. Whoever has a digest knows of the image already.
	if public.secret && wanted.Digest == "" {
		return verdict{err: problem.Refuse("%s: a private registry's tag is looked up only for a caller with a token", wanted), secret: true}
	}
	v := j.check(ctx, namespace, wanted)
	v.secret = public.secret
	return v
}

// parse refuses a reference whose registry must not be contacted.
func (j *judge) parse(given string) (oci.Reference, error) {
	// ParseReference forgives spaces and a scheme, which a kubelet might read otherwise.
	if len(given) > maxReference || given != strings.TrimSpace(given) || strings.Contains(given, "://") {
		return oci.Reference{}, problem.Refuse("%.100q: it is no image reference", given)
	}
	wanted, err := oci.ParseReference(given)
	if err != nil {
		return wanted, problem.Refuse("the image: %v", err)
	}
	host, _, _ := strings.Cut(wanted.Repository, "/")
	if slices.ContainsFunc(j.session.Policy.Images, func(block policy.Image) bool { return block.NamesHost(host) }) {
		return wanted, nil
	}
	if _, err := verify.ImageBlock(j.session, wanted); err != nil {
		return wanted, err
	}
	return wanted, problem.Refuse("%s: no image block names the registry %s, and admission contacts no other", wanted, host).
		Hint(`add a block like image "%s/*"`, host)
}

func (j *judge) check(ctx context.Context, namespace string, wanted oci.Reference) verdict {
	if _, err := verify.ImageBlock(j.session, wanted); err != nil {
		return verdict{err: err}
	}
	if wanted.Digest == "" {
		// A tag is never remembered: whoever has just pushed it means the new image.
		resolved := j.memory.recall(ctx, namespace, "tag "+wanted.String(), func(ctx context.Context) (verdict, time.Duration) {
			digest, err := verify.ResolveTag(ctx, j.session, wanted)
			return verdict{digest: digest, err: err}, 0
		})
		if resolved.err != nil {
			return resolved
		}
		return j.pinned(ctx, namespace, wanted.Repository+"@"+string(resolved.digest))
	}
	v := j.pinned(ctx, namespace, wanted.String())
	// The tag may lead to a signed index that lists this platform's image.
	if wanted.Tag != "" && problem.Refused(v.err) && !errors.Is(v.err, policy.ErrRevoked) {
		return j.pinned(ctx, namespace, wanted.Repository+":"+wanted.Tag+"@"+string(wanted.Digest))
	}
	return v
}

// pinned verifies a reference with a digest. What could not be checked is tried again at once.
func (j *judge) pinned(ctx context.Context, namespace, reference string) verdict {
	return j.memory.recall(ctx, namespace, "image "+reference, func(ctx context.Context) (verdict, time.Duration) {
		// The prefix keeps a name that starts with oci: from being taken for a folder.
		image, err := verify.OneImage(ctx, j.session, oci.RegistryPrefix+reference, verify.ImageOptions{})
		switch {
		case err == nil:
			return verdict{digest: image.Pinned.Digest}, judgeFor
		case problem.Refused(err):
			return verdict{err: err}, refusedFor
		}
		return verdict{err: err}, 0
	})
}
