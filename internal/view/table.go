package view

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/project"
	"github.com/provgate/provgate/internal/sandbox"
)

// A table is the mounts that have been planned so far.
type table struct {
	project project.Project
	// hostSystem says that the sandbox has the host's system folders, and not an image's.
	hostSystem bool
	mounts     []sandbox.Mount
	// shown are the mounts of the user's own files, beneath which secrets may lie.
	shown []sandbox.Mount
	// toolchains are the real paths that are shown with no grant. Spellings are other paths by which programs name what is in them.
	toolchains, spellings []string
	notices               []string
	// listed has the names in the toolchains' folders that have been read.
	listed map[string][]string
}

func (t *table) add(mounts ...sandbox.Mount) { t.mounts = append(t.mounts, mounts...) }

func (t *table) has(target string) bool {
	return slices.ContainsFunc(t.mounts, func(m sandbox.Mount) bool { return m.Target == target })
}

func (t *table) notice(format string, args ...any) {
	t.notices = append(t.notices, fmt.Sprintf(format, args...))
}

// isSystem reports whether every sandbox like this one has a host path.
func (t *table) isSystem(path string) bool { return t.hostSystem && sandbox.IsSystem(path) }

// innermost returns the mount that holds a path, or the zero Mount.
func innermost(mounts []sandbox.Mount, path string) (holder sandbox.Mount) {
	for _, m := range mounts {
		if sandbox.Within(path, m.Target) && len(m.Target) >= len(holder.Target) {
			holder = m
		}
	}
	return holder
}

// shownAs returns the innermost mount of the user's files that holds path.
func (t *table) shownAs(path string) sandbox.Mount { return innermost(t.shown, path) }

func (t *table) shows(path string) bool { return t.shownAs(path).Target != "" }

// show mounts a host path. Beneath another grant it is taken from there, following
// no links: an earlier run could have turned it into a link to anything.
func (t *table) show(path string, writable bool) {
	held := t.shows(path)
	real, err := t.project.Links.Real(path)
	switch {
	case err != nil, held && t.shownAs(path).Writable == writable:
		return
	case held && !writable:
		t.protect(path, true)
		return
	case held || sandbox.Within(path, t.project.Root) || t.project.Redirects(path):
		if real != path {
			t.notice("%s is not granted: it is, or lies behind, a symbolic link", path)
			return
		}
	case t.isSystem(real) && !writable:
		return
	}
	m := sandbox.Mount{Source: real, Target: path, Writable: writable}
	t.add(m)
	t.shown = append(t.shown, m)
}

// protect makes a path beneath a writable grant read-only. The folders above it
// are pinned, or the command could rename them and put its own in their place.
func (t *table) protect(path string, guarded bool) {
	if t.pinParents(path) {
		t.add(sandbox.Mount{Kind: sandbox.InPlace, Target: path, Guarded: guarded})
	}
}

func (t *table) pinParents(path string) (writable bool) {
	holder := t.shownAs(path)
	if !holder.Writable {
		return false
	}
	for dir := filepath.Dir(path); len(dir) > len(holder.Target); dir = filepath.Dir(dir) {
		covered := slices.ContainsFunc(t.mounts, func(m sandbox.Mount) bool {
			return m.Kind == sandbox.InPlace && (m.Target == dir || (!m.Writable && sandbox.Within(dir, m.Target)))
		})
		if !covered {
			t.add(sandbox.Mount{Kind: sandbox.InPlace, Target: dir, Writable: true})
		}
	}
	return true
}

// sealed returns the paths in and below which the command can change none of the host's files.
func (t *table) sealed() (paths []string) {
	for _, m := range t.mounts {
		if m.Guarded && !t.showsWritableIn(m.Target) {
			paths = append(paths, m.Target)
		}
	}
	return paths
}

// placesOf returns every path at which the sandbox would see a host file.
func (t *table) placesOf(hostPath string) (places []string) {
	real, err := t.project.Links.Real(hostPath)
	if err != nil {
		return nil
	}
	if t.isSystem(real) {
		places = append(places, real)
	}
	for _, m := range t.shown {
		if sandbox.Within(real, m.Source) {
			places = append(places, m.Target+strings.TrimPrefix(real, m.Source))
		}
	}
	slices.Sort(places)
	return slices.Compact(places)
}

func isLink(path string) bool {
	_, err := os.Readlink(path)
	return err == nil
}

func (t *table) showsWritableIn(dir string) bool {
	return slices.ContainsFunc(t.shown, func(m sandbox.Mount) bool { return m.Writable && sandbox.Within(m.Target, dir) })
}

// commandChooses reports whether an earlier run could have made a path lead to anywhere.
func (t *table) commandChooses(path string) bool {
	return !filepath.IsAbs(path) || t.shownAs(path).Writable || sandbox.Within(path, t.project.Root) || t.project.Redirects(path)
}

// showReadOnly never shows a folder that holds the home or the project, or one that everybody writes to.
func (t *table) showReadOnly(path string) bool {
	if t.shows(path) {
		return true
	}
	info, err := os.Stat(path)
	if err != nil || info.Mode()&os.ModeSticky != 0 || t.holdsHomeOrProject(path) {
		return false
	}
	if real, err := t.project.Links.Real(path); err != nil || t.holdsHomeOrProject(real) {
		return false
	}
	t.show(path, false)
	if source := t.shownAs(path).Source; source != "" {
		t.toolchains = append(t.toolchains, source)
	}
	return true
}

func (t *table) holdsHomeOrProject(dir string) bool {
	return t.project.HoldsHome(dir) || sandbox.Within(t.project.Root, dir)
}

func (t *table) addFile(target string, content []byte) {
	t.add(sandbox.Mount{Kind: sandbox.File, Target: target, Source: string(content)})
}
