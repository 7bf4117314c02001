package policy

import (
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/problem"
)

// The values of reuse.
const (
	reuseLockfile = "lockfile"
	reusePackages = "packages"
)

// The kinds of manifest whose packages reuse_from can offer to a lockfile.
const (
	FromProjects = "projects"
	FromMirror   = "mirror"
	FromTools    = "tools"
	FromPlugins  = "plugins"
)

// Reuse says how far an approval reaches. The zero value keeps it to its own lockfile.
type Reuse struct {
	// Packages lets a lockfile run whose every pin is approved, in whichever manifests.
	Packages bool
	// From lists the kinds of manifest that count for that.
	From []string
}

func (r *Reuse) read(b *block) {
	b.text("reuse", func(value string) error {
		values := []string{reuseLockfile, reusePackages}
		if value = strings.ToLower(value); !slices.Contains(values, value) {
			return unknown("reuse", value, values)
		}
		r.Packages = value == reusePackages
		return nil
	})
	r.From = nil
	listed := b.list("reuse_from", func(kind string) error {
		kinds := []string{FromProjects, FromMirror, FromTools, FromPlugins}
		if kind = strings.ToLower(kind); !slices.Contains(kinds, kind) {
			return unknown("kind of manifest", kind, kinds)
		}
		r.From = append(r.From, kind)
		return nil
	})
	switch {
	case listed && !r.Packages:
		b.fail(b.at, problem.Fail("reuse_from says nothing while each lockfile needs its own approval").Hint(`add reuse = "packages"`))
	case !listed && r.Packages:
		r.From = []string{FromProjects}
	}
}

func (a *Approval) readAdmit(b *block) {
	b.list("admit", func(written string) error {
		pattern, err := ParsePattern(written)
		a.Admit = append(a.Admit, pattern)
		return err
	})
}

// Admits reports whether a mirror may approve a release of a registry by itself.
func (a Approval) Admits(purl string) bool {
	release := Identify(purl)
	return slices.ContainsFunc(a.Admit, func(pattern Pattern) bool { return pattern.names(release) })
}

func readAdvisories(p *Policy, b *block) {
	b.require("osv")
	b.text("osv", parsed(&p.OSV, location("http", "https")))
	b.list("ignore", func(id string) error {
		if id = strings.TrimSpace(id); !strings.Contains(id, "-") || strings.ContainsAny(id, "*/ ") {
			return problem.Fail("%q is not the ID of an advisory", id).Hint("write it like MAL-2026-1234")
		}
		p.Ignored = append(p.Ignored, id)
		return nil
	})
}

func readQueue(p *Policy, b *block) {
	b.require("location")
	b.text("location", parsed(&p.Queue, location("http", "https", "s3")))
}

// location reads an address with one of the schemes, or a path. Every member reads the policy, so it holds no password.
func location(schemes ...string) func(string) (string, error) {
	return func(written string) (string, error) {
		written = strings.TrimSpace(written)
		if path.IsAbs(written) {
			return path.Clean(written), nil
		}
		u, err := url.Parse(written)
		if err != nil || !slices.Contains(schemes, u.Scheme) || u.Host == "" {
			return "", problem.Fail("%q is neither an absolute path nor an address", written).
				Hint("an address starts with %s://", strings.Join(schemes, "://, "))
		}
		if u.User != nil {
			return "", problem.Fail("the address has a login in it, which every member could read")
		}
		return u.String(), nil
	}
}

func describeTeam(f facts, p *Policy) {
	for _, kind := range p.Approval.Reuse.From {
		f.permit("any lockfile may use the packages that are approved for %s", strings.Replace(kind, FromMirror, "the mirror", 1))
	}
	if p.Approval.Reuse.Packages {
		f.permit("a revoked package leaves the others of its manifest usable")
	}
	for _, pattern := range p.Approval.Admit {
		f.permit("a mirror with an approver's key may admit %s", pattern)
	}
	if p.OSV != "" {
		f.restrict("packages are checked against the advisories at %s", p.OSV)
	}
	for _, id := range p.Ignored {
		f.permit("the advisory %s is ignored", id)
	}
	if p.Queue != "" {
		f.permit("proposals go to the queue at %s", p.Queue)
	}
}
