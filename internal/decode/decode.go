// Package decode reads the structured text of strangers at a cost in proportion to its size.
//
// The libraries that it calls recurse, compare each pair of keys, or follow aliases as often as they are told to. Each
// function here bounds that first. Use them in place of a library's own Unmarshal. JSON needs none, since its
// library is linear and stops at [MaxJSONNesting].
package decode

import "github.com/provgate/provgate/internal/problem"

// The limits on a document, which no policy changes. Each is far beyond any real file.
const (
	// MaxNesting is the deepest that YAML and TOML may nest.
	MaxNesting = 500
	// MaxJSONNesting is the same for JSON and XML, whose libraries have chosen it.
	MaxJSONNesting = 10_000
	// MaxYAMLValues bounds the tree that YAML's library makes of a whole file, at some 200 bytes for each value.
	MaxYAMLValues = 5_000_000
	// MaxAliased is the most values that a file's aliases may stand for.
	MaxAliased = 500_000
)

func overLimit(format string, limit int) error {
	return problem.Fail(format+", which is the limit", limit).Hint("no tool writes such a file, so find out who changed it")
}

func tooDeep(limit int) error { return overLimit("it is nested more than %d deep", limit) }
