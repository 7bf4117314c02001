package approve

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/osv"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/manifest"
)

// The gravest comes first.
const (
	gravityRefused = iota
	gravityAdvisory
	gravityHidden
	gravityLookalike
	gravityLost
	gravityPublisher
	gravityCode
	gravityAddress
	gravityScript
	gravityMild
	gravityLicence
	gravityNone
)

// A reviewer words what has been found out about the releases of one request.
type reviewer struct {
	*basis
	twins twins
	// neededBy maps each release to the one before it on a shortest way from the project, which is "".
	neededBy map[string]string
}

func (c *Checker) reviewer(plan []byte) reviewer {
	var needs map[string][]string
	if plan != nil {
		needs, _ = c.Ecosystem.Dependencies(plan) // without them, no path is shown
	}
	r := reviewer{basis: c.basis, twins: c.twinsIn(needs), neededBy: map[string]string{}}
	for queue := []string{""}; len(queue) > 0; queue = queue[1:] {
		for _, next := range needs[queue[0]] {
			if _, reached := r.neededBy[next]; !reached && next != "" {
				r.neededBy[next] = queue[0]
				queue = append(queue, next)
			}
		}
	}
	return r
}

func (r reviewer) pathTo(release string) (path []string) {
	for _, reached := r.neededBy[release]; reached && release != ""; release = r.neededBy[release] {
		id := policy.Identify(release)
		path = append(path, manifest.Package{Name: id.Name, Version: id.Version}.String())
	}
	slices.Reverse(path)
	return path
}

// review describes a release by those of its artifacts that are in question. from is the version that it replaces, if any.
func (r reviewer) review(pins []*ecosystem.Pin, from string) (Reviewed, []Remark) {
	first := pins[0]
	reviewed := Reviewed{
		Package: first.String(), PURL: first.Release(), Name: first.Name, Version: first.Version, From: from, ApprovedBefore: true,
		NewName: len(r.history.versions(r.Ecosystem.Name(), first.Name)) == 0, Path: r.pathTo(first.Release()),
	}
	var about ecosystem.About
	var remarks []Remark
	for _, pin := range pins {
		reviewed.ApprovedBefore = reviewed.ApprovedBefore && r.approvedBefore(pin)
		reviewed.Scripts = ecosystem.Union(reviewed.Scripts, pin.Scripts)
		reviewed.Facts = ecosystem.Union(reviewed.Facts, pin.Facts)
		if pin.Checked {
			reviewed.Evidence = appendNew(reviewed.Evidence, policy.EvidenceKinds(pin.Package)...)
		}
		// A file that was added to an old release is as young as that file.
		if pin.Published.After(reviewed.Published) {
			reviewed.Published = pin.Published
			reviewed.FirstSeen = pin.FirstSeen
		}
		if pin.Refusal != nil {
			reviewed.Refusal = pin.Refusal.Error()
			reason := strings.TrimPrefix(strings.TrimPrefix(reviewed.Refusal, "refused "), pin.String()+": ")
			remarks = append(remarks, Remark{pin.String(), "is refused: " + reason, gravityRefused})
		}
		if reviewed.Advisories == nil {
			reviewed.Advisories = pin.Advisories // they go by the release
		}
		about = about.Or(aboutOf(pin))
		remarks = appendNew(remarks, r.remarks(pin)...)
	}
	reviewed.NewName = reviewed.NewName && !reviewed.ApprovedBefore
	reviewed.Publisher = about.Publisher
	reviewed.Author = about.Author
	reviewed.Licence = about.Licence
	remarks = append(remarks, r.compare(&reviewed, first)...)
	slices.SortStableFunc(remarks, byGravity)
	for _, remark := range remarks {
		reviewed.addConcern(remark)
	}
	return reviewed, remarks
}

// addConcern puts a remark after those that are as grave.
func (r *Reviewed) addConcern(remark Remark) {
	at, _ := slices.BinarySearch(r.gravities, remark.gravity+1)
	r.gravities = slices.Insert(r.gravities, at, remark.gravity)
	r.Concerns = slices.Insert(r.Concerns, at, remark.Reason)
}

func (r Reviewed) gravity() int {
	if len(r.gravities) == 0 {
		return gravityNone
	}
	return r.gravities[0]
}

