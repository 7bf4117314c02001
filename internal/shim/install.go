package shim

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/durable"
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
	locked, err := LockFolder(folder)
	if err != nil {
		return "", err
	}
	defer locked.Close()
	for _, name := range names {
		if err := locked.link(name, self); err != nil {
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
	if change.Kept, err = unlink(change.Folder); err != nil {
		return change, err
	}
	change.Edited, err = editShellFiles(func(f shellFile) (bool, error) { return removeBlock(f.path) })
	return change, err
}

// unlink removes the shims, and returns the other commands.
func unlink(folder string) (kept []string, err error) {
	lock, err := durable.Lock(folder, durable.Exclusive)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer lock.Close()
	sweep(folder)
	for _, name := range names {
		if link := filepath.Join(folder, name); isOurs(link) {
			if err := os.Remove(link); err != nil {
				return nil, err
			}
		}
	}
	kept = others(folder)
	_ = os.Remove(folder) // only an empty one goes
	return kept, nil
}

func editShellFiles(edit func(shellFile) (changed bool, err error)) (edited []string, err error) {
	files, err := shellFiles()
	if err != nil {
		return nil, err
	}
	home, _ := os.UserHomeDir() // shellFiles has found it
	lock, err := durable.LockDir(home, durable.Exclusive)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	var problems problem.List
	for _, f := range files {
		target, _ := filepath.EvalSymlinks(f.path) // it may not exist yet
		sweep(filepath.Dir(cmp.Or(target, f.path)))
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
		isShim := slices.Contains(names, entry.Name()) && isOurs(filepath.Join(folder, entry.Name()))
		if !isShim && entry.Name() != stagingName {
			kept = append(kept, entry.Name())
		}
	}
	return kept
}
