package home

import (
	"errors"
	"io/fs"
	"path/filepath"
)

// Identify returns text that tells the project at root from any other that was or will be at that path.
//
// It is made of what the file system gave the folder and its .git when they were created, which no program can set.
// A clone into the same folder has a new .git. Nothing in the project is read, since a command could write it.
func Identify(root string) (string, error) {
	folder, err := birth(root)
	if err != nil {
		return "", err
	}
	git, err := birth(filepath.Join(root, ".git"))
	if errors.Is(err, fs.ErrNotExist) {
		return folder, nil
	}
	return folder + " " + git, err
}
