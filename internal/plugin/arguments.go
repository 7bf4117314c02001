package plugin

import (
	"path/filepath"
	"slices"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/project"
	"github.com/provgate/provgate/internal/sandbox"
)

// noticeUnseen names the user's files among the arguments that the plugin will not find. Its own error could not say why.
// A server reports that to its client and goes on, so this does not wait for a failure.
func (p *prepared) noticeUnseen(started project.Project, args []string) {
	for _, arg := range args {
		_, written := cutOption(arg)
		path := filepath.Clean(written)
		if !filepath.IsAbs(path) {
			path = filepath.Join(started.Dir, path)
		}
		if written == "" || !filetree.Exists(path) || sandbox.IsSystem(path) || isSandboxOwn(path) || p.isGranted(started, path) {
			continue
		}
		// A bare word is more often a subcommand than the folder of that name.
		if filepath.Base(written) == written && written != "." && filetree.IsFolder(path) {
			continue
		}
		p.session.UI.Notice("plugin %q cannot see %s", p.Block.Name, path)
		p.session.UI.Notice("hint: to let it read that: %s", problem.Command("allow", "--plugin", p.Block.Name, "read:"+path))
		if !filepath.IsAbs(written) && !p.Block.UsesProject() {
			p.session.UI.Notice("hint: it starts in its own home, so give it the whole path")
		}
	}
}

func (p *prepared) isGranted(started project.Project, path string) bool {
	return slices.ContainsFunc(p.Block.Filesystem, func(grant policy.PathGrant) bool {
		granted := policy.Expand(grant.Path, started.Root, started.Home)
		return sandbox.Within(path, granted) || doublestar.MatchUnvalidated(granted+"/**", path)
	})
}

// isSandboxOwn reports whether every sandbox has its own of a path, which no grant replaces.
func isSandboxOwn(path string) bool {
	return slices.Contains([]string{"/", "/etc", "/run"}, path) || sandbox.Within(path, "/dev") || sandbox.Within(path, "/proc")
}
