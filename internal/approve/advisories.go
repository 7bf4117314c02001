package approve

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/osv"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

// A Screen tells which of a feed's records are about the packages of one ecosystem.
type Screen struct {
	Index  *osv.Index
	Policy *policy.Policy
	Config *ecosystem.Config
}

// Advisories returns those about a package and about what it bundles, worst first.
func (s Screen) Advisories(pkg manifest.Package) (advisories []osv.Advisory, err error) {
	if pkg.Metadata {
		return nil, nil // a build's graph mentions many releases whose code it never uses
	}
	for _, purl := range append([]string{pkg.PURL}, pkg.Bundles...) {
		found, err := s.Index.Lookup(purl, s.Policy.Ignored)
		if err != nil {
			return nil, err
		}
		for _, advisory := range found {
			if purl != pkg.PURL {
				advisory.Bundled = purl
			}
			if !advisory.Malicious || !s.isNamesake(pkg, purl) {
				advisories = append(advisories, advisory)
			}
		}
	}
	slices.SortStableFunc(advisories, osv.Compare)
	return advisories, nil
}

// isNamesake reports whether purl, which is pkg's or one that it bundles, only shares its name with what the public registry has.
// Most records of malware are of that kind: somebody has published a company's private name.
func (s Screen) isNamesake(pkg manifest.Package, purl string) bool {
	id := policy.Identify(purl)
	// Those who publish malware choose the address of an archive too, so only a repository or a project's own file is something else.
	if pkg.Source == "" && !strings.HasPrefix(pkg.URL, "http") && (purl == pkg.PURL || id.Address != "") {
		return true
	}
	if purl != pkg.PURL {
		return s.PrivateSource(id.Ecosystem, id.Name) != ""
	}
	private := s.PrivateSource(id.Ecosystem, pkg.Name)
	return private != "" && (pkg.Source == private || (pkg.Source == "" && strings.HasPrefix(pkg.URL, private+"/")))
}

// PrivateSource returns the source that the policy, or else the user, has singled out for a name, unless that is the public one.
// The default source passes on the public registry's packages, and so may one that a lockfile has chosen, so neither counts by itself.
func (s Screen) PrivateSource(eco, name string) string {
	owner, pattern, owned := s.Policy.Owner(eco, name)
	source := owner.URL
	if !owned || pattern == everyName {
		source, pattern = proposed(eco, s.Config.User, name)
		// A scope that is sent to the default source says nothing of who publishes it.
		if source == s.Config.User[everyName] || slices.Contains(s.Config.Also, source) {
			return ""
		}
	}
	if strings.HasPrefix(pattern, everyName) || source == s.Config.Public {
		return ""
	}
	return source
}

// Knows reports whether the policy or the user's settings tell what kind of source a package has.
// They do not if only its approver's settings had that source, or if its lockfile chose it among the user's further ones.
func (s Screen) Knows(pkg manifest.Package) bool {
	eco := policy.Identify(pkg.PURL).Ecosystem
	known := slices.AppendSeq(append([]string{"", upstream.Direct, s.Config.Public}, s.Config.Also...), maps.Values(s.Config.User))
	for _, source := range s.Policy.SourcesOf(eco) {
		known = append(known, source.URL)
	}
	return slices.Contains(known, pkg.Source)
}

// consult returns the advisories about a package, and refuses known malware.
func (b *basis) consult(ctx context.Context, pkg manifest.Package) ([]osv.Advisory, error) {
	index, err := b.Feed.Index(ctx)
	if err != nil {
		return nil, err
	}
	advisories, err := Screen{Index: index, Policy: b.Policy, Config: b.Config}.Advisories(pkg)
	if err != nil || len(advisories) == 0 || !advisories[0].Malicious {
		return advisories, err
	}
	return advisories, refuseMalware(pkg, advisories[0])
}

func refuseMalware(pkg manifest.Package, record osv.Advisory) error {
	what := "it is"
	if record.Bundled != "" {
		inner := policy.Identify(record.Bundled)
		what = fmt.Sprintf("it bundles %s@%s, which is", inner.Name, inner.Version)
	}
	id := text.Line(record.ID)
	says := id
	if record.Summary != "" {
		says += ": " + text.Line(record.Summary)
	}
	return problem.Refuse("%s: %s known malware (%s)", pkg, what, says).
		Hint("use another version, or another package").
		Hint("if the name is your own, give it to your registry with a source block: provgate policy edit").
		Hint("if the record is wrong, add ignore = [%q] to the policy's advisories block", id)
}

// screen notes each pin's advisories, and returns the pins that may be fetched.
func (i *inspector) screen(ctx context.Context, pins []*ecosystem.Pin) (passed []*ecosystem.Pin, problems []error) {
	for _, pin := range pins {
		advisories, err := i.consult(ctx, pin.Package)
		pin.Advisories = advisories
		if pin.Refusal = i.spare(err); pin.Refusal != nil {
			problems = append(problems, pin.Refusal)
		} else {
			passed = append(passed, pin)
		}
	}
	return passed, problems
}
