package policy

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/manifest"
)

type packageRule struct {
	pattern    Pattern
	scripts    bool
	downgrade  bool
	minAge     *time.Duration
	evidence   []string
	rebuilds   int64
	repository string
	builder    string
	// repositoryByRebuild says that rebuilds must name the repository, and that it takes no provenance.
	repositoryByRebuild bool
}

// Owner returns the source that the policy gives a name, and the pattern by
// which it does. The most specific pattern wins.
func (p *Policy) Owner(ecosystem, name string) (owner Source, pattern string, found bool) {
	best := -1
	for _, source := range p.Sources {
		for _, owned := range source.Owns {
			specific := specificity(owned)
			if source.Ecosystem == ecosystem && specific > best && MatchesName(ecosystem, owned, name) {
				owner = source
				pattern = owned
				best = specific
			}
		}
	}
	return owner, pattern, best >= 0
}

// specificity ranks patterns by how many characters they spell out. An exact name beats a pattern that spells out as many.
func specificity(pattern string) int {
	if !strings.Contains(pattern, "*") {
		return 2*len(pattern) + 1
	}
	return 2 * len(strings.ReplaceAll(pattern, "*", ""))
}

// SourcesOf returns an ecosystem's sources.
func (p *Policy) SourcesOf(ecosystem string) []Source {
	return slices.DeleteFunc(slices.Clone(p.Sources), func(s Source) bool { return s.Ecosystem != ecosystem })
}

// AllowsScripts reports whether the package's install scripts may run.
func (p *Policy) AllowsScripts(purl string) bool {
	return p.excepts(purl, func(r packageRule) bool { return r.scripts })
}

// AllowsDowngrade reports whether the package may have less provenance than it last had.
func (p *Policy) AllowsDowngrade(purl string) bool {
	return p.excepts(purl, func(r packageRule) bool { return r.downgrade })
}

func (p *Policy) excepts(purl string, has func(packageRule) bool) bool {
	id := Identify(purl)
	return slices.ContainsFunc(p.packages, func(rule packageRule) bool { return has(rule) && rule.pattern.names(id) })
}

// Judge returns the reason why the policy refuses a package, if it does.
func (p *Policy) Judge(pkg manifest.Package, now time.Time) error {
	id := Identify(pkg.PURL)
	owner, pattern, owned := p.Owner(id.Ecosystem, id.Name)
	// A default source ("*") says where registry packages come from, and leaves commits and URLs alone.
	claimed := pkg.Source != "" || (pattern != "*" && !strings.HasPrefix(pkg.URL, "file:"))
	if owned && claimed && pkg.Source != owner.URL {
		return problem.Refuse("%s: source %q (%s) owns %s, but this one comes from %s", pkg, owner.Name, owner.URL, pattern, pkg.URL).
			Hint("lock it from its owner, then: provgate approve")
	}
	if pkg.Metadata {
		return nil
	}
	if id.Ecosystem == ImageEcosystem {
		return p.judgeImage(pkg)
	}
	for _, rule := range p.packages {
		if rule.pattern.Covers(id) {
			if err := rule.judge(pkg); err != nil {
				return err
			}
		}
	}
	return p.JudgeAge(pkg, now)
}

// JudgeAge refuses a release that is younger than min_age. A commit, URL or
// file was chosen by its content, is no release, and has no age.
func (p *Policy) JudgeAge(pkg manifest.Package, now time.Time) error {
	minAge := p.MinAge(pkg)
	age := now.Sub(pkg.Published)
	oldEnough := pkg.Published.Add(minAge).UTC().Format("2006-01-02 15:04 UTC")
	switch {
	case pkg.Source == "" || minAge == 0:
		return nil
	case (pkg.FirstSeen || pkg.LastModified) && slices.Contains(p.Approval.Undated, pkg.Source):
		return nil
	case pkg.LastModified && p.Approval.IgnoresLastModified:
		return problem.Refuse("%s: its age is that of a Last-Modified header, which the policy ignores", pkg).
			Hint("to start its clock: provgate approve")
	case age >= minAge && !pkg.Published.IsZero():
		return nil
	case pkg.FirstSeen:
		// This names no package, so that it reads the same for all of a source's.
		const reason = "packages of %s: it gives no dates, so each is as old as when it was first seen, and min_age is %s"
		return problem.Refuse(reason, pkg.Source, brief(minAge)).Hint("%s is old enough from %s", pkg, oldEnough).Allow("undated:" + pkg.Source)
	}
	event := "it was published"
	if pkg.LastModified {
		event = "its file was last modified"
	}
	return problem.Refuse("%s: %s %s ago, and min_age is %s", pkg, event, brief(max(age, 0)), brief(minAge)).
		Hint("it is old enough from %s", oldEnough).
		Allow("young:" + Identify(pkg.PURL).String())
}

