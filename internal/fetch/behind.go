package fetch

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/upstream"
)

// What a mirror's account of its sources may take.
const (
	sourcingLimit = 1 << 20
	sourcingWait  = 10 * time.Second
)

// ForPreview is Config for checks that contact nobody. It knows only the mirror that holds the policy's queue.
func (s *Sources) ForPreview(eco ecosystem.Ecosystem, dir string) (*ecosystem.Config, error) {
	config, err := s.Config(eco, dir)
	if err != nil || !ecosystem.IsWeb(s.Policy.Queue) || eco.Traits().Mirror.Path == "" {
		return config, err
	}
	root := strings.TrimSuffix(strings.TrimSuffix(s.Policy.Queue, "/"), "/queue")
	if mirror := root + eco.Traits().Mirror.Path; !s.isStated(eco, mirror) {
		return config.Beside(mirror), nil
	}
	return config, nil
}

// ForApproval is Config for an approval. A provgate mirror is no source, unless the policy makes it one: it has only what
// is approved already. So if the user's default registry is one, it is asked for its own sources, and no name is sent to it.
// An address that only a project gives is never asked.
func (s *Sources) ForApproval(eco ecosystem.Ecosystem, dir string) (*ecosystem.Config, error) {
	return s.configs.Do("behind "+eco.Name()+" "+dir, func() (*ecosystem.Config, error) {
		config, err := s.ForPreview(eco, dir)
		if err != nil {
			return nil, err
		}
		base := config.User[ecosystem.EveryName]
		traits := eco.Traits()
		if s.Offline || traits.Recorded || !traits.Mirror.MayBeAt(base) || s.isStated(eco, base) {
			return config, nil
		}
		told, err := askSourcing(config, base)
		owner, _, isOwned := s.Policy.Owner(eco.Name(), ecosystem.EveryName)
		switch {
		case err != nil && !isOwned:
			blocked := config.Beside(base)
			grant := policy.SourceGrant(eco.Name(), "", ecosystem.EveryName, "URL")
			blocked.Err = problem.Fail("your %s registry does not say where its packages come from: %w", eco.Name(), err).
				Hint("or name the real source in the policy: %s", problem.Command("allow", grant))
			return blocked, nil
		case err == nil && told.Version != 1:
			return config, nil
		case isOwned && told.Sources == nil:
			told.Sources = map[string]string{ecosystem.EveryName: owner.URL}
		case isOwned:
			told.Sources[ecosystem.EveryName] = owner.URL
		}
		behind := config.Behind(base, told, s.Policy.SourcesOf(eco.Name()))
		if traits.Mirror.Adopt != nil {
			traits.Mirror.Adopt(behind, told.Settings)
		}
		return behind, nil
	})
}

// isStated reports whether the policy names a source.
func (s *Sources) isStated(eco ecosystem.Ecosystem, base string) bool {
	return slices.ContainsFunc(s.Policy.SourcesOf(eco.Name()), func(source policy.Source) bool { return source.URL == base })
}

// askSourcing returns an error only for a mirror that will not answer. Any other registry gives a Sourcing with no Version.
func askSourcing(config *ecosystem.Config, base string) (told ecosystem.Sourcing, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), sourcingWait) // the answer is kept for every caller
	defer cancel()
	request := upstream.Request{URL: base + ecosystem.SourcingPath, Limit: sourcingLimit, FixedLimit: true, Accept: upstream.JSON, Once: true}
	body, err := upstream.New(config.Access, false).Bytes(ctx, request)
	if errors.Is(err, upstream.ErrMirror) {
		return told, err
	}
	if err != nil || json.Unmarshal(body, &told) != nil {
		return ecosystem.Sourcing{}, nil // a source that is down is reported when it is asked for a name
	}
	return told, nil
}
