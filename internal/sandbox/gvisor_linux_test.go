package sandbox

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/provgate/provgate/internal/sandbox/pid1"
	"github.com/provgate/provgate/internal/testenv"
)

// With this file in its sandbox, the test binary stands in for a runsc that the command has taken over.
const standInMark = "/stand-in"

func TestMain(m *testing.M) {
	if _, err := os.Stat(standInMark); err != nil || os.Args[0] != "runsc" {
		os.Exit(m.Run())
	}
	for attempt, err := range map[string]error{
		"own mount":      unix.Mount("none", "/tmp", "tmpfs", 0, ""),
		"remount":        unix.Mount("", "/store", "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_NOSUID|unix.MS_NODEV, ""),
		"uncover":        unix.Unmount("/store/keys", unix.MNT_DETACH),
		"bind uncovered": unix.Mount("/store", "/tmp", "", unix.MS_BIND, ""),
		"write":          os.WriteFile("/store/new", nil, 0o600),
		"cgroup":         unix.Unshare(unix.CLONE_NEWCGROUP),
	} {
		if err == nil {
			println("could:", attempt)
		}
	}
}

func underRunsc(t *testing.T, spec Spec) (output string, err error) {
	if spec.Runsc, err = OpenRunsc(); err != nil {
		t.Fatal(err)
	}
	defer spec.Runsc.Close()
	out, err := os.Create(filepath.Join(t.TempDir(), "out"))
	if err != nil {
		t.Fatal(err)
	}
	defer out.Close()
	s := New(Stdio{os.Stdin, out, out})
	defer s.Close()
	spec.Dir = "/"
	spec.User = Self()
	spec.Mounts = append(spec.Mounts, Mount{Kind: Memory, Target: "/tmp", Writable: true})
	if err := s.Enter(spec); err != nil {
		t.Fatal(err)
	}
	_, err = s.Run()
	text, _ := os.ReadFile(out.Name())
	return string(text), err
}

// runscIs puts a link to target on PATH.
func runscIs(t *testing.T, target string) {
	dir := t.TempDir()
	if err := os.Symlink(target, dir+"/runsc"); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir)
}

func TestRunscCannotUndoTheMounts(t *testing.T) {
	self, _ := os.Executable()
	runscIs(t, self)
	store := t.TempDir()
	if err := os.Mkdir(store+"/keys", 0o700); err != nil {
		t.Fatal(err)
	}
	output, err := underRunsc(t, Spec{Mounts: []Mount{{Kind: File, Target: standInMark}, {Target: "/store", Source: store}, {Kind: Memory, Target: "/store/keys"}}})
	if output != "could: own mount\n" || !errors.Is(err, errRunsc) {
		t.Fatalf("got %q, %v", output, err)
	}
}

func TestRunscCannotChangeOnceHashed(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "binary")
	if err := os.WriteFile(binary, []byte("old"), 0o700); err != nil {
		t.Fatal(err)
	}
	runscIs(t, binary)
	r, err := OpenRunsc()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	_, _ = r.sealed.WriteAt([]byte("new"), 0)
	held := make([]byte, 3)
	err = os.WriteFile(binary, []byte("new"), 0o700)
	_, _ = r.sealed.ReadAt(held, 0)
	if err != nil || string(held) != "old" {
		t.Fatalf("got %q, %v", held, err)
	}
}

func TestOnlyTheFirstProgramStarts(t *testing.T) {
	testenv.Need(t, "runsc")
	for _, only := range []bool{false, true} {
		output, err := underRunsc(t, Spec{Args: []string{"/bin/sh", "-c", "echo first; /bin/echo second; exec /bin/echo third"}, FirstProgramOnly: only})
		if err != nil || !strings.Contains(output, "first") || strings.Contains(output, "second") == only || strings.Contains(output, "third") == only {
			t.Errorf("only the first: %v; got %q, %v", only, output, err)
		}
	}
}

func TestMalformedEventsEndTheStream(t *testing.T) {
	for _, message := range [][]byte{{255, 255, 255, 255}, {4, 0, 0, 0, 9, 0, 0, 0}, {1, 0, 0, 0, 0}, pid1.Append(nil), pid1.Append(nil, pid1.Exited, "0")} {
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			t.Fatal(err)
		}
		_, _ = unix.Write(pair[0], message)
		for event := range receiveEvents(pair[1]) {
			t.Errorf("%v gave %q", message, event)
		}
		_ = unix.Close(pair[0])
		_ = unix.Close(pair[1])
	}
}
