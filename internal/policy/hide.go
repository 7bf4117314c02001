package policy

import (
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/provgate/provgate/internal/problem"
)

// Hide is the kind of a filesystem entry that takes a path away.
const Hide = "hide"

// Hidden is one hide: entry. Path may hold globs.
type Hidden struct {
	Path           string
	sparesExamples bool
}

var exampleEndings = []string{".example", ".sample", ".template"}

func (h Hidden) String() string { return Hide + ":" + h.Path }

func parseHidden(value string) (h Hidden, err error) {
	if h.Path, err = parsePath(value); err != nil {
		return h, err
	}
	if !doublestar.ValidatePattern(h.Path) {
		return h, problem.Fail("%q is not a pattern", value).Hint("close each [ and {, or put a backslash before it")
	}
	if h.Path = strings.TrimSuffix(h.Path, "/**"); slices.Contains([]string{"", "/", projectVariable, homeVariable}, h.Path) {
		return h, problem.Fail("hide:%s would leave a command nowhere to work", value).Hint("leave out the grant that shows it")
	}
	return h, nil
}

// Hides returns a test for whether the profile hides an absolute path, or a folder above it.
// A grant shows such a path only if it names that very path, or repeats the entry's pattern.
func (p *Profile) Hides(project, home string) func(file string) bool {
	escape := strings.NewReplacer("*", `\*`, "?", `\?`, "[", `\[`, "{", `\{`, `\`, `\\`).Replace
	granted := map[string]bool{}
	for _, grant := range p.Filesystem {
		if !grant.inherited {
			granted[Expand(grant.Path, project, home)] = true
		}
	}
	var tests []func(string) bool
	for _, h := range p.Hidden {
		literal := Expand(h.Path, project, home)
		pattern := Expand(h.Path, escape(project), escape(home))
		if granted[literal] {
			continue
		}
		// Most paths differ in their last name, which is the quickest to compare.
		last := path.Base(pattern)
		if strings.ContainsAny(last, "}]") {
			last = "*"
		}
		tests = append(tests, func(file string) bool {
			matches := doublestar.MatchUnvalidated(last, path.Base(file)) && doublestar.MatchUnvalidated(pattern, file)
			return file == literal || (matches && (!h.sparesExamples || !slices.Contains(exampleEndings, path.Ext(file))))
		})
	}
	return func(file string) bool {
		for ; len(file) > 1 && file != project; file = path.Dir(file) {
			if !granted[file] && slices.ContainsFunc(tests, func(test func(string) bool) bool { return test(file) }) {
				return true
			}
		}
		return false
	}
}
