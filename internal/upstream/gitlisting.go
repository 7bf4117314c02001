package upstream

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strconv"
	"strings"

	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/problem"
)

// ArchiveLimits bound a commit that is made into an archive, together with its submodules.
type ArchiveLimits struct {
	// Fetched is for git's objects, and again for the archive. Entries and Unpacked are for what the archive holds.
	Fetched, Entries, Unpacked int64
	// Ratio is that of the unpacked size to the objects', once it is over RatioFloor. With zero, any passes.
	Ratio, RatioFloor int64
}

// A tally counts what an archive will hold, before any of it is written. A few small trees can stand for billions of files.
type tally struct {
	limits                     ArchiveLimits
	fetched, entries, unpacked int64
}

// folderSize is what a folder takes on disk.
const folderSize = 4096

func (t *tally) fetch(size int64) error {
	if t.fetched += size; t.fetched > t.limits.Fetched {
		return tooLarge("the repository", t.limits.Fetched)
	}
	return nil
}

func (t *tally) add(entry treeRecord) error {
	if err := filetree.CheckPath(entry.name); err != nil {
		return problem.Refuse("the commit: %w", err)
	}
	t.entries++
	t.unpacked += min(entry.size, t.limits.Unpacked+1)
	if entry.kind != "blob" {
		t.unpacked += int64(folderSize + len(entry.name))
	}
	over := func(format string, limit int64) error {
		return problem.Refuse("the commit: "+format+", which is the limit", limit).Hint("the limits block of the policy can raise it")
	}
	switch {
	case t.entries > t.limits.Entries:
		return over("it has more than %d entries", t.limits.Entries)
	case t.unpacked > t.limits.Unpacked:
		return over("it unpacks to more than %d bytes", t.limits.Unpacked)
	case t.limits.Ratio > 0 && t.unpacked > t.limits.RatioFloor && t.unpacked/max(t.fetched, 1) >= t.limits.Ratio:
		return over("it unpacks to more than %d times its size", t.limits.Ratio)
	}
	return nil
}

// A treeRecord is one file, folder or submodule in the listing of a commit.
type treeRecord struct {
	mode, kind, id, name string
	size                 int64
}

// listTree passes the listing of a commit to consume, for eachRecord. git is ended if that fails.
func (g *bareGit) listTree(ctx context.Context, commit string, consume func(io.Reader) error) error {
	if err := g.stream(ctx, consume, "ls-tree", "-r", "-t", "-l", "-z", commit); err != nil {
		return g.explain(err, "the files of commit %.12s", commit)
	}
	return nil
}

func eachRecord(listing io.Reader, take func(treeRecord) error) error {
	for lines := bufio.NewReaderSize(listing, 2*filetree.MaxPath); ; {
		line, err := lines.ReadSlice(0)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, bufio.ErrBufferFull):
			return problem.Refuse("the commit: it has a path that is longer than Linux allows")
		case err != nil:
			return err
		}
		described, name, _ := strings.Cut(string(line[:len(line)-1]), "\t")
		facts := append(strings.Fields(described), "", "", "", "")
		size, _ := strconv.ParseUint(facts[3], 10, 62) // a folder has none
		if err := take(treeRecord{mode: facts[0], kind: facts[1], id: facts[2], name: name, size: int64(size)}); err != nil {
			return err
		}
	}
}
