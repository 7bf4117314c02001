package archive

import (
	"io"

	"github.com/dustin/go-humanize"

	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
)

// A Budget bounds the unpacking of one archive.
type Budget struct {
	limits         policy.Limits
	archive        int64
	bytes, entries int64
	folders        filetree.Folders
}

// NewBudget returns the budget for an archive of the given size.
func NewBudget(limits policy.Limits, archiveSize int64) *Budget {
	return &Budget{limits: limits, archive: max(archiveSize, 1), folders: filetree.Folders{}}
}

// Entry counts one entry, and refuses it early if its declared size cannot fit.
func (b *Budget) Entry(size int64) error {
	b.entries++
	if err := b.holds(b.entries); err != nil {
		return err
	}
	return b.fits(min(size, b.limits.Unpacked+1) + b.bytes)
}

// folderSize is what a folder takes on disk.
const folderSize = 4096

// Named is Entry for what will be created under its name. It counts the folders on the way, whether or not the archive lists them.
func (b *Budget) Named(name string, size int64) error {
	if err := filetree.CheckPath(name); err != nil {
		return problem.Refuse("the archive: %w", err)
	}
	count, length := b.folders.Add(name)
	b.bytes += int64(count*folderSize + length)
	if int64(len(b.folders)) > b.limits.Entries {
		return overLimit("its entries lie in more than %d folders", b.limits.Entries)
	}
	return b.Entry(size)
}

func (b *Budget) holds(entries int64) error {
	if entries > b.limits.Entries {
		return overLimit("it has more than %d entries", b.limits.Entries)
	}
	return nil
}

// Meter counts what is read from r.
func (b *Budget) Meter(r io.Reader) io.Reader { return metered{b, r} }

func (b *Budget) fits(total int64) error {
	switch {
	case total > b.limits.Unpacked:
		return overLimit("it unpacks to more than %s", humanize.IBytes(uint64(b.limits.Unpacked)))
	case total > policy.RatioFloor && total/b.archive >= b.limits.Ratio:
		return overLimit("it unpacks to more than %d times its size", b.limits.Ratio)
	}
	return nil
}

func overLimit(format string, limit any) error {
	return problem.Refuse("the archive: "+format+", which is the limit", limit).Hint("the limits block of the policy can raise it")
}

type metered struct {
	budget *Budget
	r      io.Reader
}

func (m metered) Read(p []byte) (int, error) {
	n, err := m.r.Read(p)
	m.budget.bytes += int64(n)
	if over := m.budget.fits(m.budget.bytes); over != nil {
		return 0, over
	}
	return n, err
}
