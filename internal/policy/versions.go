package policy

import (
	"strings"

	"deps.dev/util/semver"
	gosemver "golang.org/x/mod/semver"
)

// systems holds the ecosystems whose versions are not semantic ones.
var systems = map[string]semver.System{"pypi": semver.PyPI, "maven": semver.Maven}

func semantic(version string) string { return "v" + strings.TrimPrefix(version, "v") }

// CompareVersions orders two versions as their ecosystem does.
func CompareVersions(ecosystem, a, b string) int {
	if ecosystem == "deb" {
		return compareDebian(a, b)
	}
	if system, own := systems[ecosystem]; own {
		return min(max(system.Compare(a, b), -1), 1)
	}
	return gosemver.Compare(semantic(a), semantic(b))
}

func isVersion(ecosystem, version string) bool {
	switch ecosystem {
	case "npm", "cargo":
		return gosemver.IsValid("v"+version) && strings.Count(version, ".") >= 2
	case "golang":
		return gosemver.IsValid(semantic(version)) && strings.Count(version, ".") >= 2
	case "pypi":
		parsed, err := semver.PyPI.Parse(version)
		return err == nil && !parsed.IsWildcard()
	}
	return version != "" && !strings.ContainsAny(version, "*^<>=,")
}

// sameVersion tells one release under two spellings: 1.0 and 1.0.0 on PyPI, or a Go version without its v.
func sameVersion(ecosystem, a, b string) bool {
	return (ecosystem == "pypi" || ecosystem == "golang") && isVersion(ecosystem, a) && CompareVersions(ecosystem, a, b) == 0
}

// Canonical spells a name, or a pattern, in the one way that stands for all that its registry takes for the same.
func Canonical(ecosystem, name string) string {
	switch ecosystem {
	case "pypi", "cargo":
		return Hyphenate(name)
	case "maven":
		return strings.Replace(name, ":", "/", 1)
	}
	return name
}

// Hyphenate normalises a name as PEP 503 does.
func Hyphenate(name string) string {
	return strings.Join(strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return r == '-' || r == '_' || r == '.' }), "-")
}

// foldName ignores case, so that changing it does not take a name out of its owner's hands.
func foldName(ecosystem, name string) string { return strings.ToLower(Canonical(ecosystem, name)) }

// MatchesName reports whether a source's pattern covers a name.
func MatchesName(ecosystem, pattern, name string) bool {
	return Glob(foldName(ecosystem, pattern), foldName(ecosystem, name))
}
