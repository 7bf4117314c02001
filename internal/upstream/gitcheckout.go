package upstream

import (
	"context"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

// checkoutSettings keep git from taking a file for changed because another user, in another place, looks at it.
const checkoutSettings = "[core]\nrepositoryformatversion = 0\nfilemode = true\ncheckStat = minimal\ntrustctime = false"

// CheckOut makes a git checkout of a commit in an empty folder, and returns the commit's time. The size of its files must have
// been checked, and limit is for that of its history.
//
// It has the commit's history and that history's tags, from which builds take their version. It has the files of no
// other commit, so a build cannot copy its result from one. It runs no hook or filter, since it has no settings that name any.
func (c *Clone) CheckOut(ctx context.Context, commit, dir string, limit int64) (when time.Time, err error) {
	ctx, cancel := context.WithTimeout(ctx, gitTimeout)
	defer cancel()
	from := c.local()
	to := &bareGit{dir: dir, gitDir: dir + "/.git", impersonal: true}
	if err := to.command(ctx, "init", "--quiet", "--template=").Run(); err != nil {
		return when, to.explain(err, "commit %.12s", commit)
	}
	objects, tags, err := from.lineage(ctx, commit, limit)
	if err != nil {
		return when, from.explain(err, "the history of commit %.12s", commit)
	}
	pack := from.command(ctx, "pack-objects", "--quiet", "--window=0", "--compression=0", to.gitDir+"/objects/pack/pack")
	pack.Stdin = strings.NewReader(strings.Join(objects, "\n") + "\n")
	if err := pack.Run(); err != nil {
		return when, from.explain(err, "the files of commit %.12s", commit)
	}
	cut, _ := os.ReadFile(c.dir + "/shallow") // most have all their history
	files := map[string][]string{"HEAD": {commit}, "packed-refs": tags, "config": {checkoutSettings}, "shallow": strings.Fields(string(cut))}
	if err := writeLines(to.gitDir, files); err != nil {
		return when, err
	}
	if err := to.command(ctx, "--work-tree", dir, "read-tree", "--reset", "-u", commit).Run(); err != nil {
		return when, to.explain(err, "the files of commit %.12s", commit)
	}
	return c.Time(ctx, commit)
}

// Time returns when a commit was made.
func (c *Clone) Time(ctx context.Context, commit string) (time.Time, error) {
	stamp, err := c.local().lines(ctx, "rev-list", "--max-count=1", "--no-commit-header", "--format=%ct", commit, "--")
	seconds, _ := strconv.ParseInt(strings.Join(stamp, ""), 10, 64) // a malformed time counts as the earliest
	return time.Unix(seconds, 0), err
}

// lineage lists the objects of a checkout, and its tags as lines of packed-refs.
func (g *bareGit) lineage(ctx context.Context, commit string, limit int64) (objects, tags []string, err error) {
	history, err := g.lines(ctx, "rev-list", commit, "--")
	if err != nil {
		return nil, nil, err
	}
	files, err := g.lines(ctx, "rev-list", "--objects", "--no-object-names", commit+"^{tree}", "--")
	if err != nil {
		return nil, nil, err
	}
	tags, err = g.lines(ctx, "for-each-ref", "--merged", commit, "--format=%(objectname) %(refname)", "refs/tags")
	if err != nil {
		return nil, nil, err
	}
	for _, tag := range tags {
		id, _, _ := strings.Cut(tag, " ")
		history = append(history, id)
	}
	return slices.Concat(history, files), tags, g.checkSize(ctx, history, limit)
}

// checkSize measures a history unpacked, since a message of gigabytes can be fetched as a few bytes.
func (g *bareGit) checkSize(ctx context.Context, history []string, limit int64) error {
	measure := g.command(ctx, "cat-file", "--batch-check=%(objectsize)")
	measure.Stdin = strings.NewReader(strings.Join(history, "\n") + "\n")
	sizes, err := measure.Output()
	left := limit
	for line := range strings.Lines(string(sizes)) {
		size, _ := strconv.ParseUint(strings.TrimSpace(line), 10, 63) // packing fails on an object that is missing
		if left -= int64(size); left < 0 {
			return tooLarge("the commit's history", limit)
		}
	}
	return err
}
