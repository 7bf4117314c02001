package run

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/project"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/statedir"
)

// ConfinedHooks says which git hooks run confined.
type ConfinedHooks struct {
	Manager string   `json:"manager"`
	Names   []string `json:"names"`
}

// RequireHooks sets up the git hooks that a command would have, had .git been writable. It fails if there are none.
func RequireHooks(s *session.Session, args []string) (ConfinedHooks, error) {
	hooks := hooksOf(s.Project.Root, args)
	if hooks == nil {
		return ConfinedHooks{}, problem.Fail("%s sets up no git hook in this project", shellescape.QuoteCommand(args)).
			Hint("name the install of a project that has husky and a hook in .husky, or: pre-commit install")
	}
	hooks.Alone = true
	return ConfinedHooks{Manager: hooks.Manager, Names: slices.Sorted(maps.Keys(hooks.Commands))}, installHooks(s, hooks)
}

// installHooks has each hook run under the agent profile.
func installHooks(s *session.Session, hooks *ecosystem.Hooks) error {
	repository, found := s.Project.OwnRepository()
	if !found {
		return declineHooks(s, hooks, "the project is in no git repository")
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	dir := filepath.Join(repository.Common, "hooks")
	hooksPath := configured(repository, "core.hooksPath")
	switch real, err := filepath.EvalSymlinks(dir); {
	case s.Project.Holds(self):
		return declineHooks(s, hooks, "provgate lies in a project, where a run could replace it")
	case hooksPath != "" && (!slices.Contains(hooks.Paths, hooksPath) || configured(repository, "--local", "core.hooksPath") == ""):
		return declineHooks(s, hooks, "core.hooksPath is "+hooksPath)
	case filetree.Exists(dir) && (err != nil || real != dir):
		return declineHooks(s, hooks, s.Project.Shown(dir)+" is a link")
	}
	outdated := map[string]string{}
	for name, command := range hooks.Commands {
		script := hookScript(hooks, self, command)
		old, _ := ecosystem.ReadProjectFile(dir, name, 1<<20) // one that cannot be read is somebody else's
		if file := filepath.Join(dir, name); filetree.Exists(file) && !strings.HasPrefix(string(old), hookHeader(hooks)) {
			return declineHooks(s, hooks, s.Project.Shown(file)+" is another's hook, which you would have to remove")
		}
		if string(old) != script {
			outdated[name] = script
		}
	}
	for name, script := range outdated {
		if err := durable.WriteFile(filepath.Join(dir, name), []byte(script), 0o755); err != nil {
			return err
		}
	}
	if hooksPath != "" {
		if err := repository.Command(context.Background(), "config", "--local", "--unset-all", "core.hooksPath").Run(); err != nil {
			return problem.Fail("unsetting core.hooksPath: %w", err).Hint("until it is unset, the hooks of %s run unconfined", hooks.Manager)
		}
	}
	if len(outdated) > 0 || hooksPath != "" || hooks.Alone {
		s.UI.Notice("git runs the hooks of %s confined: %s", hooks.Manager, strings.Join(slices.Sorted(maps.Keys(hooks.Commands)), ", "))
	}
	return nil
}

// hooksOf returns nil for a command that sets up none.
func hooksOf(root string, args []string) *ecosystem.Hooks {
	for _, eco := range all.Ecosystems {
		if find := eco.Traits().Hooks; find != nil {
			if hooks := find(root, args); hooks != nil && len(hooks.Commands) > 0 {
				return hooks
			}
		}
	}
	return nil
}

// hookHeader is how provgate knows a hook that it may replace.
func hookHeader(hooks *ecosystem.Hooks) string {
	return "#!/bin/sh\n# provgate wrote this, to run a hook of " + hooks.Manager + " confined.\n"
}

// hookScript always names the index, by which the run knows that it is a hook's. Git itself does so only while it commits.
func hookScript(hooks *ecosystem.Hooks, self string, command []string) string {
	confined := slices.Concat([]string{self, "run", "--profile", policy.AgentProfile, "--"}, command)
	script := hookHeader(hooks)
	if hooks.Switch != "" {
		script += `[ "${` + hooks.Switch + `-}" != 0 ] || exit 0` + "\n"
	}
	script += `export GIT_INDEX_FILE="${GIT_INDEX_FILE:-$(git rev-parse --git-path index)}"` + "\n"
	return script + "exec " + shellescape.QuoteCommand(confined) + ` "$@"` + "\n"
}

// configured returns the value of a key that the host's git goes by.
func configured(repository project.OwnRepository, args ...string) string {
	cmd := repository.Command(context.Background(), append([]string{"config", "--show-scope", "--get-all"}, args...)...)
	listed, _ := cmd.Output() // it fails if the key is not set
	value := ""
	for line := range strings.Lines(string(listed)) {
		if scope, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t"); scope != "command" { // that is provgate's own option
			value = rest
		}
	}
	return value
}

// declineHooks fails a command that was for nothing else. After an install, it says why once.
func declineHooks(s *session.Session, hooks *ecosystem.Hooks, why string) error {
	err := problem.Fail("the hooks of %s are not set up to run confined: %s", hooks.Manager, why)
	if hooks.Alone {
		return err
	}
	if note := filepath.Join(s.Dirs.Lookups(), "hooks-"+statedir.Name(s.Project.Root+why)); !filetree.Exists(note) {
		s.UI.Notice("%v", err)
		durable.Remember(note, nil)
	}
	return nil
}
