package admit

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/manifest"
)

const (
	// clockSkew is how far two of a source's servers may disagree about a file's date.
	clockSkew = time.Hour
	// proposalLife is how long a proposal can be signed, and so how far it can be dated back.
	proposalLife = 30 * 24 * time.Hour
)

func differs(what string) *problem.Error {
	return problem.Refuse("the proposal: %s is not what this machine finds", what).
		Hint("nothing was signed; have it proposed again, or find out who changed it")
}

func checkDates(signed *policy.Policy, proposed *manifest.Manifest, now time.Time) error {
	switch {
	// Approvals are put in order by this date, so one from the future would outrank those that follow it.
	case proposed.Created.After(now):
		return problem.Refuse("the proposal: it is dated %s, which is still to come", proposed.Created.UTC().Format(time.RFC3339)).
			Hint("if only a clock is wrong, sign it after that")
	case proposed.Created.Before(now.Add(-proposalLife)) || proposed.Expires.Before(now):
		return problem.Refuse("the proposal: it was made on %s, and is too old to sign", proposed.Created.Format(time.DateOnly)).
			Hint("have it proposed again")
	case !proposed.Expires.Truncate(time.Second).Equal(expiry(signed, proposed.Created)):
		return differs("its expiry")
	}
	return nil
}

// compare refuses a proposal that differs in any byte from the candidate, once that has taken over what honest machines differ in.
func (c *Candidate) compare(ctx context.Context, signed *policy.Policy, proposed *manifest.Manifest) error {
	found := c.manifest
	if len(found.Packages) != len(proposed.Packages) {
		return differs("its list of packages")
	}
	found.Packages = slices.Clone(found.Packages)
	for i, claimed := range proposed.Packages {
		own := &found.Packages[i]
		if own.PURL == claimed.PURL {
			if err := c.concede(ctx, signed, own, claimed); err != nil {
				return err
			}
		}
		if field := firstDifference(*own, claimed); field != "" {
			return explain(field, claimed)
		}
	}
	found.Created = proposed.Created
	found.Expires = proposed.Expires
	if !sameButForDates(found, proposed) {
		return differs("its " + cmp.Or(firstDifference(found, *proposed), "form"))
	}
	return nil
}

func explain(field string, claimed manifest.Package) error {
	refusal := differs(fmt.Sprintf("what it says of %s (%s)", claimed, field))
	switch {
	case strings.HasPrefix(claimed.URL, "file:") && claimed.Version == "":
		return refusal.Hint("the archive here must have the same name, and the same signatures and links beside it")
	case claimed.FirstSeen && field == "published":
		return refusal.Hint("if it was seen long before you saw it, make the proposal yourself: provgate approve")
	}
	return refusal
}

// concede changes own where the claim differs from it only as another honest machine's would. These are all such cases.
func (c *Candidate) concede(ctx context.Context, signed *policy.Policy, own *manifest.Package, claimed manifest.Package) error {
	// A proxy dates a file by when it first fetched it. To the proposer, who caused that, it had no date.
	if own.LastModified && claimed.FirstSeen && liesBetween(claimed.Published, own.Published.Add(-clockSkew), c.manifest.Created) {
		own.Published = claimed.Published
		own.LastModified = false
		own.FirstSeen = true
	}
	if plausibleDate(signed, *own, claimed.Published, c.manifest.Created) {
		own.Published = claimed.Published
	}
	own.Evidence = concedeRebuilds(own.Evidence, claimed.Evidence)
	// An approval of another lockfile, which the proposer has not seen, may have given it more aliases and a SHA-1.
	locked := c.locked[own.PURL]
	lacks := func(alias string) bool { return alias != own.URL && !slices.Contains(claimed.Aliases, alias) }
	invents := func(alias string) bool { return !slices.Contains(own.Aliases, alias) }
	if len(claimed.Aliases) <= len(own.Aliases) && !slices.ContainsFunc(locked.Aliases, lacks) &&
		!slices.ContainsFunc(claimed.Aliases, invents) {
		own.Aliases = claimed.Aliases
	}
	if locked.SHA1 == "" && claimed.SHA1 == "" {
		own.SHA1 = ""
	}
	// Of another platform's package the signer has read only the metadata, and the proposer perhaps the archive.
	if c.checker == nil || slices.Equal(own.Scripts, claimed.Scripts) {
		return nil
	}
	var err error
	own.Scripts, err = c.checker.ScriptsIn(ctx, *own)
	return err
}

// concedeRebuilds allows for a signer who knows of more rebuilds than the proposer did, and has learnt of them in another order.
func concedeRebuilds(own, claimed []manifest.Evidence) (conceded []manifest.Evidence) {
	known := slices.DeleteFunc(slices.Clone(claimed), func(e manifest.Evidence) bool {
		return e.Kind != manifest.Rebuilt || !slices.Contains(own, e)
	})
	for _, e := range own {
		switch {
		case e.Kind != manifest.Rebuilt:
			conceded = append(conceded, e)
		case slices.Contains(claimed, e) && len(known) > 0:
			conceded = append(conceded, known[0])
			known = known[1:]
		}
	}
	return conceded
}

// plausibleDate bounds a date that comes from a clock. The package is old enough by the signer's own date in any case.
func plausibleDate(signed *policy.Policy, own manifest.Package, claimed, now time.Time) bool {
	if own.Published.IsZero() {
		return false
	}
	if !own.FirstSeen {
		return liesBetween(claimed, own.Published, own.Published.Add(clockSkew))
	}
	// The proposer waited for it to come of age, and the signer first saw it while the proposal lasted.
	earliest := own.Published.Add(-signed.MinAge(own) - proposalLife)
	return liesBetween(claimed, earliest, now)
}

func liesBetween(t, earliest, latest time.Time) bool { return !t.Before(earliest) && !t.After(latest) }

// firstDifference names a field in which two values differ, or returns "". It goes by reflection, so that no new field is forgotten.
func firstDifference[T manifest.Manifest | manifest.Package](own, claimed T) string {
	claimedFields := reflect.ValueOf(claimed)
	for field, value := range reflect.ValueOf(own).Fields() {
		other := claimedFields.FieldByIndex(field.Index)
		bothEmpty := value.Kind() == reflect.Slice && value.Len() == 0 && other.Len() == 0
		if !bothEmpty && encoded(value.Interface()) != encoded(other.Interface()) {
			return strings.ToLower(field.Name)
		}
	}
	return ""
}

func encoded(value any) string {
	raw, _ := json.Marshal(value) // a manifest has only plain values
	return string(raw)
}

func sameButForDates(m manifest.Manifest, other *manifest.Manifest) bool {
	m.Created = other.Created
	m.Expires = other.Expires
	own, ownErr := m.Encode()
	claimed, claimedErr := other.Encode()
	return ownErr == nil && claimedErr == nil && bytes.Equal(own, claimed)
}
