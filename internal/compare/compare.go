// Package compare tells how a published artifact, which is untrusted, differs from one rebuilt from source.
//
// [Files] gives the verdict: identical, equivalent (only metadata such as times differs), or different, with diffs and
// their likely causes.
//
// Nothing is unpacked to disk, and every byte of an archive is accounted for. Whatever two unpackers might read
// differently counts as a difference, since that is where a publisher could hide code.
package compare

import (
	"cmp"
	"errors"
	"io"
	"path"
	"path/filepath"
	"slices"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/provenance"
	"github.com/provgate/provgate/internal/text"
)

// The verdicts.
const (
	Identical  = "identical"
	Equivalent = "equivalent"
	Different  = "different"
)

const added, missing, changed = "added", "missing", "changed"

const maxDifferences, maxMember = 100, 1 << 20

// A Result is a verdict with its reasons.
type Result struct {
	Verdict     string       `json:"verdict"`
	Metadata    []string     `json:"metadata"`
	Differences []Difference `json:"differences"`
	Omitted     int          `json:"omitted,omitzero"`
	// Normalised names the normalisations without which some file would have differed.
	Normalised []string `json:"normalised,omitempty"`
}

// A Difference is one reason for the verdict Different. Its strings are safe to print.
type Difference struct {
	Path  string   `json:"path"`
	Kind  string   `json:"kind"`           // "added" (only in the published one), "missing" or "changed"
	Diff  []string `json:"diff,omitempty"` // "-" is the rebuilt one, "+" the published one
	Cause string   `json:"cause,omitzero"`
}

// Files compares two artifacts. An error is a limit that one of them exceeds, or a failure to read it.
func Files(published, rebuilt string, limits policy.Limits, normalisations ...Normalisation) (Result, error) {
	result := Result{Verdict: Identical, Metadata: []string{}, Differences: []Difference{}}
	same, err := sameBytes(published, rebuilt)
	if err != nil {
		return Result{}, err
	}
	if same {
		return result, nil
	}
	pub, err := list(published, limits)
	if err != nil {
		return Result{}, err
	}
	reb, err := list(rebuilt, limits)
	if err != nil {
		return Result{}, err
	}
	if result.Normalised, err = normalise(pub, reb, normalisations, limits); err != nil {
		return Result{}, err
	}
	found, metadata := match(pub, reb)
	result.Metadata = append(result.Metadata, metadata...)
	if len(found) == 0 {
		result.Verdict = Equivalent
		if len(metadata)+len(result.Normalised) == 0 {
			result.Metadata = []string{layout}
		}
		return result, nil
	}
	result.Verdict = Different
	result.Omitted = max(len(found)-maxDifferences, 0)
	found = found[:len(found)-result.Omitted]
	if err := explain(found, published, rebuilt, limits); err != nil {
		return Result{}, err
	}
	for _, f := range found {
		f.Path = text.Line(clip(cmp.Or(f.Path, filepath.Base(published)), 0, 1024))
		f.Cause = text.Line(f.Cause)
		f.Diff = shorten(f.Diff)
		result.Differences = append(result.Differences, f.Difference)
	}
	return result, nil
}

func sameBytes(a, b string) (bool, error) {
	sumA, errA := provenance.DigestFile(a)
	sumB, errB := provenance.DigestFile(b)
	return slices.Equal(sumA, sumB), errors.Join(errA, errB)
}

// ReadMember returns the first member whose name matches a path.Match pattern (at most 1 MiB), or nil.
// The files of a .deb are named like "control.tar/control", whatever their compression.
func ReadMember(archive, pattern string, limits policy.Limits) []byte {
	var member []byte
	// An archive that cannot be read has no such member.
	_, _ = walk(archive, limits, func(e *entry, content io.Reader) error {
		exact, _ := path.Match(pattern, e.name)
		cleaned, _ := path.Match(pattern, path.Clean(e.name))
		if e.kind != file || e.name == "" || !exact && !cleaned {
			return nil
		}
		if data, err := io.ReadAll(io.LimitReader(content, maxMember+1)); err == nil && len(data) <= maxMember {
			member = data
		}
		return errDone
	})
	return member
}
