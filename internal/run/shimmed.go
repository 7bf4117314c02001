package run

import (
	"context"
	"os"
	"slices"

	"github.com/provgate/provgate/internal/job"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/shim"
)

// Shimmed runs a command that was typed to a shim, and returns its exit status. path is the user's PATH, with the shims.
func Shimmed(ctx context.Context, so session.Options, args []string, path string) (int, error) {
	if err := shim.Interpreter(args, path); err != nil {
		return 0, err
	}
	if publisher := shim.TraitsOf(args[0]).Shims.Publisher; publisher != nil {
		if call, found := publisher.Read(args); found {
			return publish(ctx, so, publisher, call)
		}
	}
	call, found := shim.Passing(args)
	if found && call.Misfit == "" {
		return passThrough(ctx, so, call.Args())
	}
	if found {
		so.UI.Notice("with %s, this runs in the sandbox, which has none of your logins and settings", call.Misfit)
	}
	return confine(ctx, so, Options{Args: args})
}

// confine is provgate run for a shim.
func confine(ctx context.Context, so session.Options, o Options) (int, error) {
	o.shimmed = true
	o.Profile = policy.DefaultProfile
	// git sets this for the hooks of a commit, and those need to stage files.
	if os.Getenv("GIT_INDEX_FILE") != "" {
		o.Profile = "agent"
	}
	outcome, err := Run(ctx, so, o)
	if err != nil {
		return 0, err
	}
	summarize(so.UI, outcome)
	return outcome.Status, nil
}

func summarize(ui session.UI, outcome *job.Outcome) {
	for _, line := range outcome.Summary() {
		ui.Notice("%s", line)
	}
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

// lacksProject reports whether a shim was typed in the home or above it.
func lacksProject(s *session.Session, o Options) bool {
	return o.shimmed && s.Project.HoldsHome(s.Project.Root)
}

// noticeNoProject warns that a command's files will not be where the user looks for them.
func noticeNoProject(s *session.Session, args []string) {
	onlyAsks := len(args) == 2 && slices.Contains([]string{"version", "--version", "-v", "-V", "help", "--help", "-h"}, args[1])
	if !onlyAsks {
		s.UI.Notice("%s is no project folder, so %s neither sees nor changes your files here", s.Project.Root, args[0])
	}
}
