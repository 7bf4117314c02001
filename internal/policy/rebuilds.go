package policy

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/chain"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/manifest"
)

// A RebuildDemand says how many artifact keys must have rebuilt an artifact. Its zero demands nothing.
type RebuildDemand struct {
	Count int64
	// Repository, if set, is a pattern for where each of them must have fetched the source.
	Repository string
}

// Counted returns how many keys' rebuilds count. A key that signed the artifact as its maker is not among them.
func (d RebuildDemand) Counted(evidence []manifest.Evidence) int64 {
	rebuilders := map[string]bool{}
	for _, e := range evidence {
		maker := func(other manifest.Evidence) bool { return other.Signer == e.Signer && other.Kind != manifest.Rebuilt }
		if e.Kind == manifest.Rebuilt && d.takes(e) && !slices.ContainsFunc(evidence, maker) {
			rebuilders[e.Signer] = true
		}
	}
	return int64(len(rebuilders))
}

func (d RebuildDemand) takes(e manifest.Evidence) bool {
	return d.Repository == "" || (e.PredicateType == chain.FetchedRebuild && matchesRepository(d.Repository, e.Repository))
}

// Met reports whether the evidence has enough rebuilds that count.
func (d RebuildDemand) Met(evidence []manifest.Evidence) bool { return d.Counted(evidence) >= d.Count }

// Source returns the address to rebuild from, or "" unless the demand names one repository.
func (d RebuildDemand) Source() string {
	address := strings.TrimPrefix(d.Repository, "git+")
	switch {
	case address == "" || strings.Contains(address, "*"):
		return ""
	case !strings.Contains(address, ":"):
		return "https://" + address
	}
	return address
}

// shortfall words an unmet demand, to follow "requires".
func (d RebuildDemand) shortfall(evidence []manifest.Evidence) error {
	wanted := text.Count(int(d.Count), "independent rebuild")
	if d.Repository != "" {
		wanted += " from " + d.Repository
	}
	lack := problem.Fail("%s, and it has %d", wanted, d.Counted(evidence))
	for _, e := range where(evidence, func(e manifest.Evidence) bool { return e.Kind == manifest.Rebuilt && !d.takes(e) }) {
		if e.PredicateType == chain.FetchedRebuild {
			lack = lack.Hint("the rebuild by %s does not count: it is from %s", e.Signer, e.Repository)
		} else {
			lack = lack.Hint("the rebuild by %s does not count: its commit was not fetched from a repository's branches or tags", e.Signer)
		}
	}
	return lack
}

// Command returns the command line that rebuilds a registry's package as the demand wants it.
func (d RebuildDemand) Command(pkg manifest.Package) string {
	args := []string{"rebuild", ArtifactPURL(pkg)}
	if source := d.Source(); source != "" {
		args = append(args, "--source", source)
	}
	return problem.Command(args...)
}

// ArtifactPURL returns the purl, as people type it, of one file of a registry's release.
func ArtifactPURL(pkg manifest.Package) string {
	purl := Identify(pkg.PURL).String()
	if pkg.File != "" {
		purl += "?file_name=" + url.QueryEscape(pkg.File)
	}
	return purl
}

// RebuildDemandOf sums up the package blocks that cover a purl: their highest count, and their narrowest repository.
// It says what to build. [Policy.Judge] holds a package against each block by itself.
func RebuildDemandOf(p *Policy, purl string) (all RebuildDemand) {
	id := Identify(purl)
	for _, rule := range p.packages {
		if !rule.pattern.Covers(id) {
			continue
		}
		demand := rule.rebuildDemand()
		all.Count = max(all.Count, demand.Count)
		if demand.Repository != "" && (all.Source() == "" || demand.Source() != "") {
			all.Repository = demand.Repository
		}
	}
	return all
}

func (r packageRule) rebuildDemand() RebuildDemand {
	demand := RebuildDemand{Count: r.rebuilds}
	if slices.Contains(r.evidence, manifest.Rebuilt) {
		demand.Count = max(demand.Count, 1)
	}
	if r.repositoryByRebuild {
		demand.Repository = r.repository
	}
	return demand
}

// namesRebuildAndRepository reports whether byRebuildKey can apply to the block.
func (r packageRule) namesRebuildAndRepository() bool {
	return r.repository != "" && slices.Contains(r.evidence, manifest.Rebuilt)
}

// byRebuildKey says that a package block's repository is shown by rebuilds. Without it, provenance must name the repository.
// The first release read every block in that way, so the meaning is written into the text that is signed.
const byRebuildKey = "repository_by_rebuild"

// MarkRebuilds returns a policy's text as it would be signed in place of another: each package block that
// has come to demand a rebuild and a repository gains byRebuildKey. A block that is signed without the key stays as it is.
func MarkRebuilds(draft []byte, signed *Policy) []byte {
	parsed, parseErr := Parse("sandbox.hcl", draft)
	top, syntaxErr := syntax("sandbox.hcl", draft)
	if parseErr != nil || syntaxErr != nil {
		return draft // it cannot be signed
	}
	rules := parsed.packages
	// Going backwards keeps the places of the blocks that are still to come.
	for _, block := range slices.Backward(top.body.Blocks) {
		if block.Type != "package" {
			continue
		}
		rule := rules[len(rules)-1]
		rules = rules[:len(rules)-1]
		isSigned := slices.ContainsFunc(signed.packages, func(old packageRule) bool {
			return old.pattern == rule.pattern && old.namesRebuildAndRepository() && !old.repositoryByRebuild
		})
		if rule.namesRebuildAndRepository() && !isSigned && block.Body.Attributes[byRebuildKey] == nil {
			draft = addLine(draft, block, 0, byRebuildKey+" = true")
		}
	}
	return draft
}

// checkRebuildable reports a repository that no rebuild could ever name.
func checkRebuildable(b *block, pattern string) {
	if _, ok := parseRepository(pattern); !ok {
		b.fail(b.at, problem.Fail("%q is no repository's address", pattern).Hint(`write it like "https://git.acme.test/acme/scanner"`))
	}
}

// readRebuildDemand reads a plugin block's. If its evidence has a rebuild, it takes the repository over from the signers.
func readRebuildDemand(b *block, signed *Demand) (demand RebuildDemand) {
	b.count("rebuilds", &demand.Count)
	b.list("evidence", func(kind string) error {
		if !strings.EqualFold(kind, manifest.Rebuilt) {
			return problem.Fail("a plugin's evidence can only be %q", manifest.Rebuilt).
				Hint("to demand provenance, name its signer and write provenance = true")
		}
		demand.Count = max(demand.Count, 1)
		demand.Repository = signed.Repository
		return nil
	})
	if demand.Repository == "" {
		return demand
	}
	checkRebuildable(b, demand.Repository)
	if !signed.Provenance && signed.Builder == "" {
		signed.Repository = ""
	}
	return demand
}

func (d RebuildDemand) describe(f facts, what string) {
	f.atLeast(what, d.Count, "rebuild")
	if d.Repository != "" {
		f.atLeast(fmt.Sprintf("%s from %s", what, d.Repository), d.Count, "rebuild")
	}
}
