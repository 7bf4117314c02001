package project_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/project"
	"github.com/provgate/provgate/internal/testenv"
	"github.com/provgate/provgate/internal/testuser"
)

func TestRootIsTheWorkTreeElseTheNearestLockfileAndNeverTheHome(t *testing.T) {
	testenv.Need(t, "git")
	u := testuser.New(t)
	dir := filepath.Dir(u.Write("web/src/index.js", ""))
	wantRoot := func(when, want string) {
		t.Helper()
		if root := testuser.Must(project.Find(dir)).Root; root != want {
			t.Errorf("%s: the root is %s, want %s", when, root, want)
		}
	}
	u.Write("../package-lock.json", "{}")
	testuser.Check(t, exec.Command("git", "init", "-q", u.Home).Run())
	wantRoot("with a lockfile and a repository in the home", dir)
	u.Write("package-lock.json", "{}")
	u.Write("web/package-lock.json", "{}")
	wantRoot("with two lockfiles", u.Project+"/web")
	testuser.Check(t, exec.Command("git", "init", "-q", u.Project).Run())
	wantRoot("in a work tree", u.Project)
}

func TestSearchPassesOverWhatIsNotTheProjects(t *testing.T) {
	u := testuser.New(t)
	for _, dir := range []string{"web", "services/api", "node_modules/left", "examples/one", ".hidden", "nested", "output", "../outside"} {
		u.Write(dir+"/package-lock.json", "{}")
	}
	u.Write("nested/.git", "")
	u.Write("output/CACHEDIR.TAG", "")
	testuser.Check(t, os.Symlink("../outside", u.Project+"/link"))
	if found := testuser.Must(project.Find(u.Project)).Search("", true); !slices.Equal(found, []string{"web", "services/api"}) {
		t.Errorf("found %q", found)
	}
}

func TestNearestLockfileComesLastAndOnlyItMustBeReadable(t *testing.T) {
	u := testuser.New(t)
	u.Lock()
	u.Write("web/package.json", "{}")
	u.Write("web/package-lock.json", "{}")
	u.Write("huge/package-lock.json", strings.Repeat(" ", 2000))
	p := testuser.Must(project.Find(u.Project))
	var dirs, skipped []string
	skip := func(lock ecosystem.Lockfile, err error) bool {
		skipped = append(skipped, p.Relative(lock.Dir))
		return lock.Aside
	}
	for _, lock := range testuser.Must(p.Lockfiles(project.Reading{Folders: p.Search("", true), Limits: small, LeaveOut: skip})) {
		dirs = append(dirs, p.Relative(lock.Dir))
	}
	if !slices.Equal(dirs, []string{"web", "."}) || !slices.Equal(skipped, []string{"huge"}) {
		t.Errorf("read %q, and skipped %q", dirs, skipped)
	}
	_, err := testuser.Must(project.Find(u.Project + "/huge")).Lockfiles(project.Reading{Limits: small, LeaveOut: skip})
	testuser.Refused(t, err, "larger than the limit")
}

var small = policy.Limits{Document: 1000}
