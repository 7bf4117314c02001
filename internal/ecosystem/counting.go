package ecosystem

import (
	"bytes"
	"cmp"

	"github.com/provgate/provgate/internal/decode"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
)

// fewEntries are always read. A lockfile can list a package in many places, and a low limit is about packages and not places.
const fewEntries = 10_000

// CheckPackages refuses the request of that name if it has more packages than the policy's limit.
func CheckPackages(name string, count int, limit int64) error {
	if int64(count) <= limit {
		return nil
	}
	return problem.Refuse("%s: it has more than %d packages, which is the limit", name, limit).
		Hint("the limits block of the policy can raise it")
}

// A Bound holds a lockfile to the limit on packages while it is read.
type Bound struct {
	file     string
	data     []byte
	packages int64
	entries  int
}

// Bound returns l's.
func (l *Lockfile) Bound() Bound {
	packages := cmp.Or(l.Packages, policy.DefaultLimits.Packages)
	return Bound{file: l.File, data: l.Data, packages: packages, entries: int(max(packages, fewEntries))}
}

// CheckEntries refuses a lockfile that lists too much. A reader calls it with a cheap count before it decodes, or as it goes.
func (b Bound) CheckEntries(count int) error {
	if count <= b.entries {
		return nil
	}
	return CheckPackages(b.file, count, b.packages)
}

// CheckMarks is CheckEntries for a format in which each entry has one of some marks. The most frequent one counts.
func (b Bound) CheckMarks(marks ...string) error {
	most := 0
	for _, mark := range marks {
		most = max(most, bytes.Count(b.data, []byte(mark)))
	}
	return b.CheckEntries(most)
}

// CheckMembers is CheckEntries for JSON in which the named objects hold the entries.
func (b Bound) CheckMembers(data []byte, names ...string) error {
	// Counting takes another pass, which a file with few objects and lists can do without.
	if bytes.Count(data, []byte("{"))+bytes.Count(data, []byte("[")) <= b.entries {
		return nil
	}
	return b.CheckEntries(decode.CountMembers(data, b.entries, names...))
}

// CheckPlaces refuses a lockfile whose paths, at which it has something installed, imply too many folders.
func (b Bound) CheckPlaces(paths []string) error {
	folders := filetree.Folders{}
	for _, name := range paths {
		if err := filetree.CheckPath(name); err != nil {
			return problem.Refuse("%s: %w", b.file, err).Hint("find out who changed the lockfile")
		}
		folders.Add(name)
		if len(folders) > b.entries {
			return problem.Refuse("%s: its paths lie in more than %d folders, which is the limit", b.file, b.entries).
				Hint("packages, in the limits block of the policy, can raise it")
		}
	}
	return nil
}
