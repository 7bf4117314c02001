package upstream

import (
	"errors"
	"io/fs"
	"net/http/cgi"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"
	"testing/fstest"

	"pgregory.net/rapid"

	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/testenv"
)

var roomy = CommitLimits{Entries: 1000, Bytes: 1 << 20, Read: 100}

// cloneOf runs a script in a new repository, and borrows that.
func cloneOf(t *testing.T, script string) (clone *Clone, dir string) {
	testenv.Need(t, "git")
	t.Setenv("GIT_CONFIG_GLOBAL", "/dev/null")
	cmd := exec.Command("sh", "-ec", "git init -q; git config user.name t; git config user.email t@acme.test\n"+script)
	cmd.Dir = t.TempDir()
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	clone, err := Borrow(t.Context(), cmd.Dir, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return clone, cmd.Dir
}

func TestACommitsFilesLeadNowhereElse(t *testing.T) {
	clone, _ := cloneOf(t, `mkdir -p a/b c; echo text > a/b/file; echo > 'a/with space'; seq 100 > c/large
		ln -s ../a/b c/inside; ln -s /etc/passwd c/absolute; ln -s ../../x c/above; ln -s loop c/loop; git add .; git commit -qm one`)
	files, err := clone.Files(t.Context(), clone.Resolve(t.Context(), "HEAD"), roomy)
	if err != nil {
		t.Fatal(err)
	}
	defer files.Close()
	plain, _ := fs.Sub(files, "a")
	if err := fstest.TestFS(plain, "b/file", "with space"); err != nil {
		t.Error(err)
	}
	if content, err := fs.ReadFile(files, "c/inside/file"); string(content) != "text\n" {
		t.Errorf("through a link: %q, %v", content, err)
	}
	for _, name := range []string{"c/absolute", "c/above", "c/loop"} {
		if _, err := fs.ReadFile(files, name); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s: %v", name, err)
		}
	}
	if _, err := fs.ReadFile(files, "c/large"); !problem.Refused(err) {
		t.Errorf("a file over the limit: %v", err)
	}
}

func TestAFewTreesCannotStandForBillionsOfFiles(t *testing.T) {
	clone, _ := cloneOf(t, `entry="100644 blob $(echo | git hash-object -w --stdin)"
		for level in $(seq 12); do entry="040000 tree $(for i in $(seq 10); do printf '%s\t%s\n' "$entry" $i; done | git mktree)"; done
		git tag bomb $(git commit-tree -m bomb ${entry##* })`)
	if _, err := clone.Files(t.Context(), clone.Resolve(t.Context(), "bomb"), roomy); err == nil || !strings.Contains(err.Error(), "1000 files") {
		t.Fatal(err)
	}
}

func TestARepositoryOverTheLimitIsRefused(t *testing.T) {
	_, dir := cloneOf(t, "head -c 500000 /dev/urandom > noise; git add .; git commit -qm one")
	git, _ := exec.LookPath("git")
	server := httptest.NewServer(&cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"}})
	defer server.Close()
	_, err := New(Access{}, false).Clone(t.Context(), Repository(server.URL+"/.git"), false, t.TempDir(), 400_000)
	if !problem.Refused(err) || !strings.Contains(err.Error(), "limit") {
		t.Fatal(err)
	}
}

func TestHearsayIsAlwaysPlainHTTPS(t *testing.T) {
	for address, want := range map[string]Repository{
		"git+ssh://git@git.test:22/a/b.git#main": "https://git.test/a/b.git", "git@git.test:a/b": "https://git.test/a/b",
		"http://ada:secret@git.test:8443/a": "https://git.test:8443/a", "/srv/a": "", "file:///srv/a": "", "ext::sh": "", "": "",
		"https://git.test/a/../b": "", "https://git.test/a/%2e%2e/b": "",
	} {
		if got := Hearsay(address); got != want {
			t.Errorf("%s: %q", address, got)
		}
	}
	pieces := []string{"https://", "ssh://", "git+", "git.test", "@", ":", "/", "..", "a", "-", "#", "?", " ", "%", "22", "\n"}
	rapid.Check(t, func(t *rapid.T) {
		got := string(Hearsay(strings.Join(rapid.SliceOf(rapid.SampledFrom(pieces)).Draw(t, "address"), "")))
		if got != "" && (!strings.HasPrefix(got, "https://") || strings.ContainsAny(got, "@#? %\n") || filetree.Climbs(got)) {
			t.Fatal(got)
		}
	})
}
