package build

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/project"
	"github.com/provgate/provgate/internal/sandbox"
)

// addInputs brings in the declared files that are not committed.
func (w *workshop) addInputs() error {
	for _, name := range w.plan.Inputs {
		to := w.in(name)
		// A submodule's folder is empty.
		if entries, err := os.ReadDir(to); !filetree.Exists(to) || (err == nil && len(entries) == 0 && isPlain(to)) {
			if err := w.copyInput(name, to); err != nil {
				return err
			}
		}
		if !isPlain(to) {
			return problem.Refuse("the input %s: it is, or lies behind, a symbolic link", name)
		}
		digest, err := treeDigest(to)
		if err != nil {
			return err
		}
		w.inputs = append(w.inputs, newResource("input "+name, digest))
	}
	return nil
}

func (w *workshop) copyInput(name, to string) error {
	origin := filepath.Join(w.source.origin.Root, w.source.Directory)
	from := filepath.Join(origin, name)
	switch {
	case w.source.origin.Root == "":
		return problem.Refuse("the input %s: it is not committed, and a remote source gets none of your files", name).
			Hint("clone it, add the input, and give --source DIR")
	case sandbox.Within(w.hints.file, from):
		return problem.Refuse("the input %s: it holds the artifact, which would then match itself", name)
	case !filetree.Exists(from):
		return problem.Fail("the input %s is neither committed nor in %s", name, origin)
	}
	secret := w.session.Secrets()
	for above := from; above != w.source.origin.Root; above = filepath.Dir(above) {
		if info, err := os.Lstat(above); err != nil || secret(info) || info.Name() == ".git" || !isPlain(above) {
			return problem.Refuse("the input %s: it is a link, or belongs to git or to provgate", name)
		}
	}
	root, err := os.OpenRoot(w.source.root)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.MkdirAll(filepath.Dir(filepath.Join(w.source.Directory, name)), 0o755); err != nil || !isPlain(filepath.Dir(to)) {
		return problem.Refuse("the input %s: it lies behind a symbolic link", name)
	}
	if info, _ := os.Lstat(from); info != nil && info.Mode().IsRegular() {
		return filetree.CopyFile(to, from)
	}
	return errors.Join(os.MkdirAll(to, 0o755), copyFrom(w.session, to, from, ""))
}

// eachOutput visits what the recipe's patterns match, following no link.
func (w *workshop) eachOutput(visit func(pattern, path string) error) error {
	base := w.in()
	if w.plan.isDefault {
		base = filepath.Join(w.root, "out")
	}
	for _, pattern := range w.plan.Outputs {
		matches, _ := doublestar.Glob(os.DirFS(base), pattern, doublestar.WithNoFollow()) // the patterns have been checked
		for _, match := range matches {
			path := filepath.Join(base, match)
			if info, err := os.Lstat(path); err != nil || info.IsDir() {
				continue
			} else if !info.Mode().IsRegular() || !isPlain(path) {
				return problem.Refuse("the output %s: it is no regular file, or lies behind a symbolic link", match)
			}
			if err := visit(pattern, path); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *workshop) collect() error {
	matched := map[string]bool{}
	w.outputs = map[string]string{}
	err := w.eachOutput(func(pattern, path string) error {
		name := filepath.Base(path)
		if other := w.outputs[name]; other != "" && other != path {
			return problem.Fail("two outputs are called %s", name)
		}
		if strings.HasSuffix(name, provenanceEnding) || strings.HasSuffix(name, ".link") {
			return problem.Refuse("the output %s: it would pass for provenance or a link", name)
		}
		if project.HostExecutes(name) {
			return problem.Refuse("the output %s: the host might execute a file of that name", name)
		}
		limit := w.session.Policy.Limits.Artifact
		if info, err := os.Stat(path); err != nil || info.Size() > limit {
			return problem.Refuse("the output %s: it is over the limit of %d bytes for an artifact", name, limit)
		}
		w.outputs[name] = path
		matched[pattern] = true
		return nil
	})
	for _, pattern := range w.plan.Outputs {
		if err == nil && !matched[pattern] {
			err = problem.Fail("the build made no file that matches %s", pattern)
		}
	}
	return err
}
