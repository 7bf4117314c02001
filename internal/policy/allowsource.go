package policy

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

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
	for _, source := range sources {
		switch {
		case source.Ecosystem != ecosystem:
		case source.URL == address:
			if !slices.Contains(existing.Owns, pattern) {
				existing = source
			}
		case slices.Contains(source.Owns, pattern):
			return nil, problem.Fail("source %q already owns %s", source.Name, pattern).
				Hint("a name has one source; to move it: provgate policy edit")
		// The variables that hold such logins ignore case and punctuation.
		case name != "" && Hyphenate(source.Name) == Hyphenate(name):
			return nil, problem.Fail("source %q is already %s", source.Name, source.URL).
				Hint("your login for that name goes there alone; to move it: provgate policy edit")
		}
	}
	u, _ := url.Parse(address) // SourceURL has parsed it
	block := blockName{"source", ecosystem, cmp.Or(name, existing.Name, u.Host+u.Path)}
	if existing.URL == "" {
		return appendBlock(text, block, "url  = "+quote(address), "owns = ["+quote(pattern)+"]"), nil
	}
	if text, err = renameSource(text, existing, block[2]); err != nil || slices.Contains(existing.Owns, pattern) {
		return text, err
	}
	text, _, err = addToList(text, []blockName{block}, "owns", pattern)
	return text, err
}

func renameSource(text []byte, source Source, name string) ([]byte, error) {
	top, err := syntax("sandbox.hcl", text)
	if err != nil {
		return nil, err
	}
	for _, block := range top.body.Blocks {
		if block.Type == "source" && strings.EqualFold(block.Labels[0], source.Ecosystem) && block.Labels[1] == source.Name {
			// The ecosystem is written again too, since addToList looks for it in lower case.
			return splice(text, hcl.RangeOver(block.LabelRanges[0], block.LabelRanges[1]), quote(source.Ecosystem)+" "+quote(name)), nil
		}
	}
	return text, nil
}
