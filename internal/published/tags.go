package published

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// mostTags is how many are looked into for one release.
const mostTags = 12

// How well a tag's name fits a release.
const (
	namesPackage = iota
	namesNothing
	namesAnother
)

// A tag is one that ends in a release's version.
type tag struct {
	name string
	fit  int
}

var wordSyntax = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[0-9]+|[a-z]+`) })

// words splits a name into its numbers and runs of letters, so that 2026.07.22 is 2026.7.22, and 1.0-rc.1 is 1.0rc1.
func words(name string) []string {
	found := wordSyntax().FindAllString(strings.ToLower(name), -1)
	for i, word := range found {
		found[i] = strings.TrimLeft(word[:len(word)-1], "0") + word[len(word)-1:]
	}
	return found
}

// tagsOf returns the tags that may mark a release, the likeliest first. folder is the package's, if that is known.
func tagsOf(all []string, name, version, folder string) (found []tag) {
	number, _, _ := strings.Cut(version, "+")
	spellings := [][]string{words(version), words(number), words(strings.TrimSuffix(number, ".0")), words(number + ".0")}
	for _, candidate := range all {
		parts := words(candidate)
		at := slices.IndexFunc(spellings, func(ending []string) bool {
			return len(ending) > 0 && slices.Equal(parts[max(len(parts)-len(ending), 0):], ending)
		})
		if at >= 0 {
			found = append(found, tag{candidate, fitOf(parts[:len(parts)-len(spellings[at])], name, folder)})
		}
	}
	slices.SortStableFunc(found, func(a, b tag) int { return a.fit - b.fit })
	return found[:min(len(found), mostTags)]
}

// fitOf judges what stands before the version.
func fitOf(prefix []string, name, folder string) int {
	isFiller := func(word string) bool {
		return slices.Contains([]string{"v", "r", "rel", "release", "releases", "version"}, word)
	}
	telling := func(parts []string) []string { return slices.DeleteFunc(slices.Clone(parts), isFiller) }
	prefix = telling(prefix)
	if len(prefix) == 0 {
		return namesNothing
	}
	// A short name is the end of the whole one, as react is of @vitejs/plugin-react.
	for _, own := range []string{name, folder, path.Join("packages", path.Base(name))} {
		if whole := telling(words(own)); slices.Equal(whole[max(len(whole)-len(prefix), 0):], prefix) {
			return namesPackage
		}
	}
	return namesAnother
}
