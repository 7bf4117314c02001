// Package session looks things up for one command: this user's state, this project, and what is approved for it.
//
// [Look] opens a session, and [Session.Lookup] takes a lockfile to its verified manifest. A session signs nothing and
// starts nothing. The packages above it do that, and are handed a session as an argument, so that each says what it uses.
package session

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/fetch"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/keyring"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/project"
	"github.com/provgate/provgate/internal/statedir"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/internal/trust"
)

// A UI is how a session talks to the person behind it.
type UI interface {
	Notice(format string, args ...any)
	// Progress returns a function to report to, and one that clears the display.
	Progress(label string) (report func(done, total int), finish func())
	ShowChange(approve.Change)
	// ShowAddresses says what checking a request would contact, beside the sources.
	ShowAddresses(name string, addresses []string)
	Interactive() bool
	Confirm(question string) bool
	// Ask returns the user's answer, in lower case.
	Ask(question string) string
}

// IsYes reports whether an answer agrees.
func IsYes(answer string) bool { return answer == "y" || answer == "yes" }

// Options are what every command is given.
type Options struct {
	Dir     string
	Offline bool
	UI      UI
	// KeyFiles names keys beside those in the state folder, and Proposal the file for what others must sign.
	KeyFiles []string
	Proposal string
	// Queue, if set, takes the place of the policy's. A mirror sets it to where it keeps the queue that it serves.
	Queue string
	// Hurried trusts the last search for lockfiles while the project looks unchanged.
	Hurried bool
	// Rehash has a hurried session hash each trust file, though it looks unchanged.
	Rehash bool
	// Command, if set, is what is about to run. The lockfiles that it has no use for need no approval.
	Command []string
}

// A Session is one command's view of the world.
type Session struct {
	Options
	Dirs    statedir.Dirs
	Project project.Project
	Store   *treestore.Store
	Sources *fetch.Sources
	Keys    keyring.Ring
	// Trust is what opening a trust repository takes.
	Trust trust.Options
	// Repo is nil if there is none yet and the command only looks. Policy is then the built-in one.
	Repo   *trust.Repository
	Policy *policy.Policy

	// Path is the user's PATH. provgate's own lacks the folders in projects, since it starts git, go and python on the host.
	Path []string
	// Folders are those below the root in which Lockfiles looked.
	Folders []string
	// CaughtUp says that the team's repository has been asked since the session began.
	CaughtUp bool

	runtimes runtimeDemand
}

// Bare opens a session without its trust repository, for the commands that make or mend one.
func Bare(o Options) (s *Session, err error) {
	s = &Session{Options: o}
	if s.Dirs, err = statedir.Find(); err != nil {
		return nil, err
	}
	if s.Project, err = project.Find(o.Dir); err != nil {
		return nil, err
	}
	s.Project.Written = project.ReadWritten(s.Dirs.Written())
	s.Path = filepath.SplitList(cmp.Or(os.Getenv("PATH"), "/usr/local/bin:/usr/bin:/bin"))
	// A shim would lead back here.
	s.Path = slices.DeleteFunc(s.Path, func(dir string) bool { return filepath.Base(dir) == statedir.ShimsName })
	if err := os.Setenv("PATH", strings.Join(slices.DeleteFunc(slices.Clone(s.Path), s.Project.Holds), ":")); err != nil {
		return nil, err
	}
	ecosystem.KeepOutOf(s.Project.Holds)
	s.Keys = keyring.NewRing(s.Dirs.Keys(), o.KeyFiles)
	s.Trust = trust.Options{Offline: o.Offline, Hurried: o.Hurried && !o.Rehash, Notice: o.UI.Notice, Keys: s.Keys.Signers}
	if s.Store, err = treestore.Open(s.Dirs.Store()); err == nil {
		s.Store.Units.Keep = s.Trust.Hurried
	}
	// The policy is empty until the trust repository has been read, which not every command does.
	s.Sources = &fetch.Sources{Store: s.Store, Policy: &policy.Policy{}, Offline: o.Offline, Notice: o.UI.Notice}
	return s, err
}

// InSandbox reports whether provgate has been started by a sandboxed command, and has been given no state of its own.
// It goes by a file that only root could make on a host.
func InSandbox() bool { return filetree.Exists(ecosystem.CAFile) && os.Getenv("PROVGATE_HOME") == "" }

// Look opens a session for a command that signs nothing.
func Look(o Options) (*Session, error) {
	s, err := Bare(o)
	if err != nil {
		return nil, err
	}
	repo, err := trust.OpenWith(s.Dirs.TrustInUse(), s.Trust)
	if errors.Is(err, trust.ErrNotFound) {
		return s, s.readPolicy()
	}
	return s, s.Adopt(repo, err)
}

// In returns a session for another folder, such as a throwaway copy. It has nothing of this project's, not even on its Path.
func (s *Session) In(root, dir string) *Session {
	other := *s
	other.Project.Root = root
	other.Project.Dir = dir
	other.Folders = nil
	other.Command = nil
	other.runtimes = runtimeDemand{}
	other.Path = slices.DeleteFunc(slices.Clone(s.Path), s.Project.Holds)
	other.Sources = &fetch.Sources{Store: s.Store, Policy: s.Policy, Offline: s.Offline, Notice: s.UI.Notice}
	return &other
}

// Throwaway makes a folder that lasts until discard is called. After a crash, the next one or store gc removes it.
func (s *Session) Throwaway() (dir string, discard func(), err error) {
	return durable.Stage(s.Dirs.Throwaway(), "")
}

// SecretPaths returns provgate's own folders and the named keys, which no copy of a project may hold.
func SecretPaths(s *Session) []string {
	return append([]string{s.Dirs.Data, s.Dirs.Cache, s.Dirs.State}, s.Keys.Named...)
}

// Secrets returns a test for what [SecretPaths] names.
func (s *Session) Secrets() func(fs.FileInfo) bool {
	var secrets []fs.FileInfo
	for _, path := range SecretPaths(s) {
		if info, err := os.Stat(path); err == nil {
			secrets = append(secrets, info)
		}
	}
	return func(info fs.FileInfo) bool {
		return slices.ContainsFunc(secrets, func(secret fs.FileInfo) bool { return os.SameFile(secret, info) })
	}
}

// ReadDocument reads a file that the user has named.
func (s *Session) ReadDocument(name string) ([]byte, error) {
	real, err := filepath.EvalSymlinks(s.Project.Locate(name))
	if err != nil {
		return nil, err
	}
	return ecosystem.ReadProjectFile(filepath.Dir(real), filepath.Base(real), s.Policy.Limits.Document)
}
