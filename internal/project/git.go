package project

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/sandbox"
)

// Git names the places through which a command could make the host's git run its code.
type Git struct {
	// Guards are to be read-only. Each comes after any that holds it.
	Guards []Guard
	// Watched are the paths that git opens. No mount can hold a link in place or keep a file absent, so a change to these is reported.
	Watched []string
	// Unread says why a repository may have more of either.
	Unread []error
}

// A Guard is a real path, in the project or outside it.
type Guard struct {
	Path string
	// Vacant marks a folder that is missing or empty. It has to be there while a run lasts, and another run may have made it.
	Vacant bool
	// Repository marks git's own data or a place for it, as opposed to a hook, a program or a configuration file.
	Repository bool
	// Removable marks what belongs to another work tree, which the user may remove without ending the run.
	Removable bool
}

// Git asks the host's git about the project's repository, those around it, and the submodules and work trees in it.
// The answers are kept in cacheDir.
func (p Project) Git(cacheDir string) Git {
	s := &gitSearch{root: p.Root, cacheDir: cacheDir, visited: map[string]bool{}}
	s.visit(p.Root)
	for dir := filepath.Dir(p.Root); dir != "/"; dir = filepath.Dir(dir) {
		if !isPublic(dir) {
			s.visit(dir)
		}
	}
	slices.SortStableFunc(s.Guards, func(a, b Guard) int { return strings.Compare(a.Path, b.Path) })
	return s.Git
}

type gitSearch struct {
	Git
	root, cacheDir string
	visited        map[string]bool
}

func (s *gitSearch) visit(workTree string) {
	r, found := repositoryOf(workTree)
	if !found || s.visited[workTree] {
		return
	}
	s.visited[workTree] = true
	entry, _ := follow(workTree + "/.git")
	for _, path := range []string{entry, r.own, r.common} {
		s.guardFolder(r, Guard{Path: path, Repository: true})
	}
	s.addSettings(r)
	for _, path := range s.ask(r, "gitlinks", r.gitlinks) {
		s.addSubmodule(r, filepath.Join(workTree, path))
	}
	if filetree.Exists(workTree + "/.gitmodules") {
		for _, path := range s.ask(r, "declared", r.declared) {
			s.visitInside(filepath.Join(workTree, path))
		}
	}
	linked, _ := os.ReadDir(r.common + "/worktrees") // most repositories have none
	for _, other := range linked {
		own := filepath.Join(r.common, "worktrees", other.Name())
		s.addWorkTree(filepath.Dir(from(own, pointerIn(own+"/gitdir"))))
	}
}

func (s *gitSearch) addWorkTree(dir string) {
	known := len(s.Guards)
	s.visitInside(dir)
	for i := known; i < len(s.Guards); i++ {
		s.Guards[i].Removable = sandbox.Within(s.Guards[i].Path, dir)
	}
}

func (s *gitSearch) visitInside(workTree string) {
	if real, _ := follow(workTree); sandbox.Within(real, s.root) {
		s.visit(real)
	}
}

func (s *gitSearch) ask(r repository, question string, ask func() (answer, dependsOn []string, err error)) []string {
	answer, err := r.remembered(s.cacheDir, question, ask)
	// A host without git has none that could run anything.
	if err != nil && !errors.Is(err, exec.ErrNotFound) {
		s.Unread = append(s.Unread, fmt.Errorf("git could not list the %s of %s: %w", question, r.workTree, err))
	}
	return answer
}

// addSubmodule keeps a repository from appearing where git would enter it.
// A folder that has files but no .git stays writable, since somebody builds in it. Watch reports a repository there.
func (s *gitSearch) addSubmodule(r repository, dir string) {
	if !sandbox.Within(dir, s.root) || dir == s.root {
		return
	}
	if filetree.Exists(dir + "/.git") {
		s.visitInside(dir)
		return
	}
	s.Watched = append(s.Watched, dir+"/.git")
	if real, _ := follow(dir); real == dir && (isVacant(dir) || isFile(dir)) {
		s.guardFolder(r, Guard{Path: dir, Repository: true})
	}
}

