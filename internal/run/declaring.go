package run

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/project"
	"github.com/provgate/provgate/internal/text"
)

// declaring holds the files that say what a project depends on, by path. They are all that comes back from a recording.
type declaring map[string][]byte

func declares(file string) bool {
	return slices.ContainsFunc(all.Ecosystems, func(eco ecosystem.Ecosystem) bool { return eco.Traits().Declares(file) })
}

// isLockfile reports whether a tool writes the file. The build script that stands for a lockfile in a recorded ecosystem is none.
func isLockfile(file string) bool {
	return slices.ContainsFunc(all.Ecosystems, func(eco ecosystem.Ecosystem) bool {
		t := eco.Traits()
		return (slices.Contains(t.Lockfiles, file) && !t.Recorded) || slices.Contains(t.LockEndings, path.Ext(file))
	})
}

func readDeclaring(dir string, limit int64) (declaring, error) {
	files := declaring{}
	return files, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && project.Generated(filepath.Join(dir, name)) {
			return fs.SkipDir
		}
		if !entry.Type().IsRegular() || !declares(entry.Name()) {
			return nil
		}
		f, size, err := ecosystem.OpenProjectFile(dir, name)
		if err != nil {
			return err
		}
		defer f.Close()
		if limit -= size; limit < 0 {
			return problem.Refuse("%s: the project's lockfiles and declaring files are over the limit for a document", name)
		}
		files[name], err = io.ReadAll(f)
		return err
	})
}

// dropOutput forgets the new files that a build has copied into its output folders.
func (d declaring) dropOutput(before declaring) {
	maps.DeleteFunc(d, func(name string, _ []byte) bool {
		_, existed := before[name]
		return !existed && slices.ContainsFunc(strings.Split(path.Dir(name), "/"), func(folder string) bool {
			return slices.Contains(all.Output, folder)
		})
	})
}

func (d declaring) changed(before declaring) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d)), func(name string) bool { return bytes.Equal(d[name], before[name]) })
}

// describeChanges quotes the new lines, since a declaring file can also hold commands. Lockfiles are shown as packages.
func (d declaring) describeChanges(before declaring) (notes []string) {
	lines := func(content []byte) (trimmed []string) {
		for line := range strings.Lines(string(content)) {
			trimmed = append(trimmed, strings.Trim(line, " \t\r\n,"))
		}
		return trimmed
	}
	for _, name := range d.changed(before) {
		if isLockfile(path.Base(name)) {
			continue
		}
		old := map[string]bool{}
		for _, line := range lines(before[name]) {
			old[line] = true
		}
		gained := slices.DeleteFunc(lines(d[name]), func(line string) bool { return old[line] || len(line) <= 1 })
		if len(gained) > 0 {
			notes = append(notes, fmt.Sprintf("%s gains: %.600s", name, strings.ReplaceAll(text.Few(gained, 20), "{, ", "{ ")))
		}
	}
	return notes
}

// writeChanges loses nothing: if the user has edited one of the files meanwhile, none is written.
func (d declaring) writeChanges(dir string, before declaring) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, name := range d.changed(before) {
		if current, err := root.ReadFile(name); (err != nil && !errors.Is(err, fs.ErrNotExist)) || !bytes.Equal(current, before[name]) {
			return problem.Fail("%s was changed while the command ran, so nothing was written to the project", name).Hint("run the command again")
		}
	}
	for _, name := range d.changed(before) {
		mode := fs.FileMode(0o666)
		if info, err := root.Stat(name); err == nil {
			mode = info.Mode().Perm()
		}
		staged := name + "." + rand.Text()
		err := errors.Join(root.MkdirAll(path.Dir(name), 0o777), root.WriteFile(staged, d[name], mode))
		if err == nil {
			err = root.Rename(staged, name)
		}
		if err != nil {
			_ = root.Remove(staged)
			return err
		}
	}
	return nil
}