func appendNew[T comparable](list []T, items ...T) []T {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

func (r reviewer) approvedBefore(pin *ecosystem.Pin) bool {
	if past, known := r.history.Packages[pin.PURL]; known {
		return cmp.Or(pin.Digest, past.Digest) == past.Digest
	}
	return slices.ContainsFunc(r.history.versions(r.Ecosystem.Name(), pin.Name), func(past pastPackage) bool {
		return past.Digest == pin.Digest
	})
}

// readAbout notes what an archive that is open anyway says of itself, unless its source has said it all or no review follows.
func (b *basis) readAbout(pin *ecosystem.Pin, files *treestore.Unit) {
	describe := b.Ecosystem.Traits().Describe
	if known := aboutOf(pin); describe != nil && !b.OnlyReuses && (known.Publisher == "" || known.Licence == "") {
		pin.About = describe(files)
	}
}

// aboutOf prefers the source's word to the archive's. Where the source names no publisher, provenance may.
func aboutOf(pin *ecosystem.Pin) ecosystem.About {
	var listed ecosystem.About
	if pin.Listed != nil {
		listed = pin.Listed.About
	}
	return listed.Or(builtFrom(pin.Package)).Or(pin.About)
}

func builtFrom(pkg manifest.Package) ecosystem.About {
	provenance, _ := pkg.Find(manifest.Attested)
	return ecosystem.About{Publisher: provenance.Repository}
}

// compare holds a release against the one that it follows. What is unknown of either is no difference.
func (r reviewer) compare(reviewed *Reviewed, pin *ecosystem.Pin) (remarks []Remark) {
	approved := slices.DeleteFunc(slices.Clone(r.history.versions(r.Ecosystem.Name(), pin.Name)), func(p pastPackage) bool {
		return p.Metadata || p.Version == pin.Version || (reviewed.From != "" && p.Version != reviewed.From)
	})
	past := predecessor(approved, pin.Package)
	if past.PURL == "" && len(approved) > 0 && reviewed.From != "" {
		past = approved[0] // it is a step back, or another kind of file
	}
	version := cmp.Or(reviewed.From, past.Version)
	if version == "" || !pin.Checked {
		return nil
	}
	remark := func(gravity int, format string, args ...any) {
		remarks = append(remarks, Remark{pin.String(), fmt.Sprintf(format, args...), gravity})
	}
	var listed ecosystem.About
	if pin.Listed != nil {
		listed = pin.Listed.Earlier[version]
	}
	before := listed.Or(builtFrom(past.Package))
	reviewed.Earlier = &Earlier{Version: version, Publisher: before.Publisher, Licence: before.Licence}
	if differ(before.Publisher, reviewed.Publisher) {
		remark(gravityPublisher, "has another publisher: %s, where %s had %s", reviewed.Publisher, version, before.Publisher)
	}
	if differ(before.Licence, reviewed.Licence) {
		remark(gravityLicence, "has another licence: %s, where %s had %s", reviewed.Licence, version, before.Licence)
	}
	if past.PURL == "" {
		return remarks
	}
	had := policy.EvidenceKinds(past.Package)
	reviewed.Earlier.Gained = without(reviewed.Evidence, had)
	reviewed.Earlier.Lost = without(had, reviewed.Evidence)
	if lost := reviewed.Earlier.Lost; len(lost) > 0 {
		remark(gravityLost, "has lost evidence that %s had: %s", version, strings.Join(lost, ", "))
	}
	if len(pin.Scripts) > 0 && len(past.Scripts) == 0 {
		remark(gravityPublisher, "has gained an install script since %s", version)
	}
	return remarks
}

func differ(a, b string) bool { return a != "" && b != "" && !strings.EqualFold(a, b) }

func without(list, others []string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(item string) bool { return slices.Contains(others, item) })
}

func (r reviewer) remarks(pin *ecosystem.Pin) (remarks []Remark) {
	remark := func(gravity int, format string, args ...any) {
		remarks = append(remarks, Remark{pin.String(), fmt.Sprintf(format, args...), gravity})
	}
	if !pin.Registry {
		remark(gravityAddress, "comes from %s, not from a registry", pin.URL)
	} else if twin := r.twins.of(pin); twin != "" {
		remark(gravityLookalike, "is a new name that looks like the approved %s", twin)
	}
	for _, advisory := range pin.Advisories {
		gravity := gravityAdvisory
		if advisory.Severity == "low" || advisory.Severity == "moderate" {
			gravity = gravityMild
		}
		remark(gravity, "has the advisory %s", wordAdvisory(advisory))
	}
	for _, reason := range pin.Remarks {
		remark(gravityScript, "%s", reason)
	}
	if len(pin.Scripts) == 0 || pin.Foreign {
		return remarks
	}
	fate := "will not run"
	if r.Policy.AllowsScripts(pin.PURL) {
		fate = "will run, confined"
	}
	// A native addon's build is implied by a file, so metadata need not list it.
	if pin.Listed != nil && slices.ContainsFunc(pin.Scripts, func(script string) bool {
		return !slices.Contains(pin.Listed.Scripts, script) && script != ecosystem.ImpliedBuild
	}) {
		remark(gravityHidden, "has an install script that the registry's metadata hides (%s); it %s", strings.Join(pin.Scripts, "; "), fate)
	} else {
		remark(gravityScript, "has an install script (%s); it %s", strings.Join(pin.Scripts, "; "), fate)
	}
	return remarks
}

func wordAdvisory(a osv.Advisory) string {
	words := a.ID
	add := func(format, value string) {
		if value != "" {
			words += fmt.Sprintf(format, value)
		}
	}
	add(" (%s)", a.Severity)
	add(" in the bundled %s", a.Bundled)
	add(": %s", a.Summary)
	add("; fixed in %s", a.Fixed)
	return words
}

func byGravity(a, b Remark) int { return a.gravity - b.gravity }

// byRisk puts first what is not approved, then the gravest concern, what nobody has looked at, what the project chose, and the youngest.
func byRisk(a, b Reviewed) int {
	first := func(a, b bool) int {
		rank := map[bool]int{true: -1}
		return rank[a] - rank[b]
	}
	day := func(r Reviewed) string { return r.Published.Format("20060102") }
	return cmp.Or(
		first(!a.Approved, !b.Approved),
		a.gravity()-b.gravity(),
		first(!a.ApprovedBefore, !b.ApprovedBefore),
		first(a.NewName, b.NewName),
		first(len(a.Path) == 1, len(b.Path) == 1),
		strings.Compare(day(b), day(a)),
		strings.Compare(a.PURL, b.PURL),
	)
}

// earlierVersions returns those that a pin may be compared with, so that its source is asked about them in the same request.
func (b *basis) earlierVersions(pin *ecosystem.Pin) []string {
	versions := map[string]bool{}
	for _, past := range b.history.versions(b.Ecosystem.Name(), pin.Name) {
		versions[past.Version] = true
	}
	return ecosystem.Union(pin.Earlier, slices.Collect(maps.Keys(versions)))
}
