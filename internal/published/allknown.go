package published

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/chain"
	"github.com/provgate/provgate/internal/compare"
	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/keyring"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/statedir"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/internal/verify"
	"github.com/provgate/provgate/manifest"
)

// The ways in which a verdict is known without a build.
const (
	KnownByLink     = "link"
	KnownByApproval = "approval"
	KnownByMemory   = "earlier run"
)

// A Tally is how far the rebuilds that are known meet a demand.
type Tally struct {
	Demand policy.RebuildDemand
	// Evidence is the artifact's, with all its rebuilds that still stand.
	Evidence []manifest.Evidence
	// Key is the ID of the user's artifact key, or "" if there is none.
	Key string
}

// Count looks for an artifact's rebuilds in its own evidence, on this machine, and in the team's queue.
func Count(ctx context.Context, s *session.Session, pkg manifest.Package, demand policy.RebuildDemand) (Tally, error) {
	tally := Tally{Demand: demand}
	if key, err := s.Repo.ArtifactSigner(); err == nil { // any other error is met again when a match is signed
		tally.Key = keyring.ID(key.Public())
	}
	evidence, err := admit.Rebuilds(ctx, s, pkg, demand)
	if err == nil {
		tally.Evidence, err = trust.StandingEvidence(s.Repo, evidence)
	}
	return tally, err
}

// counted returns the rebuilds that count.
func (t Tally) counted() []manifest.Evidence {
	return slices.DeleteFunc(slices.Clone(t.Evidence), func(e manifest.Evidence) bool {
		return t.Demand.Counted([]manifest.Evidence{e}) == 0
	})
}

func (t Tally) hasOwn() bool {
	return slices.ContainsFunc(t.counted(), func(e manifest.Evidence) bool { return e.Signer == t.Key })
}

// WantsOwn reports whether a rebuild by this user would bring the demand nearer.
func (t Tally) WantsOwn() bool { return !t.Demand.Met(t.Evidence) && t.Key != "" && !t.hasOwn() }

// Lacks words what is missing, or returns "".
func (t Tally) Lacks() string {
	missing := int(t.Demand.Count - t.Demand.Counted(t.Evidence))
	switch {
	case missing <= 0:
		return ""
	case t.Demand.Repository == "":
		return text.Count(missing, "more signed rebuild")
	}
	return fmt.Sprintf("%s from %s", text.Count(missing, "more signed rebuild"), t.Demand.Repository)
}

// byEvidence returns a match that somebody has signed, unless the user's own is still wanted.
func (t *task) byEvidence(tally Tally) (outcome Outcome, known bool) {
	counted := tally.counted()
	if len(counted) == 0 || tally.WantsOwn() {
		return outcome, false
	}
	isFetched := func(e manifest.Evidence) bool { return e.PredicateType == chain.FetchedRebuild }
	best := counted[max(slices.IndexFunc(counted, isFetched), 0)]
	// An approval does not say which kind of match it was, so this is the lesser.
	outcome = Outcome{Verdict: compare.Equivalent, KnownBy: KnownByApproval, Commit: best.Commit}
	if isFetched(best) {
		outcome.Repository = best.Repository
	}
	links, _ := verify.KeptLinks(t.session, t.Digest) // they have just been counted
	for _, link := range links {
		// A crash may have left it under only some of its digests. If this fails too, the next run tries again.
		_ = verify.KeepLink(t.session, link.File, link.Raw, link.Digests)
		if verify.RebuildEvidence(link) != best {
			continue
		}
		outcome.KnownBy = KnownByLink
		if link.Verdict == compare.Identical {
			outcome.Verdict = compare.Identical
		}
	}
	return outcome, true
}

const memoryVersion = 1

// A memory holds the last verdict on one artifact, and is locked while it is open. It saves a build, and is never evidence.
type memory struct {
	*os.File
	path string
}

type remembered struct {
	Version int     `json:"version"`
	Outcome Outcome `json:"outcome"`
	// Source is the repository that the policy demanded then, and Key the one that a match was signed with.
	Source string `json:"source"`
	Key    string `json:"key"`
}

func openMemory(s *session.Session, artifact manifest.Digest) (*memory, error) {
	dir := filepath.Join(s.Dirs.Verdicts(), statedir.Name(string(artifact)))
	lock, err := durable.LockDir(dir, durable.Exclusive)
	return &memory{File: lock, path: filepath.Join(dir, "verdict.json")}, err
}

// recall passes over a verdict that is damaged, of another version or for another repository, and a match that the key has not signed.
func (m *memory) recall(source, key string) (outcome Outcome, known bool) {
	var r remembered
	raw, err := os.ReadFile(m.path)
	if err != nil || json.Unmarshal(raw, &r) != nil || r.Version != memoryVersion || r.Source != source {
		return outcome, false
	}
	r.Outcome.KnownBy = KnownByMemory
	return r.Outcome, !r.Outcome.matches() || r.Key == key
}

func (m *memory) keep(outcome Outcome, source, key string) error {
	raw, err := json.Marshal(remembered{Version: memoryVersion, Outcome: outcome, Source: source, Key: key}, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	return durable.WriteFile(m.path, raw, 0o600)
}
