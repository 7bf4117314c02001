package run

import (
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/provgate/provgate/internal/problem"
)

// An input is a file of the project that its own install script may read.
type input struct {
	content []byte
	mode    fs.FileMode
}

// Installed packages and history are no part of what a project declares.
var neverCopied = []string{"node_modules", ".git"}

// readInputs returns the files that match patterns, or lie in folders that do.
// They are read once, so that what is hashed is what the script sees.
func readInputs(dir string, patterns []string, limit int64) (map[string]input, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	inputs, total := map[string]input{}, int64(0)
	read := func(name string, entry fs.DirEntry, err error) error {
		if _, done := inputs[name]; err != nil || done {
			return err
		}
		if entry.IsDir() && slices.Contains(neverCopied, entry.Name()) {
			return fs.SkipDir
		}
		info, err := entry.Info()
		if err != nil || !entry.Type().IsRegular() || strings.HasSuffix(name, ".npmrc") {
			return err
		}
		if total += info.Size(); total > limit {
			return problem.Refuse("the input files of the project's install script: they are over the limit of %d bytes for a document", limit)
		}
		content, err := root.ReadFile(name)
		inputs[name] = input{content, info.Mode()&0o111 | 0o644}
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
