// Package osv reads advisories in the OSV format.
//
// [Open] returns the [Feed] that a policy names, and [Feed.Index] looks releases up in a copy of it that is kept on disk.
// [Read] turns a file, folder or zip of records into purl patterns, ready to be revoked. Records of ordinary
// vulnerabilities are only counted there: a revocation stops every run that uses the package, which is too blunt for those.
package osv

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/text"
)

type record struct {
	ID, Withdrawn, Summary string
	Aliases                []string
	Affected               []affected
	// Each database fills this in as it likes, so no type is taken for granted.
	DatabaseSpecific struct {
		CWEs     any `json:"cwe_ids"`
		Severity any
	} `json:"database_specific"`
}

type affected struct {
	Package  struct{ Ecosystem, Name string }
	Versions []string
	Ranges   []struct {
		Type   string
		Events []event
	}
}

// An event has one of its fields.
type event struct {
	Introduced, Fixed string
	LastAffected      string `json:"last_affected"`
}

// order sorts events as OSV's evaluation does. At one version, a fix ends a range before the next begins.
func order(ecosystem string) func(a, b event) int {
	place := func(e event) (version string, rank int) {
		version = cmp.Or(e.Fixed, e.Introduced, e.LastAffected)
		return version, slices.Index([]string{e.Fixed, e.Introduced, e.LastAffected}, version)
	}
	return func(a, b event) int {
		aVersion, aRank := place(a)
		bVersion, bRank := place(b)
		switch {
		case a.Introduced == fromTheStart:
			return -1
		case b.Introduced == fromTheStart:
			return 1
		}
		return cmp.Or(policy.CompareVersions(ecosystem, aVersion, bVersion), aRank-bRank)
	}
}

// fromTheStart comes before every version, a prerelease of 0 too.
const fromTheStart = "0"

// purlTypes lists the ecosystems whose OSV name is not their purl type.
var purlTypes = map[string]string{"go": "golang", "crates.io": "cargo", "rubygems": "gem", "packagist": "composer", "debian": "deb"}

// indexed lists the ecosystems whose records an index keeps. Most of a whole feed is about others.
var indexed = []string{"npm", "pypi", "golang", "cargo", "maven", "deb"}

// Read returns a purl pattern for each malicious release, with its record's ID.
// name is a JSON file, or a folder or zip of them, each of at most limit bytes. skipped counts the other records.
func Read(name string, limit int64) (malicious map[string]string, skipped int, err error) {
	malicious = map[string]string{}
	records := reader{fileLimit: limit}
	// Whoever names a file wants all of it revoked, so only what is no record at all may be passed over.
	records.odd = func(err error) error {
		if errors.Is(err, errNoID) {
			return nil
		}
		return err
	}
	records.visit = func(r *record) error {
		if !r.malicious() {
			skipped++
			return nil
		}
		if err := r.check(); err != nil {
			return err
		}
		for _, a := range r.Affected {
			for _, pattern := range a.patterns() {
				malicious[pattern] = r.ID
			}
		}
		return nil
	}
	if err = records.read(name); err == nil && len(malicious) == 0 {
		err = fmt.Errorf("%s has no record of a malicious package", name)
	}
	return malicious, skipped, err
}

func (r *record) malicious() bool {
	const embeddedMaliciousCode = "CWE-506"
	weaknesses, _ := r.DatabaseSpecific.CWEs.([]any)
	return r.Withdrawn == "" && (slices.Contains(weaknesses, any(embeddedMaliciousCode)) ||
		slices.ContainsFunc(append(r.Aliases, r.ID), func(id string) bool { return strings.HasPrefix(id, "MAL-") }))
}

// check finds fault with a record of malware that could match nothing.
func (r *record) check() error {
	for _, a := range r.Affected {
		for _, pattern := range a.patterns() {
			if policy.Identify(pattern).Name == "" || a.Package.Ecosystem == "" || strings.Contains(pattern, " ") {
				return fmt.Errorf("record %s does not name a package (%s)", r.ID, pattern)
			}
		}
	}
	return nil
}

// ecosystem returns the purl type, and what follows a colon, such as the 12 of Debian:12.
func (a affected) ecosystem() (purlType, suffix string) {
	name, suffix, _ := strings.Cut(strings.ToLower(a.Package.Ecosystem), ":")
	return cmp.Or(purlTypes[name], name), suffix
}

// debianRelease finds the 12 in a version such as 7.88.1-10+deb12u5.
var debianRelease = text.Pattern(`[+~](?:deb|bpo)(\d+)`)

// normalised returns an affected package in the terms that identify gives. Only Debian's records are each for one release.
func (a affected) normalised() (_ affected, release string) {
	ecosystem, release := a.ecosystem()
	if ecosystem != "deb" {
		return a, ""
	}
	a.Package.Name = "debian/" + a.Package.Name
	for i, version := range a.Versions {
		a.Versions[i] = withoutEpoch(version)
	}
	for _, r := range a.Ranges {
		for i, e := range r.Events {
			r.Events[i] = event{withoutEpoch(e.Introduced), withoutEpoch(e.Fixed), withoutEpoch(e.LastAffected)}
		}
	}
	return a, release
}

// identify reads a purl. release is that of Debian for which the version was made, if the version tells.
func identify(purl string) (id policy.Pattern, release string) {
	if id = policy.Identify(purl); id.Ecosystem != "deb" {
		return id, ""
	}
	id.Version = withoutEpoch(id.Version)
	if found := debianRelease().FindStringSubmatch(id.Version); found != nil {
		release = found[1]
	}
	return id, release
}

// withoutEpoch is needed because a manifest has the version from a .deb file's name, which leaves the epoch out.
func withoutEpoch(version string) string { return version[strings.Index(version, ":")+1:] }

// A span is a range of affected versions.
type span struct {
	// Bounds is written as in a policy.Pattern, and is empty for all versions.
	Bounds string `json:"b,omitzero"`
	Fixed  string `json:"f,omitzero"`
}

func (a affected) spans() (spans []span) {
	ecosystem, _ := a.ecosystem()
	for _, r := range a.Ranges {
		if r.Type == "GIT" {
			continue
		}
		var bounds []string
		open := false
		for _, e := range slices.SortedStableFunc(slices.Values(r.Events), order(ecosystem)) {
			switch {
			case e.Introduced != "" && !open:
				bounds = nil
				open = true
				if e.Introduced != fromTheStart {
					bounds = []string{">=" + e.Introduced}
				}
			case e.Fixed != "" && open:
				spans = append(spans, span{strings.Join(append(bounds, "<"+e.Fixed), ","), e.Fixed})
				open = false
			case e.LastAffected != "" && open:
				spans = append(spans, span{Bounds: strings.Join(append(bounds, "<="+e.LastAffected), ",")})
				open = false
			}
		}
		if open {
			spans = append(spans, span{Bounds: strings.Join(bounds, ",")})
		}
	}
	return spans
}

// patterns returns what a record of malware covers. If it gives no version, that is all of them.
func (a affected) patterns() (patterns []string) {
	versions := slices.Clone(a.Versions)
	for _, s := range a.spans() {
		versions = append(versions, s.Bounds)
	}
	if len(versions) == 0 {
		versions = []string{""}
	}
	ecosystem, _ := a.ecosystem()
	for _, version := range versions {
		patterns = append(patterns, policy.Pattern{Ecosystem: ecosystem, Name: a.Package.Name, Version: version}.String())
	}
	return patterns
}