func (s *gitSearch) addSettings(r repository) {
	hooks := r.common + "/hooks"
	for _, setting := range s.ask(r, "settings", r.settings) {
		kind, value, _ := strings.Cut(setting, " ")
		switch kind + " " {
		case configFile:
			s.guardFile(from(r.workTree, value))
		case hooksPath:
			hooks = from(r.workTree, value) // the last one wins
		case command:
			for _, word := range pathsIn(value) {
				s.guardFile(from(r.workTree, word))
			}
		}
	}
	s.addHooks(r, hooks)
}

// The hooks that status, add, diff and commit can start.
var everydayHooks = strings.Fields(`pre-commit prepare-commit-msg commit-msg post-commit post-rewrite post-index-change
	reference-transaction pre-auto-gc`)

func (s *gitSearch) addHooks(r repository, dir string) {
	real, _ := follow(dir)
	if s.holdsWorkTree(r, real) {
		for _, name := range everydayHooks {
			s.addHook(r, dir+"/"+name)
		}
		return
	}
	s.guardFolder(r, Guard{Path: real})
	s.Watched = append(s.Watched, dir)
	entries, _ := os.ReadDir(dir) // it need not exist
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), ".sample") {
			s.addHook(r, dir+"/"+entry.Name())
		}
	}
	// Husky's hooks in .husky/_ call those of the same name in .husky.
	if filepath.Base(real) == "_" {
		s.addHooks(r, filepath.Dir(real))
		s.Watched = append(s.Watched, r.workTree+"/node_modules/.bin") // they put this first on PATH
	}
}

// addHook only watches the files that a hook names: many are data that a command may well change, such as package.json.
func (s *gitSearch) addHook(r repository, hook string) {
	const maxScript = 64 << 10
	s.guardFile(hook)
	real, _ := follow(hook)
	script, _ := ecosystem.ReadProjectFile(filepath.Dir(real), filepath.Base(real), maxScript) // a larger one is no script
	for _, word := range pathsIn(string(script)) {
		// The second is what $(dirname "$0")/word means.
		for _, path := range []string{from(r.workTree, word), filepath.Join(hook, "..", word)} {
			if sandbox.Within(path, s.root) && isFile(path) {
				s.Watched = append(s.Watched, path)
			}
		}
	}
}

// pathsIn returns the words of a shell command that look like paths.
func pathsIn(command string) (paths []string) {
	split := func(marks string) []string {
		return strings.FieldsFunc(command, func(r rune) bool { return strings.ContainsRune(marks, r) })
	}
	const separators = "\t\r\n;&|<>()=\"'`"
	// Between quotes, a path may hold spaces.
	for _, word := range slices.Concat(split(separators+" "), split(separators)) {
		if strings.ContainsAny(word, "./") {
			paths = append(paths, inHome(word))
		}
		// What follows $(git rev-parse --show-toplevel) or a variable most likely starts at the work tree.
		if first, rest, found := strings.Cut(word, "/"); found && (first == "" || first[0] == '$') && rest != "" {
			paths = append(paths, rest)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func (s *gitSearch) guardFile(path string) {
	real, _ := follow(path)
	info, err := os.Lstat(real)
	if err == nil && !info.Mode().IsRegular() {
		return
	}
	s.Watched = append(s.Watched, path)
	if err == nil {
		s.Guards = append(s.Guards, Guard{Path: real})
	}
}

// guardFolder guards a folder or, if it is missing, the first thing on the way to it that a command would have to make or replace.
func (s *gitSearch) guardFolder(r repository, g Guard) {
	g.Vacant = isVacant(g.Path)
	topmost := g.Path
	for g.Vacant && isVacant(filepath.Dir(topmost)) {
		topmost = filepath.Dir(topmost)
	}
	if g.Vacant && isFile(filepath.Dir(topmost)) {
		g.Path = filepath.Dir(topmost)
		g.Vacant = false
	} else if !g.Repository { // the folders above a submodule, such as build, have other uses
		g.Path = topmost
	}
	if !s.holdsWorkTree(r, g.Path) {
		s.Guards = append(s.Guards, g)
	}
}

// holdsWorkTree reports whether guarding a folder would leave a command nowhere to work.
func (s *gitSearch) holdsWorkTree(r repository, dir string) bool {
	return sandbox.Within(r.workTree, dir) || sandbox.Within(s.root, dir)
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// isVacant reports whether a path has nothing, or an empty folder.
func isVacant(path string) bool {
	folder, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return !filetree.Exists(path)
	}
	defer folder.Close()
	_, err = folder.Readdirnames(1)
	return errors.Is(err, io.EOF)
}
