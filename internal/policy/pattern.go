package policy

import (
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/provgate/provgate/internal/problem"
)

// Glob reports whether s matches pattern, in which * stands for any text, slashes included.
func Glob(pattern, s string) bool {
	parts := strings.Split(pattern, "*")
	rest, ok := strings.CutPrefix(s, parts[0])
	if !ok || len(parts) == 1 {
		return ok && rest == ""
	}
	for _, part := range parts[1 : len(parts)-1] {
		if _, rest, ok = strings.Cut(rest, part); !ok {
			return false
		}
	}
	return strings.HasSuffix(rest, parts[len(parts)-1])
}

// A Pattern is a purl as people type it: the scope's @ need not be escaped, the
// version is optional, and both name and version may hold *. The version may
// also be a range, like ">=1.2.0,<1.3.0".
type Pattern struct {
	Ecosystem, Name, Version string
	// Address holds the qualifiers of a package that comes from no registry.
	Address string
}

// ParsePattern reads a purl or a pattern that somebody typed. A version that could match nothing is an error.
func ParsePattern(s string) (Pattern, error) {
	p, err := parsePURL(s)
	if err == nil && strings.ContainsFunc(p.Name+p.Version, unicode.IsSpace) {
		return p, problem.Fail("%q has a space in its name or version", s).Hint("remove it")
	}
	if err != nil || p.Version == "" {
		return p, err
	}
	if p.Ecosystem == "deb" && p.isRange() {
		return p, problem.Fail("%q: Debian's versions take no range", p.Version).Hint("write it like 2.10-3 or 2.10-*")
	}
	exact := func(version string) bool { return isVersion(p.Ecosystem, version) }
	valid := exact(p.Version) || (strings.Contains(p.Version, "*") && !strings.ContainsAny(p.Version, "^~<>=,"))
	if p.isRange() {
		valid = !slices.ContainsFunc(strings.Split(p.Version, ","), func(bound string) bool {
			return exact(bound) || !exact(strings.TrimLeft(bound, "<>="))
		})
	}
	if !valid {
		return p, problem.Fail("%q is not a version or a range", p.Version).Hint(`write it like 1.2.3, 1.2.* or ">=1.2.0,<2.0.0"`)
	}
	return p, nil
}

func (p Pattern) isRange() bool {
	return strings.HasPrefix(p.Version, ">") || strings.HasPrefix(p.Version, "<")
}

func parsePURL(s string) (p Pattern, err error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(s), ":")
	rest, p.Address, _ = strings.Cut(rest, "?")
	if !strings.Contains(p.Address, "_url=") {
		p.Address = "" // the other qualifiers choose among a release's files
	}
	ecosystem, name, _ := strings.Cut(rest, "/")
	version := ""
	if at := strings.LastIndex(name, "@"); at > 0 {
		name, version = name[:at], name[at+1:]
		if version == "" {
			return p, notAPURL(s)
		}
	}
	p.Ecosystem = strings.ToLower(ecosystem)
	if p.Name, err = url.PathUnescape(name); err != nil {
		return p, notAPURL(s)
	}
	if p.Version, err = url.PathUnescape(version); err != nil {
		return p, notAPURL(s)
	}
	if !strings.EqualFold(scheme, "pkg") || ecosystem == "" || p.Name == "" || strings.ContainsAny(rest, " \t") {
		return p, notAPURL(s)
	}
	return p, nil
}

func notAPURL(s string) error {
	return problem.Fail("%q is not a purl", s).Hint(`write it like "pkg:npm/left-pad", "pkg:npm/left-pad@1.3.0" or "pkg:npm/@acme/*"`)
}

// separators would be read as part of a purl's syntax.
var separators = strings.NewReplacer("%", "%25", "?", "%3F", "@", "%40")

func (p Pattern) String() string {
	name := separators.Replace(p.Name)
	if scoped, is := strings.CutPrefix(name, "%40"); is {
		name = "@" + scoped
	}
	s := "pkg:" + p.Ecosystem + "/" + name
	if p.Version != "" {
		s += "@" + separators.Replace(p.Version)
	}
	if p.Address != "" {
		s += "?" + p.Address
	}
	return s
}

// Covers reports whether purl has this name and version, wherever it comes from. Restrictions and revocations use it.
func (p Pattern) Covers(purl Pattern) bool {
	return p.Ecosystem == purl.Ecosystem && Glob(Canonical(p.Ecosystem, p.Name), Canonical(p.Ecosystem, purl.Name)) &&
		p.coversVersion(purl.Version) && (p.Address == "" || p.Address == purl.Address)
}

func (p Pattern) coversVersion(version string) bool {
	if !p.isRange() {
		return p.Version == "" || Glob(p.Version, version) || sameVersion(p.Ecosystem, p.Version, version)
	}
	for bound := range strings.SplitSeq(p.Version, ",") {
		limit := strings.TrimLeft(bound, "<>=")
		sign := []string{"<", "=", ">"}[1+CompareVersions(p.Ecosystem, version, limit)]
		if !strings.Contains(strings.TrimSuffix(bound, limit), sign) {
			return false
		}
	}
	return true
}

// names is Covers for exceptions: a tarball from some URL can call itself
// anything, and must not inherit what the registry's package was granted.
func (p Pattern) names(purl Pattern) bool { return p.Covers(purl) && p.Address == purl.Address }

// Identify returns the parts of a purl from a manifest.
func Identify(purl string) Pattern {
	p, _ := parsePURL(purl) // a malformed one matches no exception
	return p
}
