package build_test

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/provgate/provgate/internal/build"
	"github.com/provgate/provgate/internal/job"
	_ "github.com/provgate/provgate/internal/sigstore/library"
	"github.com/provgate/provgate/internal/testenv"
	"github.com/provgate/provgate/internal/testuser"
)

var options = build.Options{Version: "test", Ran: func(*job.Outcome) {}}

// commit gives the project a recipe with that script, and commits all of it.
func commit(t *testing.T, u *testuser.User, script string) {
	testuser.NeedSandbox(t)
	testenv.Need(t, "git")
	u.Write("provgate.build.hcl", fmt.Sprintf("command = [\"sh\", \"-ec\", %q]\noutputs = [\"out/*\"]\n", "mkdir out; "+script))
	git := exec.Command("sh", "-ec", "git init -q; git add -A; git -c user.name=t -c user.email=t@acme.test commit -qm change")
	git.Dir = u.Project
	if output, err := git.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
}

func TestBuildTakesTheCommitAndSignsJustWhatItMade(t *testing.T) {
	u := testuser.New(t)
	commit(t, u, "cp README out/tool")
	u.Write("README", "not committed")
	s := u.Open()
	testuser.Must(build.Build(t.Context(), s, options, u.Project+"/dist"))
	tool := u.Project + "/dist/tool"
	if content := string(testuser.Must(os.ReadFile(tool))); content != "a project\n" {
		t.Fatalf("it built %q", content)
	}
	if verified := testuser.Must(build.Verify(t.Context(), s, tool, "")); !slices.Equal(verified.Steps, []string{"build"}) {
		t.Errorf("the steps are %q", verified.Steps)
	}
	if rebuilt := testuser.Must(build.Rebuild(t.Context(), s, options, tool)); rebuilt.Link == "" {
		t.Errorf("a match was not signed: %+v", rebuilt)
	}
	_, err := build.Verify(t.Context(), testuser.New(t).Open(), tool, "")
	testuser.Refused(t, err, "no artifact key signed it")

	u.Write("dist/tool", "altered")
	_, err = build.Verify(t.Context(), s, tool, "")
	testuser.Refused(t, err, "about other bytes")
	if rebuilt := testuser.Must(build.Rebuild(t.Context(), s, options, tool)); rebuilt.Link != "" {
		t.Errorf("a difference was signed: %+v", rebuilt)
	}
}

func TestBadBuildDeliversNothing(t *testing.T) {
	for reason, c := range map[string]struct {
		script string
		want   func(*testing.T, error, string)
	}{
		"failed with status 3":      {"touch out/tool; exit 3", testuser.Failed},
		"made no file":              {"true", testuser.Failed},
		"no regular file":           {"ln -s ../README out/tool", testuser.Refused},
		"would pass for provenance": {"touch out/tool.intoto.jsonl", testuser.Refused},
	} {
		t.Run(reason, func(t *testing.T) {
			u := testuser.New(t)
			commit(t, u, c.script)
			_, err := build.Build(t.Context(), u.Open(), options, u.Project+"/dist")
			c.want(t, err, reason)
			if delivered, _ := os.ReadDir(u.Project + "/dist"); len(delivered) > 0 {
				t.Errorf("it delivered %v", delivered)
			}
		})
	}
}
