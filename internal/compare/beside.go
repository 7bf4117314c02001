package compare

import (
	"crypto/sha256"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/text"
)

// FindMember returns the first file of an archive that wanted takes, or no name. It passes over those that are larger than an artifact.
func FindMember(archive string, limits policy.Limits, wanted func(content []byte) bool) (name string, err error) {
	_, err = walk(archive, limits, func(e *entry, content io.Reader) error {
		if e.kind != file || e.name == "" {
			return nil
		}
		data, err := io.ReadAll(io.LimitReader(content, limits.Artifact+1))
		if err != nil || int64(len(data)) > limits.Artifact || !wanted(data) {
			return err
		}
		name = strings.Clone(e.name)
		return errDone
	})
	return name, err
}

// Beside holds all that an archive has beside one member against a source, for an archive that no recipe makes.
//
// A file is the same if the source has its bytes at its path, with or without the archive's one top folder.
// The result is Equivalent or Different, since the archive's own bytes are not made again.
func Beside(archive, member string, source fs.FS, limits policy.Limits) (same []string, result Result, err error) {
	l, err := list(archive, limits)
	if err != nil {
		return nil, Result{}, err
	}
	top, _, _ := strings.Cut(path.Clean(member), "/")
	var found []Difference
	for _, e := range l.entries {
		ordinary := e.mode&0o7000 == 0 && len(e.attributes) == 0
		switch {
		case e.kind == folder && ordinary && e.size == 0:
		case e.kind != file || !ordinary:
			found = append(found, Difference{Path: e.name, Kind: added, Cause: "it is no plain file, or has a special mode or attributes"})
		case e.name != member:
			if difference := againstSource(e, source, strings.TrimPrefix(e.key(), top+"/")); difference != nil {
				found = append(found, *difference)
			} else {
				same = append(same, text.Line(e.name))
			}
		}
	}
	found = append(found, l.flaws...)
	result = Result{Verdict: Equivalent, Metadata: []string{"all of the archive's own"}, Differences: []Difference{}}
	result.Omitted = max(len(found)-maxDifferences, 0)
	for _, difference := range found[:len(found)-result.Omitted] {
		result.Verdict = Different
		difference.Path = text.Line(clip(difference.Path, 0, 1024))
		difference.Cause = text.Line(difference.Cause)
		result.Differences = append(result.Differences, difference)
	}
	return same, result, nil
}

func againstSource(e *entry, source fs.FS, shortened string) *Difference {
	difference := &Difference{Path: e.name, Kind: added}
	for _, name := range []string{e.key(), shortened} {
		content, err := fs.ReadFile(source, name)
		if err != nil {
			continue
		}
		difference.Kind = changed
		difference.Cause = "the source's file of that name has other bytes"
		if sha256.Sum256(content) != e.sum {
			continue
		}
		if info, err := fs.Stat(source, name); err == nil && (e.mode&0o111 == 0 || info.Mode()&0o100 != 0) {
			return nil
		}
		difference.Cause = "it is executable, and the source's is not"
	}
	return difference
}
