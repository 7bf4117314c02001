// Package view plans what a sandbox can see: its mounts, its variables and its first folder.
//
// [Plan] takes a [Spec] and returns a [View], which package job hands to the sandbox. Every way in which a host file
// gets into a sandbox is in this package, so this is the code to read when you ask what a command can reach.
// It starts nothing, and knows no approvals: the trees that it is given have been verified.
package view

import (
	"cmp"
	"net/netip"
	"os"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/provgate/provgate/internal/compose"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/fetch"
	"github.com/provgate/provgate/internal/home"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/project"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/statedir"
)

// Contents are what a sandbox is given to see, beside the system folders and what its profile grants. The zero value adds nothing.
type Contents struct {
	// Dir is where the command starts. If it is empty, that is the user's current folder or, where that is not shown, the home.
	Dir string
	Env []string
	// StandIn, if set, is a throwaway folder that takes the project's place. The profile's file grants then do not count.
	StandIn string
	// Under, if set, are folders that show through StandIn, the topmost first.
	Under []string
	Trees compose.Trees
	Image *compose.Image
	// Toolchains are host folders to show, beside those on PATH. Hidden are those to cover wherever they would be seen.
	Toolchains, Hidden []string
	// Mounts are added as they are.
	Mounts []sandbox.Mount
	// OwnGit says that Mounts has a git folder for the project, so that a linked work tree's repository need not be shown.
	OwnGit bool
	// Locale passes on the variables that describe the user's terminal and locale.
	Locale bool
	// User and Home, if set, take the place of the user's own identity and the path of their home.
	User *sandbox.User
	Home string
}

// A Spec is all that a view is planned from.
type Spec struct {
	Contents
	Project project.Project
	Profile policy.Profile
	Policy  *policy.Policy
	Sources *fetch.Sources
	// Program is what the command starts, and Path the user's PATH.
	Program string
	Path    []string
	// Private is the host's folder for the home, /tmp and the scratch folders.
	Private string
	// Dirs and Keys are provgate's own, and never shown.
	Dirs statedir.Dirs
	Keys []string
	// Lockfiles are the approved ones, the nearest last. InUse lists the ecosystems of which the gate may have packages.
	Lockfiles []ecosystem.Lockfile
	InUse     []ecosystem.Ecosystem
	// CA and NameServer are the gate's.
	CA         []byte
	NameServer netip.Addr
	// Traced says that the sandbox can tell of a folder that is being made, so that some mounts may wait for that. See [View.Arrive].
	Traced bool
}

// A View is all that a command can see. It must be closed once the sandbox's last process has ended.
type View struct {
	Mounts []sandbox.Mount
	Env    []string
	Dir    string
	User   sandbox.User
	// Path lists the folders on PATH inside, and Packages the trees' folders that are mounted.
	Path     []string
	Packages []Mounted
	// Secrets are the values that must stay out of the log.
	Secrets []string
	// Unasked are the places in the private folder from which programs would load what an earlier run left.
	Unasked []home.Place
	// Watch looks at the project as it is before the run. It is nil if the command cannot write there.
	Watch func() *project.Watch
	// Notices are for the user. Unverified names packages that the host installed close by, and that no snapshot covers.
	Notices, Unverified []string

	// mountPoints gives the view its Close.
	*mountPoints
	planner *planner
	awaited map[string]awaited // by path
	// everAwaited has the paths that were awaited at the start.
	everAwaited []string
	noting      errgroup.Group
}

// Mounted is one folder of a tree, on the host and inside.
type Mounted struct {
	Ecosystem      ecosystem.Ecosystem
	Source, Target string
}

// A planner builds one view, step by step.
type planner struct {
	Spec
	view      *View
	table     *table
	variables map[string]string
	// watched are the paths that the host's git opens.
	watched []string
	// stateCovers are the places at which an empty folder hides provgate's state.
	stateCovers []string
}

// Plan works out a view. The order of its steps matters: each protects or hides something within what the earlier ones show.
func Plan(spec Spec) (*View, error) {
	spec.Home = cmp.Or(spec.Home, spec.Project.Home)
	p := &planner{
		Spec:      spec,
		view:      &View{Dir: cmp.Or(spec.Dir, spec.Project.Dir), mountPoints: &mountPoints{notes: spec.Dirs.MountPoints()}},
		table:     &table{project: spec.Project, hostSystem: spec.Image == nil, listed: map[string][]string{}},
		variables: map[string]string{"HOME": spec.Home, "PROVGATE": "1"},
	}
	p.view.planner = p
	p.view.awaited = map[string]awaited{}
	// The same few folders lie on the way to every program. Later, a command may have changed them.
	p.table.project.Links = project.Links{}
	defer func() { p.table.project.Links = nil }()
	go readConfigs(spec)
	p.addIdentity()
	for _, step := range []func() error{
		p.addHome, p.addGrants, p.addToolchains, p.addTrees, p.lendLockfiles, p.addSpellings,
		p.protectGit, p.hideState, p.hideSecrets, hiding{p}.hideFiles, p.hideToolchainLogins,
		clients{p}.addClients, p.addVariables, p.finish,
	} {
		if err := step(); err != nil {
			p.view.Close()
			return nil, err
		}
	}
	return p.view, nil
}

func (p *planner) finish() (err error) {
	p.table.add(p.Mounts...)
	p.table.makeRoomIn(p.stateCovers)
	p.view.Unasked = p.loadedUnasked()
	p.view.Notices = p.table.notices
	if p.table.shownAs(p.Project.Root).Writable || p.table.showsWritableIn(p.Project.Root) {
		p.view.Watch = func() *project.Watch { return p.Project.Watch(p.Dirs.Lookups(), p.watched, p.table.sealed()) }
	}
	p.view.Mounts = p.table.mounts
	if p.Image != nil {
		p.view.Mounts, err = withImage(p.Image, p.view.Mounts)
	}
	return err
}

// addIdentity says who the command is. An image has its own list of users.
func (p *planner) addIdentity() {
	name := strings.Map(func(r rune) rune {
		if r == ':' || r <= ' ' {
			return -1
		}
		return r
	}, os.Getenv("USER"))
	p.view.User = sandbox.Self()
	if p.Image != nil {
		p.view.User = sandbox.User{UID: p.Image.UID, GID: p.Image.GID}
	}
	if p.User != nil {
		p.view.User = *p.User
	}
	if name == "" || p.User != nil {
		name = "user"
	}
	identity := sandbox.Identity(name, p.view.User, p.Home, p.NameServer)
	if p.Image != nil {
		identity = slices.DeleteFunc(identity, func(m sandbox.Mount) bool { return m.Target == "/etc/passwd" || m.Target == "/etc/group" })
		name = p.Image.User
		p.variables["SHELL"] = "/bin/sh"
	}
	p.table.add(identity...)
	p.set([]string{"USER=" + name, "LOGNAME=" + name})
}
