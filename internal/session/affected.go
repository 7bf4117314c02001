package session

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/osv"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

// A Survey says which approved packages have advisories.
type Survey struct {
	// Manifests counts the approvals that stand, and Artifacts the distinct files in them.
	Manifests int `json:"manifests"`
	Artifacts int `json:"artifacts"`
	// Findings has the worst first.
	Findings []*Finding `json:"findings"`
}

// A Finding is one approved release with its advisories.
type Finding struct {
	PURL       string         `json:"purl"`
	Source     string         `json:"source,omitzero"`
	Advisories []osv.Advisory `json:"advisories"`
	// Revoked says that none of its approved files can be used any more.
	Revoked bool `json:"revoked"`
	// UnknownSource says that its source might be a private one, and its name then only the same as the advisory's.
	UnknownSource bool      `json:"unknownSource,omitzero"`
	Projects      []*Holder `json:"projects"`
	// Revocations are those that would end its use, if it is malware and still usable.
	Revocations []string `json:"-"`

	// usable holds the digests of its files that are not revoked.
	usable  []string
	holders map[string]*Holder
}

// A Holder is a project, or whatever else has manifests under one name.
type Holder struct {
	Name string `json:"name"`
	// Manifests counts those that hold the release, and Newest is the key of the last of them.
	Manifests int    `json:"manifests"`
	Newest    string `json:"newest"`

	created time.Time
	// counted is the key of the manifest that was counted last. One may hold several files of a release.
	counted string
}

// A surveyor holds one manifest at a time, and remembers each distinct artifact.
type surveyor struct {
	Survey
	session *Session
	index   *osv.Index
	// artifacts maps to nil those with no advisory.
	artifacts map[string]*Finding
	releases  map[string]*Finding
	// harmless holds the releases that are approved from some place where they are no malware.
	harmless map[string]bool
}

// Affected holds every approval that stands against an index. A manifest that cannot be read does not hide the others:
// the survey of those is returned with the error.
func Affected(s *Session, index *osv.Index) (Survey, error) {
	keys, err := s.Repo.Keys()
	if err != nil {
		return Survey{}, err
	}
	v := &surveyor{session: s, index: index, artifacts: map[string]*Finding{}, releases: map[string]*Finding{}, harmless: map[string]bool{}}
	var first error
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		err := v.addManifest(key)
		if errors.Is(err, trust.ErrUnreachable) {
			return v.conclude(), err // each of the others would wait for it too
		}
		if err != nil && first == nil {
			first = fmt.Errorf("checking the manifest %s: %w", key, err)
		}
	}
	return v.conclude(), first
}

func (v *surveyor) addManifest(key string) error {
	verified, err := trust.Standing(v.session.Repo, key)
	if errors.Is(err, manifest.ErrExpired) || errors.Is(err, manifest.ErrTooFewApprovers) || errors.Is(err, policy.ErrRevoked) {
		return nil
	}
	if err != nil {
		return err
	}
	summary := verified.Summary()
	eco, err := all.Named(summary.Ecosystem)
	if err != nil {
		return nil //nolint:nilerr // images and downloads are in no feed
	}
	config, err := v.session.Sources.Config(eco, v.session.Project.Dir)
	if err != nil {
		return err
	}
	packages, err := verified.Packages()
	if err != nil {
		return err
	}
	v.Manifests++
	screen := approve.Screen{Index: v.index, Policy: v.session.Policy, Config: config}
	for _, pkg := range packages {
		finding, err := v.findingOf(screen, pkg)
		if err != nil {
			return err
		}
		if finding != nil {
			finding.heldBy(summary)
		}
	}
	return nil
}

func (v *surveyor) findingOf(screen approve.Screen, pkg manifest.Package) (*Finding, error) {
	if pkg.Metadata {
		return nil, nil
	}
	release := pkg.Release() + " " + pkg.Source + " " + strings.Join(pkg.Bundles, " ")
	artifact := release + " " + string(pkg.Digest)
	if finding, seen := v.artifacts[artifact]; seen {
		return finding, nil
	}
	advisories, err := screen.Advisories(pkg)
	if err != nil {
		return nil, err
	}
	for _, purl := range append([]string{pkg.PURL}, pkg.Bundles...) {
		if !slices.ContainsFunc(advisories, func(a osv.Advisory) bool { return a.Malicious && cmp.Or(a.Bundled, pkg.PURL) == purl }) {
			v.harmless[patternOf(purl)] = true
		}
	}
	if len(advisories) == 0 {
		v.artifacts[artifact] = nil
		return nil, nil
	}
	finding := v.releases[release]
	if finding == nil {
		finding = &Finding{PURL: pkg.Release(), Source: pkg.Source, Advisories: advisories, holders: map[string]*Holder{}}
		finding.UnknownSource = !screen.Knows(pkg)
		v.releases[release] = finding
	}
	v.artifacts[artifact] = finding
	if err := v.session.Repo.Revoked(pkg); err == nil {
		finding.usable = append(finding.usable, string(pkg.Digest))
	} else if !errors.Is(err, policy.ErrRevoked) {
		return nil, err
	}
	return finding, nil
}

// patternOf returns the revocation of a release, wherever it comes from.
func patternOf(purl string) string {
	id := policy.Identify(purl)
	return policy.Pattern{Ecosystem: id.Ecosystem, Name: policy.Canonical(id.Ecosystem, id.Name), Version: id.Version}.String()
}

func (f *Finding) heldBy(m manifest.Summary) {
	holder := f.holders[m.Name]
	if holder == nil {
		holder = &Holder{Name: m.Name}
		f.holders[m.Name] = holder
	}
	if holder.counted != m.Key {
		holder.counted = m.Key
		holder.Manifests++
	}
	if !m.Created.Before(holder.created) {
		holder.created = m.Created
		holder.Newest = m.Key
	}
}

func (v *surveyor) conclude() Survey {
	v.Artifacts = len(v.artifacts)
	for _, release := range slices.Sorted(maps.Keys(v.releases)) {
		f := v.releases[release]
		f.Projects = slices.SortedFunc(maps.Values(f.holders), func(a, b *Holder) int { return strings.Compare(a.Name, b.Name) })
		f.Revoked = len(f.usable) == 0
		if worst := f.Advisories[0]; worst.Malicious && !f.Revoked {
			f.Revocations = v.revocationsOf(cmp.Or(worst.Bundled, f.PURL), f.usable)
		}
		v.Findings = append(v.Findings, f)
	}
	slices.SortStableFunc(v.Findings, func(a, b *Finding) int { return osv.Compare(a.Advisories[0], b.Advisories[0]) })
	return v.Survey
}

// revocationsOf names a release by its purl, unless that would reach further: to a private namesake or, with a version
// that a package has given itself, to other versions.
func (v *surveyor) revocationsOf(purl string, digests []string) []string {
	pattern := patternOf(purl)
	id, err := policy.ParsePattern(pattern)
	if err != nil || v.harmless[pattern] || id.Version == "" || strings.ContainsAny(pattern, "*<>") {
		return digests
	}
	return []string{pattern}
}
