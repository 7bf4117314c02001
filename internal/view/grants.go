package view

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/sys/unix"

	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/project"
	"github.com/provgate/provgate/internal/sandbox"
)

// addGrants mounts what the profile's filesystem list names, each at its own path.
func (p *planner) addGrants() error {
	if p.StandIn != "" {
		standIn := sandbox.Mount{Source: p.StandIn, Target: p.Project.Root, Writable: true, Under: strings.Join(p.Under, ":")}
		if p.Under != nil {
			standIn.Kind = sandbox.Overlay
		}
		p.table.add(standIn)
		return nil
	}
	writable := map[string]bool{}
	var paths []string
	for _, grant := range p.Profile.Filesystem {
		if strings.HasPrefix(grant.Path, "${project}") && p.Project.HoldsHome(p.Project.Root) {
			return problem.Fail("%s is no project folder: granting it would open your whole home", p.Project.Root).
				Hint("change to a project's folder, or name one with -C")
		}
		found := matches(grant, p.Project)
		if grant.Write && len(found) == 0 {
			p.table.notice("%s grants nothing, because there is no such path; create it first", grant)
		}
		for _, path := range found {
			if slices.Contains([]string{"/", "/etc", "/run", "/dev"}, path) || sandbox.Within(path, "/proc") {
				return problem.Fail("the grant %s would replace a folder that the sandbox has its own of", grant).
					Hint("grant the folders that are needed")
			}
			writable[path] = writable[path] || grant.Write
			paths = append(paths, path)
		}
	}
	slices.SortFunc(paths, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
	for _, path := range slices.Compact(paths) {
		p.table.show(path, writable[path])
	}
	if !p.table.shows(p.view.Dir) && p.Dir == "" {
		p.view.Dir = p.Home
	}
	var stat unix.Stat_t
	if os.Geteuid() == 0 && unix.Stat(p.Project.Root, &stat) == nil && stat.Uid != 0 {
		p.table.notice("the project belongs to user %d, and root has no special rights in the sandbox; to write there, run provgate as that user",
			stat.Uid)
	}
	if p.table.showsWritableIn(p.Project.Root) && !p.Project.HoldsHome(p.Project.Root) {
		p.view.noteWritten(p.Project, p.Dirs.Written())
	}
	return nil
}

// noteWritten has the note written while the sandbox is being built, since it waits for the disk.
func (v *View) noteWritten(written project.Project, dir string) {
	v.noting.Go(func() error { return written.NoteWritten(dir) })
	v.releases = append(v.releases, func() { _ = v.noting.Wait() })
}

// Noted waits until later runs know that this one may write to the project. The command must not start unless it succeeds.
func (v *View) Noted() error { return v.noting.Wait() }

func matches(grant policy.PathGrant, in project.Project) []string {
	path := policy.Expand(grant.Path, in.Root, in.Home)
	if filetree.Exists(path) {
		return []string{path}
	}
	escape := strings.NewReplacer("*", `\*`, "?", `\?`, "[", `\[`, "{", `\{`, `\`, `\\`).Replace
	pattern := strings.TrimSuffix(policy.Expand(grant.Path, escape(in.Root), escape(in.Home)), "/**")
	found, _ := doublestar.FilepathGlob(pattern, doublestar.WithNoFollow()) // a grant for what is not there grants nothing
	return found
}
