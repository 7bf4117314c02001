// Package sandbox runs a command in rootless Linux namespaces, without
// capabilities, under seccomp and Landlock, and follows every program it starts.
// It knows nothing of packages or policy.
//
// Call [New] early, since it works in the background. Then give a [Spec] to
// [Sandbox.Enter], and call [Sandbox.Run] and [Sandbox.Close].
//
// Three processes take part. provgate stays outside, and traces and decides.
// PID 1 (package pid1) builds the root and reaps. The command is its child.
package sandbox

import (
	"errors"
	"net/netip"
	"os"
	"time"
)

// A Spec describes one sandbox.
type Spec struct {
	Args   []string
	Env    []string
	Dir    string
	Mounts []Mount
	// For a sandbox from NewEmpty: who the command is, and whether it gets the host's system folders after all.
	User   User
	System bool
	// Chain judges the first program. If it is nil, nothing is traced.
	Chain Chain
	// LimitsPrograms makes the sandbox ask Chain.Permits about every exec.
	LimitsPrograms bool
	Awaited        Awaited
	// Syscalls, if not nil, lists the only system calls allowed.
	Syscalls  []string
	Time      time.Duration
	Memory    int64
	Processes int64
	// KeepsOutput fills in Result.Output.
	KeepsOutput bool
	// Runsc, if set, runs the command under gVisor, inside the sandbox. Nothing can be traced
	// there, and Mounts must include /tmp. FirstProgramOnly then makes every later exec fail.
	Runsc            *Runsc
	FirstProgramOnly bool
}

// Awaited says which folders a traced program is held at when it makes them.
type Awaited struct {
	// Names are the last elements of their paths.
	Names []string
	// Making is given the whole path. Like a Chain's methods, it is called while the program waits.
	Making func(path string)
}

// A Runsc is gVisor's binary, as it was when it was opened.
type Runsc struct {
	Path, Digest string
	sealed       *os.File
}

// Close frees the copy, if there is one.
func (r *Runsc) Close() {
	if r != nil {
		_ = r.sealed.Close()
	}
}

// A User is a user and a group.
type User struct{ UID, GID uint32 }

// Self is whoever runs provgate. Outside a sandbox, its files belong to them.
func Self() User { return User{uint32(os.Geteuid()), uint32(os.Getegid())} }

// Stdio is what a command gets as its descriptors 0, 1 and 2.
type Stdio [3]*os.File

// A Mount is one thing in the sandbox's root. Order does not matter: parents go first.
type Mount struct {
	Kind   MountKind
	Target string
	// Source is a host path, a link's text or a file's content.
	Source string
	// Under lists an Overlay's folders as PATH does, the topmost first.
	Under    string
	Writable bool
	// Guarded ends the run if the host removes the mount, which would expose what lies under it.
	Guarded bool
}

// A MountKind says what a Mount puts at its target.
type MountKind int

// The kinds of mount.
const (
	Bind    MountKind = iota // the host's Source
	InPlace                  // what is already there, so that its access differs and it cannot be renamed
	Memory                   // an empty folder in memory
	File                     // a new file in the root's own file system
	Cover                    // a read-only file over an existing one
	Symlink
	Overlay // the host's Source, through which the folders in Under show. They are never written
)

// OverlayWork returns the empty folder that must exist beside an Overlay's Source.
func OverlayWork(source string) string { return source + ".work" }

// ErrNoOverlay says that the kernel, or a file system, does not allow an Overlay. The command has not started.
var ErrNoOverlay = errors.New("cannot mount an overlay")

// A Chain is a program with the rights that its ancestors left it. Forks and
// threads share their parent's. Its methods are called one at a time, while the
// process concerned waits.
type Chain interface {
	// Permits reports whether the program may start. It is asked before the
	// exec, so that a refusal is an error, and again after, when the answer is binding.
	Permits(Program) bool
	// Exec returns the chain of a program that has started. With skip it exits at once, with 0 or the status of ExitWith.
	Exec(Program) (next Chain, skip bool)
	Exit(status int)
	Connect(to netip.AddrPort)
	DeniedCall(name string)
}

// A Program is what an exec starts.
type Program struct {
	PID int
	// Path is what was asked for, and Executable what the kernel runs. Like
	// Args, they are the caller's choice: they may narrow rights, never grant them.
	Path       string
	Executable string
	// Interpreter is set for a script.
	Interpreter string
	Args        []string
	// Files holds a script and its interpreter, or a binary. It is filled in
	// only for Permits. The zero FileID stands for a file that cannot be identified.
	Files []FileID
	hold  hold
}

// A FileID is a file's device and inode.
type FileID struct{ Device, Inode uint64 }

// A Result is how a command ended.
type Result struct {
	// Status is the exit status as a shell reports it.
	Status int
	// NotStarted is why the first exec failed, with Status 126 or 127.
	NotStarted error
	// Limit names the limit that ended the run.
	Limit string
	// Output is the end of what the command printed, except to a pipe that only its standard output leads to.
	Output []byte
}

// A Finding is one line of a diagnosis.
type Finding struct {
	Feature string `json:"feature"`
	OK      bool   `json:"ok"`
	// Required is false for a feature whose absence only leaves the stated gap.
	Required bool   `json:"required"`
	Detail   string `json:"detail,omitempty"`
	Cure     string `json:"cure,omitempty"`
}

// ErrWritable means that a program cannot be trusted by its path, because the sandbox can change it.
var ErrWritable = errors.New("the sandbox can write there")
