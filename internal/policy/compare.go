package policy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/provgate/provgate/manifest"
)

// A Difference is one way in which two policies differ.
type Difference struct {
	Widened bool   `json:"widened"`
	Text    string `json:"text"`
}

// A fact is one thing that a policy says. Its text is exact: two facts with the same text mean the same.
type fact struct {
	text string
	// width is above 0 if the fact permits, and below 0 if it restricts, compared with saying nothing.
	width int
	// A fact that gives an amount has it as shown, and as a looseness that grows with what it lets through.
	shown     string
	looseness int64
	// within names the fact that this one is a detail of, if any.
	within string
}

// facts are keyed by their text or, if they give an amount, by its name.
type facts map[string]fact

func (f facts) permit(format string, args ...any) string { return f.say(1, "", format, args...) }

func (f facts) restrict(format string, args ...any) string { return f.say(-1, "", format, args...) }

func (f facts) say(width int, within, format string, args ...any) string {
	text := fmt.Sprintf(format, args...)
	f[text] = fact{text: text, width: width, within: within}
	return text
}

func (f facts) amount(name string, width int, looseness int64, value any) {
	shown := fmt.Sprint(value)
	f[name] = fact{text: name + " is " + shown, width: width, shown: shown, looseness: looseness}
}

// bound is a restriction that loosens as its limit grows. A limit of 0 is none.
func (f facts) bound(name string, limit int64, shown any) {
	if limit > 0 {
		f.amount(name, -1, limit, shown)
	}
}

// period is a bound on a time that every policy has, and for which 0 is the tightest.
func (f facts) period(name string, d time.Duration) { f.amount(name, -1, int64(d), exactTime(d)) }

// atLeast is a restriction that tightens as its count grows. If several blocks give one, all must be met.
func (f facts) atLeast(what string, count int64, noun string) {
	name := fmt.Sprintf("the least number of %ss for %s", noun, what)
	if count > -f[name].looseness {
		f.amount(name, -1, -count, count)
	}
}

func (f facts) minAge(name string, age, usual time.Duration) {
	f.amount(name, cmp.Compare(usual, age), -int64(age), exactTime(age))
}

// exactTime is brief, unless that would round.
func exactTime(d time.Duration) string {
	if parsed, err := ParseDuration(brief(d)); err == nil && parsed == d {
		return brief(d)
	}
	return d.String()
}

func exactSize(bytes int64) string {
	rounded := humanize.IBytes(uint64(bytes))
	if parsed, err := humanize.ParseBytes(rounded); err == nil && parsed == uint64(bytes) {
		return rounded
	}
	return fmt.Sprintf("%d bytes", bytes)
}

// Compare lists what changes from one policy to another, widened rights first.
func Compare(before, after *Policy) (differences []Difference) {
	old := before.facts()
	now := after.facts()
	keys := maps.Clone(old)
	maps.Copy(keys, now)
	for key, f := range keys {
		was, existed := old[key]
		is, exists := now[key]
		// A detail of something that came or went as a whole is no news of its own.
		if was.text == is.text || (f.within != "" && old[f.within].text != now[f.within].text) {
			continue
		}
		switch {
		case !exists:
			differences = append(differences, Difference{was.width < 0, "no longer: " + was.text})
		case !existed:
			differences = append(differences, Difference{is.width > 0, is.text})
		default:
			differences = append(differences, Difference{is.looseness > was.looseness, is.text + " (before: " + was.shown + ")"})
		}
	}
	slices.SortFunc(differences, func(a, b Difference) int {
		return cmp.Or(cmp.Compare(fmt.Sprint(b.Widened), fmt.Sprint(a.Widened)), cmp.Compare(a.Text, b.Text))
	})
	return differences
}

