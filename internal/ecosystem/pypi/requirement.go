package pypi

import (
	"fmt"
	"strings"
	"unicode"

	"deps.dev/util/semver"
)

// A requirement is one dependency as PEP 508 writes it.
type requirement struct {
	name       string
	extras     []string
	specifiers string
	address    string
	marker     string
}

func parseRequirement(text string) (r requirement, err error) {
	bad := fmt.Errorf("%q is not a requirement", text)
	text = strings.TrimSpace(text)
	end := strings.IndexAny(text+" ", " \t[(<>=!~;@")
	name := text[:end]
	rest := strings.TrimSpace(text[end:])
	r.name = normalize(name)
	if !validName(name) {
		return r, bad
	}
	if list, hasExtras := strings.CutPrefix(rest, "["); hasExtras {
		var closed bool
		if list, rest, closed = strings.Cut(list, "]"); !closed {
			return r, bad
		}
		r.extras = splitExtras(list)
		rest = strings.TrimSpace(rest)
	}
	if address, byAddress := strings.CutPrefix(rest, "@"); byAddress {
		if r.address, r.marker = cutMarker(address); strings.ContainsFunc(r.address, unicode.IsSpace) {
			return r, bad
		}
	} else {
		rest, r.marker, _ = strings.Cut(rest, ";")
		r.specifiers = strings.Join(strings.Fields(strings.Trim(rest, "() \t")), "")
		if strings.HasPrefix(r.specifiers, ",") {
			return r, bad
		}
		for specifier := range strings.FieldsFuncSeq(r.specifiers, func(r rune) bool { return r == ',' }) {
			version := strings.TrimLeft(specifier, "<>=!~")
			if _, err := semver.PyPI.Parse(version); version == specifier || "="+version == specifier ||
				(err != nil && !strings.HasPrefix(specifier, "===")) {
				return r, bad
			}
		}
	}
	r.marker = strings.TrimSpace(r.marker)
	_, err = environment{}.holds(r.marker)
	return r, err
}

// cutMarker takes a semicolon for part of a URL unless a space stands beside it.
func cutMarker(text string) (address, marker string) {
	for _, separator := range []string{" ;", "; "} {
		if address, marker, found := strings.Cut(text, separator); found {
			return strings.TrimSpace(address), strings.TrimSpace(marker)
		}
	}
	return strings.TrimSpace(text), ""
}

func splitExtras(list string) (extras []string) {
	for extra := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == ' ' }) {
		extras = append(extras, normalize(extra))
	}
	return extras
}

// pinned returns the one version that the requirement allows, if it is so.
func (r requirement) pinned() string {
	if version, exact := strings.CutPrefix(r.specifiers, "=="); exact && !strings.ContainsAny(version, ",*") {
		return strings.TrimPrefix(version, "=")
	}
	return ""
}

func (r requirement) String() string {
	text := r.name
	if len(r.extras) > 0 {
		text += "[" + strings.Join(r.extras, ",") + "]"
	}
	text += r.specifiers
	if r.address != "" {
		text += " @ " + r.address
	}
	if r.marker != "" {
		text += " ; " + r.marker
	}
	return text
}
