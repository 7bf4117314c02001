package run

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/sys/unix"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/keyring"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/project"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/upstream"
)

// addGrants mounts what the profile's filesystem list names, each at its own path.
func (v *view) addGrants() error {
	if v.standIn != "" {
		v.mounts = append(v.mounts, sandbox.Mount{Source: v.standIn, Target: v.Project.Root, Writable: true})
		return nil
	}
	writable := map[string]bool{}
	var paths []string
	for _, grant := range v.profile.Filesystem {
		if strings.HasPrefix(grant.Path, "${project}") && v.Project.HoldsHome(v.Project.Root) {
			return problem.Fail("%s is no project folder: granting it would open your whole home", v.Project.Root).Hint("change to a project's folder, or name one with -C")
		}
		matches := v.matches(grant)
		if grant.Write && len(matches) == 0 {
			v.UI.Notice("%s grants nothing, because there is no such path; create it first", grant)
		}
		for _, path := range matches {
			if slices.Contains([]string{"/", "/etc", "/run", "/dev"}, path) || sandbox.Within(path, "/proc") {
				return problem.Fail("the grant %s would replace a folder that the sandbox has its own of", grant).Hint("grant the folders that are needed")
			}
			writable[path], paths = writable[path] || grant.Write, append(paths, path)
		}
	}
	slices.SortFunc(paths, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
	for _, path := range slices.Compact(paths) {
		v.show(path, writable[path])
	}
	if _, shown := v.shownAs(v.dir); !shown {
		v.dir = v.home
	}
	var stat unix.Stat_t
	if os.Geteuid() == 0 && unix.Stat(v.Project.Root, &stat) == nil && stat.Uid != 0 {
		v.UI.Notice("the project belongs to user %d, and root has no special rights in the sandbox; to write there, run provgate as that user", stat.Uid)
	}
	if !v.showsWritableIn(v.Project.Root) || v.Project.HoldsHome(v.Project.Root) {
		return nil
	}
	return v.Project.NoteWritten(v.Dirs.Written())
}

func (v *view) matches(grant policy.PathGrant) []string {
	path := policy.Expand(grant.Path, v.Project.Root, v.Project.Home)
	if _, err := os.Lstat(path); err == nil {
		return []string{path}
	}
	escape := strings.NewReplacer("*", `\*`, "?", `\?`, "[", `\[`, "{", `\{`, `\`, `\\`).Replace
	pattern := strings.TrimSuffix(policy.Expand(grant.Path, escape(v.Project.Root), escape(v.Project.Home)), "/**")
	found, _ := doublestar.FilepathGlob(pattern, doublestar.WithNoFollow()) // a grant for what is not there grants nothing
	return found
}

// shownAs returns the innermost mount of the user's files that holds path.
func (v *view) shownAs(path string) (holder sandbox.Mount, found bool) {
	for _, m := range v.shown {
		if sandbox.Within(path, m.Target) && len(m.Target) >= len(holder.Target) {
			holder, found = m, true
		}
	}
	return holder, found
}

// show mounts a host path. Beneath another grant it is taken from there, following
// no links: an earlier run could have turned it into a link to anything.
func (v *view) show(path string, writable bool) {
	m := sandbox.Mount{Target: path, Writable: writable}
	holder, held := v.shownAs(path)
	real, err := filepath.EvalSymlinks(path)
	switch {
	case err != nil:
		return
	case held && holder.Writable == writable:
		return
	case held && !writable:
		v.protect(path)
		return
	case held || sandbox.Within(path, v.Project.Root) || v.Project.Redirects(path):
		if real != path {
			v.UI.Notice("%s is not granted: it is, or lies behind, a symbolic link", path)
			return
		}
	case v.isSystem(real) && !writable:
		return
	}
	m.Source = real
	v.mounts, v.shown = append(v.mounts, m), append(v.shown, m)
}

// protect makes a path beneath a writable grant read-only. The folders above it
// are pinned, or the command could rename them and put its own in their place.
func (v *view) protect(path string) {
	if v.pinParents(path) {
		v.mounts = append(v.mounts, sandbox.Mount{Kind: sandbox.InPlace, Target: path, Guarded: true})
	}
}

func (v *view) pinParents(path string) (writable bool) {
	holder, held := v.shownAs(path)
	if !held || !holder.Writable {
		return false
	}
	for dir := filepath.Dir(path); len(dir) > len(holder.Target); dir = filepath.Dir(dir) {
		covered := slices.ContainsFunc(v.mounts, func(m sandbox.Mount) bool {
			return m.Kind == sandbox.InPlace && (m.Target == dir || (!m.Writable && sandbox.Within(dir, m.Target)))
		})
		if !covered {
			v.mounts = append(v.mounts, sandbox.Mount{Kind: sandbox.InPlace, Target: dir, Writable: true})
		}
	}
	return true
}

// grantsWriting reports whether the profile names exactly this path as writable.
func (v *view) grantsWriting(path string) bool {
	return slices.ContainsFunc(v.profile.Filesystem, func(grant policy.PathGrant) bool {
		return grant.Write && policy.Expand(grant.Path, v.Project.Root, v.Project.Home) == path
	})
}

// grantsWritingIn reports whether the profile names this path, or one below it, as writable.
func (v *view) grantsWritingIn(path string) bool {
	return slices.ContainsFunc(v.profile.Filesystem, func(grant policy.PathGrant) bool {
		return grant.Write && sandbox.Within(policy.Expand(grant.Path, v.Project.Root, v.Project.Home), path)
	})
}

// protectGit keeps the command from planting hooks or configuration that the host's git would run.
func (v *view) protectGit() error {
	if _, shown := v.shownAs(v.Project.Root); !shown {
		return nil
	}
	granted := v.grantsWriting(filepath.Join(v.Project.Root, ".git"))
	for _, path := range v.Project.SharedRepository() {
		v.show(path, granted)
	}
	git := v.Project.Git(v.Dirs.Lookups())
	for _, err := range git.Unread {
		v.UI.Notice("hooks and submodules may be writable in this run: %v", err)
	}
	v.watched = git.Watched
	settled := v.sealed() // nothing in these needs a mount of its own
	for _, guard := range git.Guards {
		if slices.ContainsFunc(settled, func(dir string) bool { return sandbox.Within(guard.Path, dir) }) {
			continue
		}
		open := v.grantsWriting(guard.Path) || (guard.Repository && granted)
		if !open && !guard.Repository && v.grantsWritingIn(guard.Path) {
			continue // its other files have guards of their own
		}
		settled = append(settled, guard.Path)
		if open {
			continue
		}
		if err := v.protectGuard(guard); err != nil {
			return err
		}
	}
	return nil
}

func (v *view) protectGuard(guard project.Guard) error {
	if holder, _ := v.shownAs(guard.Path); !holder.Writable {
		return nil
	}
	// provgate makes no folders outside the project.
	if guard.Vacant && sandbox.Within(guard.Path, v.Project.Root) {
		dir := v.Project.Root
		for name := range strings.SplitSeq(v.Project.Relative(guard.Path), "/") {
			dir = filepath.Join(dir, name)
			if _, err := v.holdMountPoint(dir); err != nil {
				return err
			}
		}
	}
	if !exists(guard.Path) {
		return nil
	}
	if v.pinParents(guard.Path) {
		v.mounts = append(v.mounts, sandbox.Mount{Kind: sandbox.InPlace, Target: guard.Path, Guarded: !guard.Removable})
	}
	return nil
}

// sealed returns the paths in and below which the command can change none of the host's files.
func (v *view) sealed() (paths []string) {
	for _, m := range v.mounts {
		if m.Guarded && !v.showsWritableIn(m.Target) {
			paths = append(paths, m.Target)
		}
	}
	return paths
}

// placesOf returns every path at which the sandbox would see a host file.
func (v *view) placesOf(hostPath string) (places []string) {
	real, err := filepath.EvalSymlinks(hostPath)
	if err != nil {
		return nil
	}
	if v.isSystem(real) {
		places = append(places, real)
	}
	for _, m := range v.shown {
		if sandbox.Within(real, m.Source) {
			places = append(places, m.Target+strings.TrimPrefix(real, m.Source))
		}
	}
	slices.Sort(places)
	return slices.Compact(places)
}

// hideState covers provgate's own folders wherever a grant would show them.
func (v *view) hideState() error {
	for _, dir := range slices.Compact([]string{v.Dirs.Data, v.Dirs.Cache, v.Dirs.State}) {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
		real, err := filepath.EvalSymlinks(dir)
		if err != nil {
			return err
		}
		for _, m := range v.shown {
			if sandbox.Within(m.Source, real) {
				return problem.Refuse("%s: it lies in provgate's state folder, which no sandbox may see", m.Target).Hint("move it, or set PROVGATE_HOME elsewhere")
			}
		}
		// The command could point such a link at keys and a policy of its own making.
		for link := dir; link != "/"; link = filepath.Dir(link) {
			parent, _ := filepath.EvalSymlinks(filepath.Dir(link))
			if holder, _ := v.shownAs(parent); holder.Writable && isLink(link) {
				return problem.Refuse("the state folder %s: the sandbox could replace the link %s", dir, link).Hint("set PROVGATE_HOME to %s", real)
			}
		}
		for _, place := range v.placesOf(dir) {
			v.pinParents(place)
			v.mounts = append(v.mounts, sandbox.Mount{Kind: sandbox.Memory, Target: place, Guarded: true})
		}
	}
	return nil
}

// hideKeys covers the signing keys that lie outside the state folder, and the logins for image registries.
func (v *view) hideKeys() error {
	for _, file := range append(v.NamedKeys(), upstream.ImageLoginFiles()...) {
		for _, place := range v.placesOf(file) {
			v.mounts = append(v.mounts, sandbox.Mount{Kind: sandbox.Cover, Target: place, Guarded: true})
		}
	}
	if passphrase := os.Getenv(keyring.PassphraseVariable); passphrase != "" {
		v.secrets = append(v.secrets, passphrase)
	}
	return nil
}

func isLink(path string) bool {
	_, err := os.Readlink(path)
	return err == nil
}

// hideCredentials covers each configuration file that holds credentials with a copy that does not.
func (v *view) hideCredentials(eco ecosystem.Ecosystem) error {
	dirs := []string{v.Project.Root, v.Project.Dir}
	for _, a := range v.approvals {
		dirs = append(dirs, a.Dir)
	}
	nearest, err := v.Config(eco, v.nearest(eco).Dir)
	if err != nil {
		return err
	}
	if nearest.ProjectFile == "" {
		dirs = []string{v.nearest(eco).Dir} // the same files count in every folder
	}
	for _, t := range v.trees {
		for _, mount := range t.mounted {
			if workspace := filepath.Dir(filepath.Join(t.Place(), mount)); t.Lock.Ecosystem == eco && nearest.ProjectFile != "" && exists(filepath.Join(workspace, nearest.ProjectFile)) {
				dirs = append(dirs, workspace)
			}
		}
	}
	slices.Sort(dirs)
	covered := map[string]bool{}
	for _, dir := range slices.Compact(dirs) {
		config, err := v.Config(eco, dir)
		if err != nil {
			return err
		}
		for file, harmless := range config.Secrets {
			places := v.placesOf(file)
			if _, err := os.Lstat(filepath.Join(v.standIn, v.Project.Relative(file))); err == nil && v.standIn != "" && sandbox.Within(file, v.Project.Root) {
				places = append(places, file)
			}
			for _, place := range places {
				if !covered[place] {
					covered[place] = true
					v.mounts = append(v.mounts, sandbox.Mount{Kind: sandbox.Cover, Target: place, Source: string(harmless), Guarded: true})
				}
			}
		}
	}
	return nil
}
