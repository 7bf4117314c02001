// Package run is provgate run and provgate approve -- COMMAND: the user's own command in a sandbox.
//
// [Run] reads from top to bottom as a run goes: open the session, have the project approved, prepare its trees, and
// start a job. [Record] runs a command on a copy of the project, and approves what it locked or fetched.
package run

import (
	"cmp"
	"context"
	"os"
	"slices"

	"github.com/git-pkgs/purl"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/compose"
	"github.com/provgate/provgate/internal/gitfolder"
	"github.com/provgate/provgate/internal/job"
	"github.com/provgate/provgate/internal/lsp"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/prepare"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/view"
)

// Options are the arguments of provgate run.
type Options struct {
	Args     []string
	Profile  string
	Manifest string
	Image    string
	Runtime  string
	Ports    []uint16
	Approve  bool
	Fresh    bool
	Rehash   bool
	Strict   bool
	Untraced bool

	// shimmed says that the command was typed to a shim. mounts are for what it must hand back.
	shimmed bool
	mounts  []sandbox.Mount
	env     []string
	tool    *tool
	// relay is set by LanguageServer.
	relay *lsp.Relay
}

// Run runs a command with the project's approved packages.
func Run(ctx context.Context, so session.Options, o Options) (*job.Outcome, error) {
	if session.InSandbox() && o.isPlain() {
		return nil, becomeCommand(o.Args)
	}
	// The namespaces are made while the approvals are verified.
	box := job.NewBox(o.stdio(), o.Image != "")
	defer box.Close()
	go purl.DefaultRegistry("") // it parses a table on first use
	so.Hurried = true
	so.Rehash = o.Rehash
	s, err := admit.Open(so)
	if err != nil {
		return nil, err
	}
	profile, err := s.Policy.Profile(o.Profile, s.Project.Root)
	if err != nil {
		return nil, err
	}
	if g := globalOf(s, o); g != nil {
		return &job.Outcome{}, g.carryOut(ctx, prepare.Options{Profile: profile})
	}
	o.tool = toolToRun(s, o)
	if lacksProject(s, o) || (o.tool != nil && s.Project.HoldsHome(s.Project.Root)) {
		profile = withoutProject(profile)
		noticeNoProject(s, o.Args)
	}
	profile.Runtime = cmp.Or(profile.Runtime, o.Runtime)
	return runIn(ctx, s, o, profile, box)
}

// runIn goes from the project's lockfiles to the end of the command.
func runIn(ctx context.Context, s *session.Session, o Options, profile policy.Profile, box *sandbox.Sandbox) (*job.Outcome, error) {
	// job.Run checks this too, but only after the packages have been fetched.
	runsc, err := job.Check(s, job.Spec{Profile: profile, Ports: o.Ports, Untraced: o.Untraced})
	if err != nil {
		return nil, err
	}
	defer runsc.Close()

	how := prepare.Options{Profile: profile, Rehash: o.Rehash}
	var image *compose.Image
	if o.Image != "" {
		if image, err = imageOf(ctx, s, o, how); err != nil {
			return nil, err
		}
		defer image.Close()
	}
	if len(o.Args) == 0 {
		o.Args = shell(image)
	}
	s.Command = o.Args
	if outcome, err := changeAsTyped(ctx, s, o, profile); outcome != nil || err != nil {
		return outcome, err
	}
	if image == nil {
		s.UseProjectRuntimes(o.Approve)
	}
	found, failed, err := approveProject(ctx, s, o, profile)
	if err != nil || failed != nil {
		return failed, err
	}
	noticePassedTools(s, found.Passed)
	approvals := found.Approved
	hurried := how
	hurried.Later = &prepare.Later{}
	trees, err := prepare.Trees(ctx, s, approvals, hurried)
	if err != nil {
		return nil, err
	}
	defer trees.Close()
	if o.Manifest != "" {
		named, err := s.Named(o.Manifest)
		if err != nil {
			return nil, err
		}
		approvals = append(approvals, named)
	}
	var home job.Home
	if !o.Fresh {
		home = job.Home{Owner: s.Project.Root + "\x00" + profile.Name, Project: s.Project.Root}
	}

	own := prepare.Run{
		Profile: profile, Home: home, Image: image, Approvals: found.Approved, Retry: o.Approve, Rehash: o.Rehash, Strict: o.Strict,
	}
	if err := prepare.Install(s, trees, own); err != nil {
		return nil, err
	}
	start, err := launchOf(ctx, o, found, trees, how)
	if err != nil {
		return nil, err
	}
	defer start.trees.Close()
	approvals = append(approvals, start.approvals...)
	mounted := slices.Concat(trees, start.trees)
	o.startRelay(mounted)
	attendant, done := attend(s, o, own, approvals)
	defer done()
	libraries := prepare.NewLibraries(s, mounted, o.Rehash)
	defer libraries.Complete(hurried.Later)
	var follower job.Follower
	if image == nil { // an image's toolchain is not the host's, wherever it lies
		follower = libraries
	}
	outcome, err := gitfolder.Run(s, job.Spec{
		Args:         start.args,
		Profile:      profile,
		Sees:         view.Contents{Trees: mounted, Env: slices.Concat(start.env, o.env), Image: image, Locale: true, Mounts: o.mounts},
		Home:         home,
		Gate:         job.Gate{Approved: approvals, Serves: job.UsersPackages},
		Scripts:      job.AllowedScripts,
		Ports:        o.Ports,
		FollowsPorts: o.shimmed,
		Untraced:     o.Untraced,
		Strict:       o.Strict,
		Explains:     true,
		Attendant:    attendant,
		Follower:     follower,
		Box:          box,
		Runsc:        runsc,
	})
	if err == nil {
		noticeMissing(s, found, outcome)
	}
	return outcome, err
}

func imageOf(ctx context.Context, s *session.Session, o Options, how prepare.Options) (*compose.Image, error) {
	approved, err := admit.ApprovedImage(ctx, s, o.Image, o.Approve)
	if err != nil {
		return nil, err
	}
	return prepare.Image(ctx, s, approved, how)
}

// shell is what runs if the user names no command.
func shell(image *compose.Image) []string {
	switch {
	case image == nil:
		return []string{cmp.Or(os.Getenv("SHELL"), "/bin/sh")}
	case len(image.Command) == 0:
		return []string{"/bin/sh"}
	}
	return image.Command
}