// AllowsFilesAt reports whether a source may keep a file at an address on another host.
func (a Approval) AllowsFilesAt(address string) bool {
	return slices.ContainsFunc(a.FileHosts, func(base string) bool { return strings.HasPrefix(address, base+"/") })
}

// brief writes 24h for 24h0m0s, and 7d for 168h.
func brief(d time.Duration) string {
	if d >= 72*time.Hour && d%(24*time.Hour) == 0 {
		return fmt.Sprintf("%dd", d/(24*time.Hour))
	}
	if d < time.Minute {
		return d.Round(time.Second).String()
	}
	return strings.Replace(strings.TrimSuffix(d.Round(time.Minute).String(), "0s"), "h0m", "h", 1)
}

func (r packageRule) judge(pkg manifest.Package) error {
	refuse := func(format string, args ...any) error {
		return problem.Refuse("%s: the policy for %s requires %w", pkg, r.pattern, problem.Fail(format, args...)).
			Hint("choose a version that meets it, or change the rule: provgate policy edit")
	}
	demand := r.rebuildDemand()
	for _, kind := range r.evidence {
		if _, ok := pkg.Find(kind); ok {
			continue
		}
		lack := fmt.Errorf("%s evidence, and it is only %s", kind, strings.Join(EvidenceKinds(pkg), ", "))
		if kind == manifest.Rebuilt {
			lack = withRebuildHints(lack, demand, pkg)
		}
		return refuse("%w", lack)
	}
	if !demand.Met(pkg.Evidence) {
		return refuse("%w", withRebuildHints(demand.shortfall(pkg.Evidence), demand, pkg))
	}
	provenance, attested := pkg.Find(manifest.Attested)
	switch {
	case !r.needsProvenance():
	case !attested:
		return refuse("provenance, and it has none")
	case r.repository != "" && !Glob(strings.ToLower(r.repository), strings.ToLower(provenance.Repository)):
		return refuse("the repository %s, and it was built from %s", r.repository, provenance.Repository)
	// The builder named inside an attestation is the signer's own claim, so the certificate decides.
	case r.builder != "" && !Glob(r.builder, provenance.Signer) && !Glob(r.builder+"@*", provenance.Signer):
		return refuse("the builder %s, and it was signed by %s", r.builder, provenance.Signer)
	}
	return nil
}

func (r packageRule) needsProvenance() bool {
	return r.builder != "" || slices.Contains(r.evidence, manifest.Attested) || (r.repository != "" && !r.repositoryByRebuild)
}

func withRebuildHints(lack error, demand RebuildDemand, pkg manifest.Package) error {
	if pkg.Source == "" {
		return lack
	}
	return problem.Fail("%w", lack).Hint("to rebuild it: %s", demand.Command(pkg)).
		Hint("to rebuild all of a project's packages: provgate rebuild --all; then approve again")
}

// EvidenceKinds lists what is known about a package, weakest first.
func EvidenceKinds(pkg manifest.Package) []string {
	kinds := []string{manifest.Pinned}
	for _, e := range pkg.Evidence {
		kinds = append(kinds, e.Kind)
	}
	return slices.Compact(kinds)
}

// MinAge returns how old a package must be.
func (p *Policy) MinAge(pkg manifest.Package) time.Duration {
	id := Identify(pkg.PURL)
	minAge := p.Approval.MinAge
	if owner, _, owned := p.Owner(id.Ecosystem, id.Name); owned && owner.minAge != nil {
		minAge = *owner.minAge
	}
	for _, rule := range p.packages { // the last match wins, and allow appends
		if rule.minAge != nil && rule.pattern.names(id) {
			minAge = *rule.minAge
		}
	}
	return minAge
}

// SortScripts sorts purls that have install scripts by whether the policy lets them run.
func (p *Policy) SortScripts(scripted []string) (allowed, skipped []string) {
	for _, purl := range scripted {
		if p.AllowsScripts(purl) {
			allowed = append(allowed, purl)
		} else {
			skipped = append(skipped, purl)
		}
	}
	return allowed, skipped
}
