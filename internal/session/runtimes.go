package session

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/statedir"
)

// A runtimeDemand says how a session is to choose the project's runtimes, which it does once.
type runtimeDemand struct {
	pending, done bool
	// quiet stops nothing and says nothing. approving says that a project which keeps no lockfile may be resolved.
	quiet, approving bool
}

// UseProjectRuntimes makes the next reading of the lockfiles choose the runtimes that the project asks for, and fail if
// one that it must have is not installed. All that the session does from then on uses them.
func (s *Session) UseProjectRuntimes(consent bool) {
	s.runtimes.raise(runtimeDemand{approving: consent || s.UI.Interactive()})
}

// UseRuntimesToRecord chooses them now, and not by the lockfiles, which the command may be about to write anew.
func (s *Session) UseRuntimesToRecord(command []string) error {
	s.UseProjectRuntimes(true)
	return chooseRuntimes(s, nil, command)
}

// raise takes a demand's place, unless the choice has been made.
func (d *runtimeDemand) raise(demand runtimeDemand) {
	if !d.done {
		demand.pending = true
		*d = demand
	}
}

func chooseRuntimes(s *Session, lockfiles []ecosystem.Lockfile, command []string) error {
	s.runtimes.pending = false
	s.runtimes.done = true
	var unmet problem.List
	for _, eco := range all.Ecosystems {
		if runtime := eco.Traits().Runtime; runtime != nil {
			c := chooser{session: s, runtime: runtime}
			unmet = append(unmet, c.choose(eco, lockfiles, command)...)
		}
	}
	return unmet.Err()
}

// A chooser settles one runtime for a session.
type chooser struct {
	session *Session
	runtime *ecosystem.Runtime
}

func (c chooser) choose(eco ecosystem.Ecosystem, lockfiles []ecosystem.Lockfile, command []string) (unmet problem.List) {
	s := c.session
	place := ecosystem.Lockfile{Ecosystem: eco, Root: s.Project.Root, Dir: s.Project.Dir, Limit: s.Policy.Limits.Document}
	near := slices.DeleteFunc(slices.Clone(lockfiles), func(lock ecosystem.Lockfile) bool {
		return lock.Ecosystem != eco || !lock.IsLockfile() || lock.Aside
	})
	nearest := place
	nearest.Need = c.needOf(eco, command)
	if len(near) > 0 {
		nearest = near[len(near)-1]
		near = near[:len(near)-1]
	}
	var main, beside []ecosystem.RuntimeWish
	for _, wish := range c.runtime.Wishes(place, nearest) {
		if wish.Beside {
			beside = append(beside, wish)
		} else {
			main = append(main, wish)
		}
	}
	for _, wishes := range [][]ecosystem.RuntimeWish{main, beside} {
		if err := c.settle(wishes, nearest); err != nil {
			unmet = append(unmet, err)
		}
	}
	// A lockfile further up may have a tree that is made for a release of its own.
	for _, lock := range near {
		heeded := slices.DeleteFunc(c.runtime.Wishes(lock, lock), func(w ecosystem.RuntimeWish) bool { return !w.Heeded })
		if len(heeded) == 0 || len(unmet) > 0 {
			continue
		}
		if _, err := c.runtime.Choose(heeded, c.describe); err != nil && c.stops(lock, heeded) {
			unmet = append(unmet, err)
		}
	}
	return unmet
}

// needOf judges by a command's own words, for a language that has no lockfile to go by.
func (c chooser) needOf(eco ecosystem.Ecosystem, command []string) ecosystem.Need {
	words := ecosystem.Words(command...)
	names := func(eco ecosystem.Ecosystem) bool { return slices.ContainsFunc(words, eco.Traits().IsProgram) }
	switch {
	case names(eco), slices.Contains(words, c.runtime.Program):
		return ecosystem.Needed
	case len(words) == 0, slices.ContainsFunc(all.Ecosystems, names):
		return ecosystem.Unneeded
	}
	return ecosystem.Possible
}

func (c chooser) settle(wishes []ecosystem.RuntimeWish, lock ecosystem.Lockfile) error {
	if len(wishes) == 0 {
		return nil
	}
	choice, err := c.runtime.Choose(wishes, c.describe)
	if err != nil && c.stops(lock, wishes) {
		return err
	}
	if err != nil {
		for i := range wishes {
			wishes[i].Hard = false
		}
		choice, _ = c.runtime.Choose(wishes, c.describe) // only a hard wish fails
	}
	reached := c.use(choice)
	if lock.Need != ecosystem.Unneeded && !c.session.runtimes.quiet {
		c.report(choice, reached)
	}
	return nil
}

// stops reports whether a hard wish that is not met ends the command.
func (c chooser) stops(lock ecosystem.Lockfile, wishes []ecosystem.RuntimeWish) bool {
	demand := c.session.runtimes
	switch {
	case demand.quiet, lock.Need == ecosystem.Unneeded:
		return false
	case lock.File == "", lock.Declared:
		return demand.approving && lock.Need == ecosystem.Needed // else it is a plain sandbox
	case lock.Need == ecosystem.Needed, slices.ContainsFunc(wishes, func(w ecosystem.RuntimeWish) bool { return w.Heeded }):
		return true
	}
	// A shell may never start the runtime, so it is stopped only to spare a download.
	_, _, err := c.session.Lookup(lock)
	return err != nil && !lock.Ecosystem.Traits().Recorded
}

