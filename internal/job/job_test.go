package job_test

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/job"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/testenv"
	"github.com/provgate/provgate/internal/testuser"
)

// run runs a shell script under the Spec, and returns all that it printed.
func run(t *testing.T, s *session.Session, spec job.Spec, script string) (*job.Outcome, string) {
	testuser.NeedSandbox(t)
	input, output := testuser.Must(os.Open(os.DevNull)), testuser.Must(os.Create(t.TempDir()+"/output"))
	defer input.Close()
	defer output.Close()
	spec.Args, spec.Stdio = []string{"sh", "-c", script}, sandbox.Stdio{input, output, output}
	outcome := testuser.Must(job.Run(s, spec))
	return outcome, string(testuser.Must(os.ReadFile(output.Name())))
}

func TestZeroSpecStartsNoProgram(t *testing.T) {
	outcome, printed := run(t, testuser.New(t).Open(), job.Spec{}, "echo started")
	if outcome.Status != 126 || !errors.Is(outcome.NotStarted, fs.ErrPermission) || strings.Contains(printed, "started") {
		t.Errorf("status %d, %v: %q", outcome.Status, outcome.NotStarted, printed)
	}
}

func TestProgramSeesNoFileAndNoVariableOfTheUsers(t *testing.T) {
	u := testuser.New(t)
	s := u.Open()
	t.Setenv("TOKEN", "private")
	t.Setenv("LANG", "private")
	files := []string{u.Write("notes", "private"), u.Write("../diary", "private"), s.Dirs.Trust() + "/format"}
	outcome, printed := run(t, s, job.Spec{Profile: job.AnyProgram("test")}, "env; cat "+strings.Join(files, " "))
	if outcome.Status != 1 || !strings.Contains(printed, "PROVGATE=1") || strings.Contains(printed, "private") ||
		strings.Count(printed, "No such file") != len(files) {
		t.Errorf("status %d: %s", outcome.Status, printed)
	}
}

func TestApprovedPackageIsServedOnlyIfTheSpecSaysSo(t *testing.T) {
	testenv.Need(t, "curl")
	u := testuser.New(t)
	left := u.Publish("left")
	s, approval := u.Approve(left)
	for name, c := range map[string]struct {
		gate job.Gate
		want string
	}{
		"zero":       {job.Gate{}, "403"},
		"not served": {job.Gate{Approved: []session.Approval{approval}}, "403"},
		"served":     {job.Gate{Approved: []session.Approval{approval}, Serves: job.OwnPackages}, "200"},
	} {
		spec := job.Spec{Profile: job.AnyProgram("test"), Gate: c.gate}
		if _, printed := run(t, s, spec, "curl -sS -o /dev/null -w '%{http_code}' "+left.URL); printed != c.want {
			t.Errorf("%s: got %q, want %s", name, printed, c.want)
		}
	}
}

func TestCheckRefusesWhatTheProfileForbids(t *testing.T) {
	s := testuser.New(t).Open()
	_, err := job.Check(s, job.Spec{Untraced: true})
	testuser.Refused(t, err, "that takes tracing")
	_, err = job.Check(s, job.Spec{Profile: job.AnyProgram("test"), Ports: []uint16{8080}})
	testuser.Refused(t, err, "--port 8080")
}
