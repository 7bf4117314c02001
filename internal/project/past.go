package project

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/provgate/provgate/internal/problem"
)

// mostPastFiles bounds how many files are taken from a commit.
const mostPastFiles = 10000

// Commit returns the ID of the commit that a ref names in the project's repository.
func Commit(p Project, ref string) (string, error) {
	r, found := repositoryOf(p.Root)
	if !found {
		return "", problem.Fail("%s is no git work tree, so it has no %q", p.Root, ref)
	}
	if ref == "" || strings.HasPrefix(ref, "-") {
		return "", problem.Fail("%q is no git ref", ref)
	}
	id, err := r.git(gitDeadline(), "--no-replace-objects", "rev-parse", "--verify", "--end-of-options", ref+"^{commit}")
	if id = strings.TrimSpace(id); err != nil || strings.Trim(id, "0123456789abcdef") != "" {
		return "", problem.Fail("git knows no commit %q here", ref).Hint("in a shallow checkout, fetch that branch first")
	}
	return id, nil
}

// WritePast writes the wanted files of a commit into dir, as git stores them: no filter runs, and no link is made.
func WritePast(p Project, commit, dir string, limit int64, wanted func(name string) bool) error {
	r, _ := repositoryOf(p.Root) // Commit has found it
	listed, err := r.git(gitDeadline(), "--no-replace-objects", "ls-tree", "-r", "-z", "--long", "--full-tree", commit)
	if err != nil {
		return problem.Fail("listing the files of %.12s: %w", commit, err)
	}
	written := 0
	for entry := range strings.SplitSeq(listed, "\x00") {
		described, name, _ := strings.Cut(entry, "\t")
		fields := strings.Fields(described) // mode, type, object and size
		if len(fields) != 4 || !strings.HasPrefix(fields[0], "100") || !isPlainPath(name) || !wanted(name) {
			continue
		}
		if size, err := strconv.ParseInt(fields[3], 10, 64); err != nil || size > limit {
			return problem.Fail("%s at %.12s is not in this checkout, or is over the limit of %d bytes for a document", name, commit, limit)
		}
		written++
		if written > mostPastFiles {
			return problem.Fail("%.12s has more than %d files that declare dependencies, which is the limit", commit, mostPastFiles)
		}
		if err := r.writeBlob(fields[2], filepath.Join(dir, name)); err != nil {
			return problem.Fail("reading %s at %.12s: %w", name, commit, err)
		}
	}
	return nil
}

// Tracked returns the names of the files in git's index, from the root.
func Tracked(p Project) ([]string, error) {
	r, _ := repositoryOf(p.Root) // Commit has found it
	listed, err := r.git(gitDeadline(), "-c", "core.fsmonitor=false", "ls-files", "-z", "--cached", "--full-name", "--", ":/")
	if err != nil {
		return nil, problem.Fail("listing the files that git tracks: %w", err)
	}
	return strings.FieldsFunc(listed, func(r rune) bool { return r == 0 }), nil
}

// isPlainPath refuses what git would never check out, though a tree can name it.
func isPlainPath(name string) bool {
	return filepath.IsLocal(name) && !strings.Contains("/"+strings.ToLower(name)+"/", "/.git/")
}

func (r repository) writeBlob(id, file string) error {
	content, err := r.git(gitDeadline(), "--no-replace-objects", "cat-file", "blob", id)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	return os.WriteFile(file, []byte(content), 0o600)
}