// describe passes over a program that a project could have written or redirected, and asks about each other one once.
func (c chooser) describe(program string) (release ecosystem.RuntimeRelease) {
	s := c.session
	if _, err := os.Stat(program); err != nil || !ecosystem.IsUsersOwn(program) {
		return release
	}
	real, err := filepath.EvalSymlinks(program)
	if err != nil {
		return release
	}
	shortcut := filepath.Join(s.Dirs.Lookups(), "runtime-"+statedir.Name(ecosystem.Identity(real)))
	remembered, _ := os.ReadFile(shortcut)
	if json.Unmarshal(remembered, &release) != nil {
		release = c.runtime.Describe(real)
		if len(ecosystem.VersionNumbers(release.Version)) == 0 {
			release.Version = ""
		} else {
			encoded, _ := json.Marshal(release) // it is only a shortcut
			durable.Remember(shortcut, encoded)
		}
	}
	release.Program = real
	return release
}

// use makes a release the one that sandboxes and provgate itself find, and reports whether its plain name now starts it.
func (c chooser) use(choice ecosystem.RuntimeChoice) (reached bool) {
	s := c.session
	if choice.Release.Version == "" {
		return true
	}
	dir := filepath.Dir(choice.Release.Program)
	if choice.Wishes[0].Beside {
		if choice.Pinned != nil {
			s.Path = append(s.Path, dir)
		}
		return true
	}
	if c.runtime.Variables != nil {
		for _, variable := range c.runtime.Variables(choice) {
			name, value, _ := strings.Cut(variable, "=")
			_ = os.Setenv(name, value) // the names are constants, and the values are paths
		}
	}
	current := ecosystem.Program(c.runtime.Program)
	// A pin goes past a shim, which might insist on a release that is not installed.
	stays := current == choice.Release.Program || (choice.Usual && !choice.HasPin() && current != "")
	if stays || (c.runtime.Proxied != nil && c.runtime.Proxied()) {
		return true
	}
	heeded := !slices.ContainsFunc(choice.Wishes, func(w ecosystem.RuntimeWish) bool { return !w.Heeded })
	if ecosystem.Program(filepath.Join(dir, c.runtime.Program)) != choice.Release.Program {
		return heeded
	}
	s.Path = c.preferring(s.Path, dir)
	// A wish that its own lockfile heeds is no reason to make the trees of other folders anew.
	if !heeded {
		_ = os.Setenv("PATH", strings.Join(c.preferring(filepath.SplitList(os.Getenv("PATH")), dir), ":"))
	}
	return true
}

// preferring puts dir ahead of the folders that have another release. Those stay, for the other commands in them.
func (c chooser) preferring(path []string, dir string) []string {
	isRival := func(entry string) bool {
		_, err := os.Stat(filepath.Join(entry, c.runtime.Program))
		return err == nil && !c.session.Project.Holds(entry)
	}
	// A system folder has every other language too, so it keeps its place and the rivals go behind it.
	if at := slices.Index(path, dir); at >= 0 && sandbox.IsSystem(dir) {
		others := slices.DeleteFunc(slices.Clone(path[:at]), isRival)
		rivals := slices.DeleteFunc(slices.Clone(path[:at]), func(entry string) bool { return !isRival(entry) })
		return slices.Concat(others, []string{dir}, rivals, path[at+1:])
	}
	return slices.Insert(slices.Clone(path), max(slices.IndexFunc(path, isRival), 0), dir)
}

// report says in one line how the release differs from what the project asks for.
func (c chooser) report(choice ecosystem.RuntimeChoice, reached bool) {
	ui := c.session.UI
	pin := choice.Pinned
	used := c.runtime.Name + " " + choice.Release.Version
	switch {
	case len(choice.Unmet) > 0:
		ui.Notice("%s", c.unmet(choice.Unmet[0], choice.Release))
	case !reached:
		ui.Notice("%s fits this project, but %s is another; start it as %s", used, c.runtime.Program, filepath.Base(choice.Release.Program))
	case pin != nil && pin.Lacks != nil && pin.Lacks(choice.Release) != "":
		ui.Notice("%s asks for %s", pin.File, pin.Lacks(choice.Release))
	case pin != nil && !pin.Names(choice.Release):
		c.noticeOnce(fmt.Sprintf("%s asks for %s %s, and the nearest installed is used: %s; to install it: %s",
			pin.File, c.runtime.Name, pin.Words(), used, c.runtime.InstallCommand(*pin)))
	}
}

func (c chooser) unmet(wish ecosystem.RuntimeWish, release ecosystem.RuntimeRelease) string {
	notice := fmt.Sprintf("%s asks for %s %s", wish.File, c.runtime.Name, wish.Words())
	if release.Program == "" || wish.Beside {
		notice += ", which is not installed"
	} else {
		notice += ", but " + cmp.Or(release.Version, "the one on PATH") + " is used"
	}
	if wish.Install == "" {
		return notice + "; provgate chooses only among installed releases, and follows no path"
	}
	return notice + "; to install it: " + c.runtime.InstallCommand(wish)
}

// noticeOnce says the same about a project only once.
func (c chooser) noticeOnce(notice string) {
	s := c.session
	said := filepath.Join(s.Dirs.Lookups(), "said-"+statedir.Name(s.Project.Root+"\x00"+notice))
	if _, err := os.Stat(said); err != nil {
		s.UI.Notice("%s", notice)
		durable.Remember(said, nil)
	}
}
