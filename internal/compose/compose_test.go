package compose_test

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/compose"
	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/testregistry"
	"github.com/provgate/provgate/internal/testuser"
)

func TestSnapshotIsComposedOnceAndRepairedOnRequest(t *testing.T) {
	u := testuser.New(t)
	s, approval := u.Approve(u.Publish("left"))
	composer := compose.Composer{Sources: s.Sources}
	first := testuser.Must(composer.Snapshot(t.Context(), approval.Manifest, u.Project))
	dir := first.Dir()
	first.Close()
	u.Registry.Requests()
	file := dir + "/node_modules/left/index.js"
	testuser.Check(t, errors.Join(os.Chmod(file, 0o644), os.WriteFile(file, []byte("damaged"), 0o644)))

	var damage []string
	composer.Rehash = true
	composer.Damage = func(what string) { damage = append(damage, what) }
	second := testuser.Must(composer.Snapshot(t.Context(), approval.Manifest, u.Project))
	defer second.Close()
	if content := string(testuser.Must(os.ReadFile(file))); second.Dir() != dir || !strings.Contains(content, "left@1.0.0") {
		t.Errorf("%s became %s, with %q", dir, second.Dir(), content)
	}
	if asked := u.Registry.Requests(); len(damage) == 0 || len(asked) > 0 {
		t.Errorf("reported %q, and asked the registry for %q", damage, asked)
	}
}

func TestInstallScriptsAreListedAndNotRun(t *testing.T) {
	u := testuser.New(t)
	scripts := testregistry.JSON{"scripts": testregistry.JSON{"install": "touch built"}}
	s, approval := u.Approve(u.Publish("left"), u.Registry.Publish(testregistry.Package{Name: "native", Fields: scripts}))
	snapshot := testuser.Must(compose.Composer{Sources: s.Sources}.Snapshot(t.Context(), approval.Manifest, u.Project))
	defer snapshot.Close()
	if scripted := testuser.Must(compose.Scripted(snapshot)); !slices.Equal(scripted, []string{"pkg:npm/native@1.0.0"}) {
		t.Errorf("scripted: %q", scripted)
	}
	if _, err := os.Stat(snapshot.Dir() + "/node_modules/native/built"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("want nothing built, got %v", err)
	}
}

func TestCopyReplacesWhatIsInstalledUnlessARunHasIt(t *testing.T) {
	u := testuser.New(t)
	s, approval := u.Approve(u.Registry.Publish(testregistry.Package{Name: "left", Files: map[string]string{"index.d.ts": ""}}))
	snapshot := testuser.Must(compose.Composer{Sources: s.Sources}.Snapshot(t.Context(), approval.Manifest, u.Project))
	defer snapshot.Close()
	wantFiles := func(want string) {
		t.Helper()
		if got := strings.Join(testuser.Must(fs.Glob(os.DirFS(u.Project+"/node_modules"), "*/index.*")), " "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	u.Write("node_modules/stale/index.js", "")
	run := testuser.Must(durable.Lock(u.Project+"/node_modules", durable.Shared))
	_, err := compose.Copy(snapshot, u.Project, false)
	testuser.Failed(t, err, "a run has it mounted")
	wantFiles("stale/index.js")
	run.Close()
	testuser.Must(compose.Copy(snapshot, u.Project, false))
	wantFiles("left/index.d.ts left/index.js")
	testuser.Must(compose.Copy(snapshot, u.Project, true))
	wantFiles("left/index.d.ts")
}
