package project

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/sandbox"
)

// CopyHistory gives a copy of the project a git folder of its own, with no hooks and none of the files that are secret.
// It copies nothing of a repository that is not the project's.
func (p Project) CopyHistory(root string, secret func(fs.FileInfo) bool) error {
	r, found := repositoryOf(p.Root)
	inside := sandbox.Within(r.own, p.Root) && sandbox.Within(r.common, p.Root)
	if !found || !filetree.IsFolder(r.own) || !filetree.IsFolder(r.common) || (!inside && p.SharedRepository() == nil) {
		return nil
	}
	copyParts := func(to, from string) error {
		if err := os.Mkdir(to, 0o755); err != nil {
			return err
		}
		return filetree.Copy(to, from, func(name string, entry fs.DirEntry) bool {
			info, err := entry.Info()
			part, _, _ := strings.Cut(name, "/")
			isIndex := part == "index" || strings.HasPrefix(part, "sharedindex.")
			return err != nil || secret(info) || (!isIndex && !slices.Contains(repositoryParts, part))
		})
	}
	own := filepath.Join(root, ".git")
	if err := copyParts(own, r.own); err != nil || r.own == r.common {
		return err
	}
	if err := copyParts(own+"/common", r.common); err != nil {
		return err
	}
	return os.WriteFile(own+"/commondir", []byte("common\n"), 0o644)
}
