// Package job runs one sandbox, with its gate and its log.
//
// Every sandbox that provgate starts is one call of [Run] with a [Spec] literal: a user's command, a recording, a
// sealed install, a build, a plugin, an analysis. They differ only in that value, so a reviewer sees at the call
// site what each may do. A [Workshop] runs the steps that work out of the user's sight.
//
// A job approves nothing and makes no trees. It is handed verified manifests, and trees that are ready.
package job

import (
	"os"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/runlog"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/internal/view"
)

// A Spec says all that one sandbox may do. Its zero value grants nothing: no
// program may start, no file of the user's is shown, and the gate hands out no package.
type Spec struct {
	Args  []string
	Stdio sandbox.Stdio
	// Profile grants programs, files, variables and hosts.
	Profile policy.Profile
	Sees    view.Contents
	Home    Home
	Gate    Gate
	Scripts Scripts
	// Ports are opened on the host's loopback. The profile must grant each.
	Ports []uint16
	// FollowsPorts opens there, too, each granted port that a server inside listens on.
	FollowsPorts bool
	// Untraced lets debuggers work. The gate then hands out no packages.
	Untraced bool
	// FirstProgramOnly stands in for the profile's command grants under gVisor, which cannot tell two programs apart.
	FirstProgramOnly bool
	// Strict makes any refusal the run's status.
	Strict bool
	// Explains has the end of the command's output looked at, to name the cause of a failure. None of it is kept.
	Explains bool
	// Plugin names the block that holds the profile, for the words of a refusal.
	Plugin string
	// Attendant, if set, may change the packages while the sandbox runs. It takes tracing.
	Attendant Attendant
	// Follower, if set, is shown the first program. It takes tracing.
	Follower Follower
	// Planned, if set, is given the mounts before the command starts.
	Planned func([]sandbox.Mount) error
	// Observer, if set, follows a package under analysis.
	Observer Observer
	// Box and Runsc may be made ahead, by Start and Check, to save time. They stay the caller's to close.
	Box   *sandbox.Sandbox
	Runsc *sandbox.Runsc
}

// A Gate says which packages a sandbox can fetch.
type Gate struct {
	// Approved are the manifests that the job uses, the nearest lockfile's last. They are served only if Serves says so.
	Approved []session.Approval
	Serves   Serves
	// Recorded has, for each ecosystem that is being recorded, the checks that stand in for a manifest.
	Recorded map[ecosystem.Ecosystem]*Recorder
	// Downloads serves the files that are pinned for install scripts, and says how to pin any other.
	Downloads bool
	// Git is for a recording. Any other job gets only the commits of its packages.
	Git Git
}

// Git says which repositories a recording may fetch from. It gets copies, so nothing that it sends goes any further.
type Git struct {
	// Repositories are those that the project or the typed command names, and that the user has agreed to contact.
	Repositories []upstream.Repository
	// Submodules says that the user has also agreed to contact those of their submodules.
	Submodules bool
}

// Serves says which approved packages a gate hands out.
type Serves int

// The choices.
const (
	NoPackages Serves = iota
	// OwnPackages are those of Gate.Approved. A job whose result is sealed or signed has no more, since nothing would record them.
	OwnPackages
	// UsersPackages adds every approved image, and the project's packages that have no lockfile.
	UsersPackages
)

// Scripts says which install scripts run, when a real installer starts them.
type Scripts int

// The choices.
const (
	NoScripts Scripts = iota
	// AllowedScripts are the project's own, and those of approved packages that the policy allows.
	AllowedScripts
	EveryScript
)

// A Home says where the private home and /tmp lie on the host. The zero value is an empty folder that is thrown away.
type Home struct {
	// Owner names a home that is kept between runs. With a Project's root it holds caches, and without one the user's data.
	Owner, Project string
	// Folder is one that the caller has prepared.
	Folder string
}

// An Observer hears of a run while it goes on. Started is called while that program is held.
type Observer interface {
	// Begin is given the log, and a way to ask which names the gate has been asked for.
	Begin(log *runlog.Recorder, lookedUp func() []string)
	Started(parent, process *runlog.Process, program sandbox.Program)
	Exited(process *runlog.Process, status int)
	Tried(host string, process *runlog.Process)
	End()
}

// A Follower is shown a program that has started, while that is held. It has no say in what the program may do.
type Follower interface {
	// Started is given the private home's folder on the host. It returns the Follower for what that program starts.
	Started(program sandbox.Program, home string) Follower
}

// AnyProgram returns a profile that may start any program, and nothing else.
func AnyProgram(name string) policy.Profile {
	return policy.Profile{Name: name, Capabilities: []policy.Capability{{Kind: policy.Command, Value: "*"}}}
}

// Terminal is provgate's own three streams.
func Terminal() sandbox.Stdio { return sandbox.Stdio{os.Stdin, os.Stdout, os.Stderr} }

// An Outcome is how a sandboxed command ended.
type Outcome struct {
	sandbox.Result
	Log *runlog.Run
	// NewSkips says that the snapshot's skipped scripts are not those of this project's last run.
	NewSkips bool
	// ReadOnly, if set, says which folder a command that failed could not write to.
	ReadOnly error
	// Downloads has a line with the digest and the address of each pinned file that was fetched.
	Downloads []string
}

// Failed reports whether the command itself failed, rather than being refused, interrupted or never started.
func (o *Outcome) Failed() bool {
	// A shell exits so when a script names a program that it cannot run, or cannot find.
	scriptLacks := (o.Status == 126 || o.Status == 127) && o.NotStarted == nil
	return scriptLacks || (o.Status != 0 && o.Status != problem.StatusRefused && o.Status < problem.StatusFailed)
}
