package shim

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/statedir"
)

// A Change is what installing or removing has done.
type Change struct {
	Folder string `json:"folder"`
	// Edited are the shells' files that differ from before.
	Edited []string `json:"edited"`
	// Kept are the commands in the folder that are not shims, such as tools that were installed globally.
	Kept []string `json:"kept"`
}

// Link makes the shims, and returns their folder. It replaces only links to provgate.
func Link() (folder string, err error) {
	if folder, err = findFolder(); err != nil {
		return "", err
	}
	if strings.ContainsAny(folder, ":\r\n") {
		return "", problem.Fail("%q cannot be on PATH", folder).Hint("set PROVGATE_HOME to a folder with no colon or line break in its name")
	}
	self, err := lastingPath()
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return "", err
	}
	for _, name := range names {
		link := filepath.Join(folder, name)
		if _, err := os.Lstat(link); err == nil && !isOurs(link) {
			continue
		}
		if err := renameio.Symlink(self, link); err != nil {
			return "", err
		}
	}
	return folder, nil
}

// Install makes the shims, and has each of the user's shells put them first. A file that cannot be edited does not stop the others.
func Install() (change Change, err error) {
	if change.Folder, err = Link(); err != nil {
		return change, err
	}
	change.Kept = others(change.Folder)
	change.Edited, err = editShellFiles(func(f shellFile) (bool, error) {
		if !f.wanted {
			return false, nil
		}
		return addBlock(f.path, f.script(change.Folder))
	})
	return change, err
}

// Remove undoes Install. The other commands in the folder stay, and so the folder does if there are any.
func Remove() (change Change, err error) {
	if change.Folder, err = findFolder(); err != nil {
		return change, err
	}
	for _, name := range names {
		if link := filepath.Join(change.Folder, name); isOurs(link) {
			if err := os.Remove(link); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return change, err
			}
		}
	}
	change.Kept = others(change.Folder)
	_ = os.Remove(change.Folder) // only an empty one goes
	change.Edited, err = editShellFiles(func(f shellFile) (bool, error) { return removeBlock(f.path) })
	return change, err
}

func editShellFiles(edit func(shellFile) (changed bool, err error)) (edited []string, err error) {
	files, err := shellFiles()
	if err != nil {
		return nil, err
	}
	var problems problem.List
	for _, f := range files {
		changed, err := edit(f)
		if err != nil {
			problems = append(problems, problem.Fail("%s is left as it was: %w", f.path, err).
				Hint("edit it yourself; provgate shims path prints the folder that belongs first on PATH"))
		} else if changed {
			edited = append(edited, f.path)
		}
	}
	if len(problems) > 0 {
		return edited, problems
	}
	return edited, nil
}

func findFolder() (string, error) {
	dirs, err := statedir.Find()
	return dirs.Shims(), err
}

// lastingPath prefers provgate's name on PATH to the file behind it, which a package manager moves at each upgrade.
func lastingPath() (string, error) {
	self, err := os.Executable()
	if found, _ := exec.LookPath("provgate"); filepath.IsAbs(found) && sameFile(found, self) {
		return found, nil
	}
	return self, err
}

// isOurs reports whether a file is a link to provgate, which may have moved since.
func isOurs(link string) bool {
	target, err := os.Readlink(link)
	self, _ := os.Executable() // the name decides then
	return err == nil && (strings.HasPrefix(filepath.Base(target), "provgate") || sameFile(link, self))
}

func others(folder string) (kept []string) {
	entries, _ := os.ReadDir(folder) // there may be none
	for _, entry := range entries {
		if !slices.Contains(names, entry.Name()) || !isOurs(filepath.Join(folder, entry.Name())) {
			kept = append(kept, entry.Name())
		}
	}
	return kept
}
