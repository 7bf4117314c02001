// Package decode reads the structured text of strangers at a cost in proportion to its size.
//
// The libraries that it calls recurse, compare each pair of keys, or follow aliases as often as they are told to. Each
// function here bounds that first. Use them in place of a library's own Unmarshal. JSON needs none, since its
// library is linear and stops at [MaxNesting].
package decode

import (
	"errors"
	"strings"

	"github.com/provgate/provgate/internal/problem"
)

// The limits on a document, which no policy changes. Each is far beyond any real file.
const (
	// MaxNesting is the deepest that JSON and TOML may nest. Their libraries have chosen it.
	MaxNesting = 10_000
	// MaxYAMLNesting is the same for YAML, with its aliases followed.
	MaxYAMLNesting = 500
	// MaxYAMLValues bounds the tree that YAML's library makes of a whole file, at some 200 bytes for each value.
	MaxYAMLValues = 5_000_000
	// MaxAliased is the most values that a file's aliases may stand for.
	MaxAliased = 500_000
)

// ErrLimit matches the error of a document that is past one of them.
var ErrLimit = errors.New("the limit")

func overLimit(format string, limit int) error {
	return problem.Fail(format+", which is %w", limit, ErrLimit).Hint("no tool writes such a file, so find out who changed it")
}

// TooDeep returns the error for a document that passes MaxNesting.
func TooDeep() error { return tooDeep(MaxNesting) }

// IsTooDeep recognises the libraries' own errors for that, which have no types.
func IsTooDeep(err error) bool {
	return strings.Contains(err.Error(), "exceeded max depth") || strings.Contains(err.Error(), "nested more than the maximum")
}

func tooDeep(limit int) error { return overLimit("it is nested more than %d deep", limit) }
