package build

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/job"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/prepare"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/view"
	"github.com/provgate/provgate/manifest"
)

// What every build sees, whoever runs it and wherever.
const (
	buildRoot = "/build"
	buildHome = "/home/user"
)

var (
	buildUser = sandbox.User{UID: 1000, GID: 1000}
	buildEnv  = []string{"LANG=C.UTF-8", "LC_ALL=C.UTF-8", "TZ=UTC", "SHELL=/bin/sh", "TERM=dumb", "PYTHONHASHSEED=0"}
)

// A command runs in fixed surroundings, with no grants and nothing of the user's but the toolchains.
type command struct {
	// Root is a throwaway folder, which is all that it can change. Dir and ReadOnly lie in it.
	Root, Dir string
	ReadOnly  []string
	Args, Env []string
	Approvals []session.Approval
	Image     *manifest.Verified
	// Checker, if set, takes the place of approvals: the gate hands out whatever passes it.
	Checker *approve.Checker
	Limit   time.Duration
	// Quiet keeps only the end of what it prints, in the outcome.
	Quiet bool
}

// moved returns where a path in Root lies inside.
func (c command) moved(path string) string { return buildRoot + strings.TrimPrefix(path, c.Root) }

// run rehashes the snapshots and runs the command. What that prints goes to standard error.
func (c command) run(ctx context.Context, s *session.Session) (*job.Outcome, error) {
	usual, err := s.Policy.Profile(policy.DefaultProfile, s.Project.Root)
	if err != nil {
		return nil, err
	}
	how := prepare.Options{Profile: usual, Rehash: true}
	contents := c.contents(s.Project.Home)
	if c.Image != nil {
		if contents.Image, err = prepare.Image(ctx, s, c.Image, how); err != nil {
			return nil, err
		}
		defer contents.Image.Close()
	}
	contents.Trees, err = prepare.Trees(ctx, s.In(c.Root, c.Dir), c.Approvals, how)
	if err != nil {
		return nil, err
	}
	defer contents.Trees.Close()
	for _, t := range contents.Trees {
		t.Lock.Dir = c.moved(t.Lock.Dir)
	}
	approvals := slices.Clone(c.Approvals)
	for i, a := range approvals {
		approvals[i].Dir = c.moved(a.Dir)
	}
	nothing, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	defer nothing.Close()
	output := os.Stderr
	if c.Quiet {
		if output, err = drain(); err != nil {
			return nil, err
		}
		defer output.Close()
	}
	gate := job.Gate{Approved: approvals, Serves: job.OwnPackages}
	if c.Checker != nil {
		gate = job.Recording(c.Checker)
	}
	profile := job.AnyProgram("build")
	profile.Time = c.Limit
	profile.Runtime = usual.Runtime
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	inside := s.In(buildRoot, contents.Dir)
	inside.Sources.Impersonal = true
	return job.Run(inside, job.Spec{
		Args:     c.Args,
		Stdio:    sandbox.Stdio{nothing, output, output},
		Profile:  profile,
		Sees:     contents,
		Gate:     gate,
		Scripts:  job.AllowedScripts,
		Explains: c.Quiet,
	})
}

// drain returns a pipe that leads nowhere. A job keeps the end of what goes into a pipe, and none of it can fill a disk.
func drain() (*os.File, error) {
	reader, writer, err := os.Pipe()
	if err == nil {
		go func() {
			_, _ = io.Copy(io.Discard, reader)
			_ = reader.Close()
		}()
	}
	return writer, err
}

func (c command) contents(realHome string) view.Contents {
	contents := view.Contents{StandIn: c.Root, Dir: c.moved(c.Dir), Env: slices.Concat(buildEnv, c.Env), User: &buildUser, Home: buildHome}
	if rustup := filepath.Join(realHome, ".rustup"); c.Image == nil && os.Getenv("RUSTUP_HOME") == "" && filetree.Exists(rustup) {
		contents.Env = append(contents.Env, "RUSTUP_HOME="+rustup)
	}
	// Some trees have scripts with the path in them for which they were prepared.
	contents.Mounts = []sandbox.Mount{{Kind: sandbox.Symlink, Target: c.Root, Source: buildRoot}}
	for _, path := range c.ReadOnly {
		contents.Mounts = append(contents.Mounts, sandbox.Mount{Kind: sandbox.InPlace, Target: c.moved(path)})
	}
	return contents
}
