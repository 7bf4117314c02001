package ecosystem

import (
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/provgate/provgate/internal/problem"
)

// Installed packages and history are no part of what a project declares.
var neverRead = []string{"node_modules", ".git"}

// ReadInputs returns the files that match patterns, or lie in folders that do.
// They are read once, so that what is hashed is what a step sees.
func ReadInputs(dir string, patterns []string, limit int64) (map[string]File, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	inputs := map[string]File{}
	total := int64(0)
	read := func(name string, entry fs.DirEntry, err error) error {
		if _, done := inputs[name]; err != nil || done {
			return err
		}
		if entry.IsDir() && slices.Contains(neverRead, entry.Name()) {
			return fs.SkipDir
		}
		info, err := entry.Info()
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		if total += info.Size(); total > limit {
			return problem.Refuse("the project's files that an installation reads: they are over the limit of %d bytes for a document", limit)
		}
		content, err := root.ReadFile(name)
		if path.Base(name) == ".npmrc" && name != ".npmrc" {
			content = nil // only the one beside the lockfile has its credentials hidden
		}
		inputs[name] = File{content, info.Mode()&0o111 | 0o644}
		return err
	}
	for _, pattern := range patterns {
		matches, _ := doublestar.Glob(root.FS(), pattern, doublestar.WithNoFollow()) // most words of a script are no pattern
		for _, match := range matches {
			if err := fs.WalkDir(root.FS(), match, read); err != nil {
				return nil, err
			}
		}
	}
	return inputs, nil
}
