// Package testuser gives a test a user of its own: a home, a state folder, a project and a registry on loopback.
//
// [New] makes one, and its methods open real sessions with real keys. provgate finds its folders through the
// environment, so such a test cannot be parallel. Only external tests (package x_test) can import this.
package testuser

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/testenv"
	"github.com/provgate/provgate/internal/testregistry"
)

// A User has no terminal, and so agrees to nothing unless a test gives consent.
type User struct {
	Home, State, Project string
	Registry             *testregistry.Registry
	// Notices has what the user is told. What finds it full is dropped.
	Notices chan string

	t *testing.T
}

// New makes a user, who is the process's until the test ends or makes another.
func New(t *testing.T) *User {
	t.Helper()
	root := Must(filepath.EvalSymlinks(t.TempDir()))
	t.Cleanup(func() { _ = durable.RemoveAll(root) }) // the store is read-only, and TempDir reports what is left
	u := &User{
		Home: root + "/home", State: root + "/state", Project: root + "/home/app",
		Registry: testregistry.New(), Notices: make(chan string, 100), t: t,
	}
	t.Cleanup(u.Registry.Close)
	// The settings of whoever runs the tests would outrank this user's.
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if name != "CI" && name != "TMPDIR" && name != "" {
			t.Setenv(name, "") // which restores it afterwards
			Check(t, os.Unsetenv(name))
		}
	}
	t.Setenv("PATH", "/usr/local/bin:/usr/bin:/bin")
	t.Setenv("HOME", u.Home)
	t.Setenv("PROVGATE_HOME", u.State)
	u.Write("../.npmrc", "registry="+u.Registry.URL+"\n")
	u.Write("README", "a project\n")
	return u
}

// Write writes a file, named from the project's folder, and returns its path.
func (u *User) Write(name, content string) string {
	u.t.Helper()
	file := filepath.Join(u.Project, name)
	Check(u.t, os.MkdirAll(filepath.Dir(file), 0o755))
	Check(u.t, os.WriteFile(file, []byte(content), 0o644))
	return file
}

// Publish lists version 1.0.0 of a package in the registry.
func (u *User) Publish(name string) *testregistry.Package {
	return u.Registry.Publish(testregistry.Package{Name: name})
}

// Lock makes the project depend on packages.
func (u *User) Lock(packages ...*testregistry.Package) {
	u.t.Helper()
	packageJSON, lockfile := testregistry.Project(packages, nil)
	u.Write("package.json", testregistry.Encode(packageJSON))
	u.Write("package-lock.json", testregistry.Encode(lockfile))
}

// Options are those of a command that is given in the project.
func (u *User) Options() session.Options { return session.Options{Dir: u.Project, UI: ui{u.Notices}} }

// Open opens a session, and makes the trust repository if there is none.
func (u *User) Open() *session.Session {
	u.t.Helper()
	s, err := admit.Open(u.Options())
	Check(u.t, err)
	return s
}

// Lockfile returns the project's only lockfile.
func (u *User) Lockfile(s *session.Session) ecosystem.Lockfile {
	u.t.Helper()
	lockfiles, err := s.Lockfiles()
	if err != nil || len(lockfiles) != 1 {
		u.t.Fatalf("want one lockfile, got %d: %v", len(lockfiles), err)
	}
	return lockfiles[0]
}

// Approve locks the packages, and approves that lockfile.
func (u *User) Approve(packages ...*testregistry.Package) (*session.Session, session.Approval) {
	u.t.Helper()
	u.Lock(packages...)
	s := u.Open()
	found, err := admit.Project(u.t.Context(), s, []ecosystem.Lockfile{u.Lockfile(s)}, admit.Wish{Consent: true})
	if err != nil || len(found.Approved) != 1 {
		u.t.Fatalf("want one approval, got %d: %v", len(found.Approved), err)
	}
	return s, found.Approved[0]
}

// Revoke signs a revocation, and moves the session on to it.
func (u *User) Revoke(s *session.Session, what string) {
	u.t.Helper()
	Check(u.t, s.Adopt(s.Repo.Revoke(map[string]string{what: ""}, nil)))
}

type ui struct{ notices chan string }

func (u ui) Notice(format string, args ...any) {
	select {
	case u.notices <- fmt.Sprintf(format, args...):
	default:
	}
}

func (ui) Progress(string) (func(int, int), func()) { return func(int, int) {}, func() {} }
func (ui) ShowChange(approve.Change)                {}
func (ui) ShowAddresses(string, []string)           {}
func (ui) Interactive() bool                        { return false }
func (ui) Ask(string) string                        { return "" }
func (ui) Confirm(string) bool                      { return false }

// NeedSandbox skips a test unless its binary can be a sandbox's PID 1.
func NeedSandbox(t *testing.T) {
	t.Helper()
	if runtime.GOOS != "linux" || withCgo {
		testenv.Missing(t, "a build for Linux with CGO_ENABLED=0")
	}
}

// Must is for set-up that is not expected to fail.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Check ends the test at an error.
func Check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Refused wants a refusal that gives the reason.
func Refused(t *testing.T, err error, reason string) {
	t.Helper()
	if !problem.Refused(err) || !strings.Contains(err.Error(), reason) {
		t.Fatalf("want a refusal with %q, got %v", reason, err)
	}
}

// Failed wants an error that gives the reason, and is no refusal.
func Failed(t *testing.T, err error, reason string) {
	t.Helper()
	if err == nil || problem.Refused(err) || !strings.Contains(err.Error(), reason) {
		t.Fatalf("want a failure with %q, got %v", reason, err)
	}
}
