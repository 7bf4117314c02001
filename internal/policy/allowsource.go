package policy

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/problem"
)

// sourceLists maps each grant that takes a base URL to the list in the approval block that holds it.
var sourceLists = map[string]string{"undated": "undated", "files": "file_hosts"}

func addToApproval(text []byte, key, address string) ([]byte, error) {
	address, err := SourceURL(address)
	if err != nil {
		return nil, err
	}
	edited, found, err := addToList(text, []blockName{{"approval"}}, key, address)
	if err != nil || found {
		return edited, err
	}
	return appendBlock(text, blockName{"approval"}, fmt.Sprintf("%s = [%s]", key, quote(address))), nil
}

// SourceGrant returns the grant that gives names to a source. name may be empty.
func SourceGrant(ecosystem, name, pattern, address string) string {
	if name != "" {
		ecosystem += "/" + name
	}
	return "source:" + ecosystem + ":" + pattern + "=" + address
}

// addSource takes ECOSYSTEM[/NAME]:PATTERN=URL.
func addSource(text []byte, value string, sources []Source) ([]byte, error) {
	label, rest, _ := strings.Cut(value, ":")
	ecosystem, name, _ := strings.Cut(label, "/")
	pattern, address, ok := strings.Cut(rest, "=")
	if !ok || pattern == "" {
		return nil, problem.Fail("%q does not name a source", value).Hint("write it like source:npm:@acme/*=https://npm.acme.test")
	}
	if err := checkEcosystem(ecosystem); err != nil {
		return nil, err
	}
	address, err := SourceURL(address)
	if err != nil {
		return nil, err
	}
	var existing Source
	isNamed := name == ""
	for _, source := range sources {
		// The variables that hold such logins ignore case and punctuation.
		hasName := name != "" && Hyphenate(source.Name) == Hyphenate(name)
		switch {
		case source.Ecosystem != ecosystem:
		case source.URL == address:
			isNamed = isNamed || hasName
			if existing.URL == "" || slices.Contains(source.Owns, pattern) {
				existing = source
			}
		case slices.Contains(source.Owns, pattern):
			return nil, problem.Fail("source %q already owns %s", source.Name, pattern).
				Hint("a name has one source; to move it: provgate policy edit")
		case hasName:
			return nil, problem.Fail("source %q is already %s", source.Name, source.URL).
				Hint("your login for that name goes there alone; to move it: provgate policy edit")
		}
	}
	if existing.URL == "" {
		u, _ := url.Parse(address) // SourceURL has parsed it
		return appendSource(text, ecosystem, cmp.Or(name, u.Host+u.Path), address, quote(pattern)), nil
	}
	// The source keeps its own name, which may have a login too.
	if !isNamed {
		text = appendSource(text, ecosystem, name, address, "")
	}
	if slices.Contains(existing.Owns, pattern) {
		return text, nil
	}
	edited, found, err := addToList(text, []blockName{{"source", ecosystem, existing.Name}}, "owns", pattern)
	if err != nil || found {
		return edited, err
	}
	return appendSource(text, ecosystem, existing.Name, address, quote(pattern)), nil
}

func appendSource(text []byte, ecosystem, name, address, owns string) []byte {
	return appendBlock(text, blockName{"source", ecosystem, name}, "url  = "+quote(address), "owns = ["+owns+"]")
}