func (p *Policy) facts() facts {
	f := facts{}
	p.describeAges(f)
	p.Approval.describe(f)
	describeTeam(f, p)
	f.period("the time between refreshes", p.Trust.Refresh)
	f.period("the life of a timestamp", p.Trust.ValidFor)
	for name, limit := range map[string]int64{
		"document": p.Limits.Document, "packages": p.Limits.Packages, "artifact": p.Limits.Artifact,
		"unpacked": p.Limits.Unpacked, "entries": p.Limits.Entries, "ratio": p.Limits.Ratio,
	} {
		f.bound("the limit on "+name, limit, limit)
	}
	f.atLeast("a verified build", p.Rebuilds, "rebuild")
	for _, source := range p.Sources {
		source.describe(f)
	}
	describeSourceTies(f, p.Sources)
	for _, rule := range p.packages {
		rule.describe(f)
	}
	for name, value := range map[string]string{
		"trusted_root": p.Sigstore.TrustedRoot, "registry_keys": p.Sigstore.RegistryKeys,
		"tuf_root": p.Sigstore.TUFRoot, "tuf_url": p.Sigstore.TUFURL,
	} {
		if value != "" {
			f.permit("evidence is checked with the %s %s", name, manifest.Sum([]byte(value)))
		}
	}
	describeUnsigned(f, p.Images)
	for _, image := range signedImages(p.Images) {
		image.describe(f, "an image of "+image.String())
		if image.Signatures != "" {
			f.permit("an image of %s may have its signatures in %s", image, image.Signatures)
		}
	}
	describeImageTies(f, signedImages(p.Images))
	for _, digest := range p.Runsc.digests {
		f.permit("the runsc binary may be %s", digest)
	}
	for name, host := range p.Hosts {
		if host.CA != nil {
			f.permit("%s may be certified by CA %s", name, manifest.Sum(host.CA))
			f.restrict("%s has a pinned CA", name)
		}
		if host.Header != "" {
			f.permit("%s is sent $%s in the header %s, after %q", name, host.Env, host.Header, host.Prefix)
		}
	}
	for name, profile := range p.profiles {
		profile.describe(f, fmt.Sprintf("profile %q", name))
	}
	if _, own := p.profiles[AgentProfile]; !own {
		f.restrict("profile %q is the built-in one, which hides the project's secrets", AgentProfile)
	}
	for name, plugin := range p.plugins {
		plugin.describe(f, fmt.Sprintf("plugin %q", name))
	}
	for _, project := range p.projects {
		who := "every project"
		if project.dir != everyProject {
			who = "the project in " + quoteIfSpaced(project.dir)
		}
		if project.grants.Name != DefaultProfile {
			who += fmt.Sprintf(", under profile %q,", project.grants.Name)
		}
		project.grants.describe(f, who)
	}
	return f
}

// quoteIfSpaced keeps a folder's name from reading as the rest of a sentence.
func quoteIfSpaced(dir string) string {
	if strings.Contains(dir, " ") {
		return strconv.Quote(dir)
	}
	return dir
}

func (a Approval) describe(f facts) {
	f.period("valid_for", a.ValidFor)
	if a.IgnoresLastModified {
		f.restrict("Last-Modified gives no package an age")
	}
	for _, source := range a.Undated {
		f.permit("packages that the index of %s does not date need no age", source)
	}
	for _, host := range a.FileHosts {
		f.permit("sources may keep their files at %s", host)
	}
}

func (s Source) describe(f facts) {
	if len(s.Owns) == 0 {
		f.permit("%s source %q is %s, and owns no names", s.Ecosystem, s.Name, s.URL)
	}
	for _, pattern := range s.Owns {
		within := f.permit("%s names %s come from %s", s.Ecosystem, pattern, s.URL)
		f.say(1, within, "the source of %s names %s is called %q", s.Ecosystem, pattern, s.Name)
		f.restrict("%s names %s have one owner", s.Ecosystem, pattern)
	}
}

func (r packageRule) describe(f facts) {
	if r.scripts {
		f.permit("%s may run its install scripts, confined", r.pattern)
	}
	if r.downgrade {
		f.permit("%s may have less provenance than before", r.pattern)
	}
	for _, kind := range r.evidence {
		f.restrict("%s needs %s evidence", r.pattern, kind)
	}
	f.atLeast(r.pattern.String(), r.rebuilds, "rebuild")
	if r.repositoryByRebuild {
		r.rebuildDemand().describe(f, r.pattern.String())
	}
	if r.repository != "" && r.needsProvenance() {
		f.restrict("%s must be built from %s", r.pattern, r.repository)
	}
	if r.builder != "" {
		f.restrict("%s must be built by %s", r.pattern, r.builder)
	}
}

func (p *Profile) describe(f facts, who string) {
	for _, grant := range p.Granted() {
		f.permit("%s has %s", who, grant)
	}
	for _, hidden := range p.Hidden {
		f.restrict("%s has %s", who, hidden)
	}
	if p.Runtime != "" {
		f.restrict("%s runs under %s", who, p.Runtime)
	}
	for _, name := range p.Scratch {
		f.permit("%s has the scratch folder %s", who, name)
	}
	for _, chain := range p.Chains {
		within := f.restrict("%s narrows chain %q", who, chain.Pattern)
		for _, c := range chain.Capabilities {
			f.say(1, within, "chain %q of %s keeps %s", chain.Pattern, who, c)
		}
	}
	if p.Syscalls != nil {
		within := f.restrict("%s has a list of system calls", who)
		for _, name := range p.Syscalls {
			f.say(1, within, "%s may call %s", who, name)
		}
	}
	f.bound("the time limit of "+who, int64(p.Time), p.Time)
	f.bound("the memory limit of "+who, p.Memory, exactSize(p.Memory))
	f.bound("the process limit of "+who, p.Processes, p.Processes)
}
