// Package session joins a project with the user's state: what is approved for
// it, under which policy, and in which store.
package session

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/compose"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/fetch"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/project"
	"github.com/provgate/provgate/internal/statedir"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/internal/upstream"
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
}

// Options are what every command is given.
type Options struct {
	Dir     string
	Offline bool
	UI      UI
	// KeyFiles names keys beside those in the state folder, and Proposal the file for what others must sign.
	KeyFiles []string
	Proposal string
	// Hurried trusts the last search for lockfiles while the project looks unchanged.
	Hurried bool
	// Resolve runs a resolver in a sandbox whose gate has the checker.
	Resolve func(context.Context, *Session, *approve.Checker, ecosystem.Step) ([]byte, error)
}

// A Session is one command's view of the world.
type Session struct {
	Options
	Dirs    statedir.Dirs
	Project project.Project
	Store   *treestore.Store
	// Repo is nil if there is none yet and the command only looks. Policy is then the built-in one.
	Repo   *trust.Repository
	Policy *policy.Policy

	// Path is the user's PATH. provgate's own lacks the folders in projects, since it starts git, go and python on the host.
	Path []string
	// Folders are those below the root in which Lockfiles looked.
	Folders []string

	updated bool     // the team's repository has been asked since the session began
	configs sync.Map // by ecosystem and folder; for images, their client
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
	if err := os.Setenv("PATH", strings.Join(slices.DeleteFunc(slices.Clone(s.Path), s.Project.Holds), ":")); err != nil {
		return nil, err
	}
	s.Store, err = treestore.Open(s.Dirs.Store())
	return s, err
}

// Look opens a session for a command that signs nothing.
func Look(o Options) (*Session, error) {
	s, err := Bare(o)
	if err != nil {
		return nil, err
	}
	repo, err := trust.OpenWith(s.TrustDir(), s.trustOptions())
	if errors.Is(err, trust.ErrNotFound) {
		s.Policy, err = policy.Parse("sandbox.hcl", []byte(policy.BuiltIn))
		return s, err
	}
	return s, s.Adopt(repo, err)
}

// Open is Look, and creates the personal trust repository if there is none.
func Open(o Options) (*Session, error) {
	s, err := Look(o)
	if err != nil || s.Repo != nil {
		return s, err
	}
	repo, err := trust.Create(s.Dirs.Trust())
	if errors.Is(err, fs.ErrExist) {
		repo, err = trust.Open(s.Dirs.Trust()) // a concurrent run was first
	} else if err == nil {
		s.UI.Notice("created your trust repository, with new keys and the built-in policy, in %s", s.Dirs.Trust())
	}
	return s, s.Adopt(repo, err)
}

// Adopt moves the session to the state that opening or publishing returned.
func (s *Session) Adopt(repo *trust.Repository, err error) error {
	if err != nil {
		return err
	}
	s.Repo = repo
	s.Policy, err = policy.Parse("sandbox.hcl", repo.Policy())
	return err
}

// Config returns an ecosystem's tool configuration as seen from a folder.
func (s *Session) Config(eco ecosystem.Ecosystem, dir string) (*ecosystem.Config, error) {
	key := [2]string{eco.Name(), dir}
	if config, known := s.configs.Load(key); known {
		return config.(*ecosystem.Config), nil
	}
	config, err := eco.Configure(dir)
	if err == nil {
		s.configs.Store(key, config)
	}
	return config, err
}

// Fetcher returns the means to fetch the approved artifacts of a folder.
func (s *Session) Fetcher(eco ecosystem.Ecosystem, dir string) (*fetch.Fetcher, error) {
	config, err := s.Config(eco, dir)
	if err != nil {
		return nil, err
	}
	return &fetch.Fetcher{Ecosystem: eco, Store: s.Store, Client: upstream.New(config.Access, s.Offline), Limits: s.Policy.Limits, Dir: dir}, nil
}

// Snapshot returns an approval's tree as its packages were published, before any install script.
func (s *Session) Snapshot(ctx context.Context, a Approval, scratch []string, rehash bool) (*treestore.Snapshot, error) {
	report, finish := s.UI.Progress("installing")
	defer finish()
	return compose.Snapshot(ctx, s.Store, a.Manifest, compose.Options{
		Dir: a.Dir, Policy: s.Repo.Policy(), Scratch: scratch, Offline: s.Offline, Rehash: rehash, Progress: report,
		Damage: s.Damaged,
	})
}

// Damaged tells the user what a rehash found.
func (s *Session) Damaged(what string) {
	s.UI.Notice("the snapshot was damaged (%s); rebuilding it", what)
}

// In returns a session for another project, such as a throwaway copy.
func (s *Session) In(root, dir string) *Session {
	return &Session{
		Options: s.Options, Dirs: s.Dirs, Store: s.Store, Repo: s.Repo, Policy: s.Policy, Path: s.Path, updated: s.updated,
		Project: project.Project{Root: root, Dir: dir, Home: s.Project.Home, Written: s.Project.Written},
	}
}

// Secrets returns a test for provgate's own folders and the named keys, which no copy of a project may hold.
func (s *Session) Secrets() func(fs.FileInfo) bool {
	var secrets []fs.FileInfo
	for _, path := range append(s.NamedKeys(), s.Dirs.Data, s.Dirs.Cache, s.Dirs.State) {
		if info, err := os.Stat(path); err == nil {
			secrets = append(secrets, info)
		}
	}
	return func(info fs.FileInfo) bool {
		return slices.ContainsFunc(secrets, func(secret fs.FileInfo) bool { return os.SameFile(secret, info) })
	}
}
