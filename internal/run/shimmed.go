package run

import (
	"context"
	"os"
	"slices"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/project"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/shim"
)

// Shimmed runs a command that was typed to a shim, and returns its exit status. path is the user's PATH, with the shims.
func Shimmed(ctx context.Context, so session.Options, args []string, path string) (int, error) {
	if err := shim.Interpreter(args, path); err != nil {
		return 0, err
	}
	if publisher := shim.TraitsOf(args[0]).Shims.Publisher; publisher != nil {
		if call, found := publisher.Read(args); found && !asksForHelp(call) {
			return publish(ctx, so, publisher, call)
		}
	}
	call, found := shim.Passing(args)
	if found && call.Misfit == "" {
		return passThrough(ctx, so, call.Args())
	}
	if found && !asksForHelp(call) {
		so.UI.Notice("with %s, this runs in the sandbox, which has none of your logins and settings", call.Misfit)
	}
	return confineWithHooks(ctx, so, args)
}

// confineWithHooks also sets up the git hooks that the command would have, had it been able to write .git.
func confineWithHooks(ctx context.Context, so session.Options, args []string) (int, error) {
	in, err := project.Find(so.Dir)
	if err != nil {
		return 0, err
	}
	hooks := hooksOf(in.Root, args)
	if hooks == nil {
		return confine(ctx, so, Options{Args: args})
	}
	if !hooks.Alone {
		if status, err := confine(ctx, so, Options{Args: args, env: hooks.Env}); status != 0 || err != nil {
			return status, err
		}
	}
	s, err := session.Bare(so)
	if err != nil {
		return 0, err
	}
	return 0, installHooks(s, hooks)
}

func asksForHelp(call ecosystem.Call) bool { return call.Misfit == "--help" || call.Misfit == "-h" }

// confine is provgate run for a shim.
func confine(ctx context.Context, so session.Options, o Options) (int, error) {
	o.shimmed = true
	o.Profile = policy.DefaultProfile
	// git sets this for the hooks of a commit, and those need to stage files.
	if os.Getenv("GIT_INDEX_FILE") != "" {
		o.Profile = policy.AgentProfile
	}
	outcome, err := Run(ctx, so, o)
	if err != nil {
		return 0, err
	}
	for _, line := range outcome.Summary() {
		so.UI.Notice("%s", line)
	}
	return outcome.Status, nil
}

func passThrough(ctx context.Context, so session.Options, args []string) (int, error) {
	s, err := session.Bare(so)
	if err != nil {
		return 0, err
	}
	empty, discard, err := shim.EmptyFolder(s)
	if err != nil {
		return 0, err
	}
	defer discard()
	return shim.Outside(ctx, empty, args)
}

// lacksProject reports whether a shim's command runs with no project. To ask for a version is no reason to hand over
// whatever folder the user is in, and to distrust all below it from then on.
func lacksProject(s *session.Session, o Options) bool {
	return o.shimmed && (project.Shared(s.Project) || (onlyAsks(o.Args) && project.Unmarked(s.Project)))
}

func onlyAsks(args []string) bool {
	questions := []string{"version", "--version", "-version", "-v", "-V", "help", "--help", "-h"}
	return len(args) == 2 && slices.Contains(questions, args[1])
}

// noticeNoProject warns that a command's files will not be where the user looks for them.
func noticeNoProject(s *session.Session, args []string) {
	if !onlyAsks(args) {
		s.UI.Notice("%s is no project folder, so %s neither sees nor changes your files here", s.Project.Root, args[0])
	}
}
