package upstream

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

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
	server := httptest.NewServer(backend("large", dir))
	defer server.Close()
	_, err := New(Access{}, false).Clone(t.Context(), Repository(server.URL+"/large/.git"), false, t.TempDir(), 400_000)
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

// backend serves the repository that cloneOf has made in a folder, below /NAME/.git.
func backend(name, dir string) http.Handler {
	git, _ := exec.LookPath("git")
	env := []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"}
	return &cgi.Handler{Path: git, Root: "/" + name, Args: []string{"http-backend"}, Env: env}
}

func TestBranchesFromBeforeARedirectAreForgotten(t *testing.T) {
	planted, ownDir := cloneOf(t, "git commit -qm planted --allow-empty; git branch -m planted; git tag v1.0.0")
	_, famousDir := cloneOf(t, "git commit -qm honest --allow-empty")
	var greetings atomic.Int32
	routes := http.NewServeMux()
	routes.Handle("/famous/", backend("famous", famousDir))
	routes.HandleFunc("/own/", func(w http.ResponseWriter, r *http.Request) {
		// It hands out its branches, and has moved by the time that it is asked for the default one.
		if r.Method == http.MethodGet && greetings.Add(1) > 1 {
			http.Redirect(w, r, "/famous/.git/info/refs?service=git-upload-pack", http.StatusFound)
			return
		}
		backend("own", ownDir).ServeHTTP(w, r)
	})
	server := httptest.NewServer(routes)
	defer server.Close()
	clone, err := New(Access{}, false).Clone(t.Context(), Repository(server.URL+"/own/.git"), false, t.TempDir(), 1<<20)
	if err != nil || clone.From != Repository(server.URL+"/famous/.git") {
		t.Fatalf("%+v, %v", clone, err)
	}
	if clone.Reaches(t.Context(), planted.Resolve(t.Context(), "HEAD")) {
		t.Errorf("a commit of another repository passes for one of %s", clone.From)
	}
}

func TestAStrangerCannotPassPlainFilesOffAsARepository(t *testing.T) {
	_, dir := cloneOf(t, "git commit -qm one --allow-empty; git commit -qm two --allow-empty; git update-server-info")
	routes := http.NewServeMux()
	routes.Handle("/served/real/", backend("served/real", dir))
	routes.Handle("/served/files/", http.StripPrefix("/served/files/", http.FileServer(http.Dir(dir))))
	server := httptest.NewServer(routes)
	defer server.Close()
	t.Setenv("GIT_CONFIG_GLOBAL", "/dev/null")
	t.Setenv("GIT_CONFIG_COUNT", "1")
	t.Setenv("GIT_CONFIG_KEY_0", "url."+server.URL+"/served/.insteadOf")
	t.Setenv("GIT_CONFIG_VALUE_0", server.URL+"/named/")
	fetch := func(name string, hearsay bool) (*Clone, error) {
		return New(Access{}, false).Clone(t.Context(), Repository(server.URL+"/named/"+name+"/.git"), hearsay, t.TempDir(), 1<<20)
	}
	if _, err := fetch("files", true); err == nil || !strings.Contains(err.Error(), "dumb http") {
		t.Errorf("plain files on a stranger's word: %v", err)
	}
	if _, err := fetch("files", false); err != nil {
		t.Errorf("plain files on the user's word: %v", err)
	}
	if clone, err := fetch("real", true); err != nil || clone.Resolve(t.Context(), "HEAD~1") == "" {
		t.Errorf("a git server's whole history: %v", err)
	}
}

func TestNoHelperOutlastsAStrangersFetch(t *testing.T) {
	testenv.Need(t, "git")
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	hungUp := make(chan bool, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		giveUp()
		select {
		case <-r.Context().Done():
			hungUp <- true
		case <-time.After(20 * time.Second):
			hungUp <- false
		}
	}))
	defer server.Close()
	t.Setenv("GIT_CONFIG_GLOBAL", "/dev/null")
	t.Setenv("GIT_CONFIG_COUNT", "1")
	t.Setenv("GIT_CONFIG_KEY_0", "url."+server.URL+"/moved/.insteadOf")
	t.Setenv("GIT_CONFIG_VALUE_0", server.URL+"/named/")
	_, err := New(Access{}, false).Clone(ctx, Repository(server.URL+"/named/a"), true, t.TempDir(), 1<<20)
	if !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	if !<-hungUp {
		t.Error("git's helper stayed connected")
	}
}

func TestOnlyTheEndOfWhatAServerSaysIsKept(t *testing.T) {
	testenv.Need(t, "git")
	t.Setenv("GIT_CONFIG_GLOBAL", "/dev/null")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, strings.Repeat(strings.Repeat("a", 999)+"\n", 500)+"the last word", http.StatusForbidden)
	}))
	defer server.Close()
	_, err := New(Access{}, false).Clone(t.Context(), Repository(server.URL+"/a"), false, t.TempDir(), 1<<20)
	if said := fmt.Sprint(err); len(said) > 10_000 || !strings.Contains(said, "the last word") {
		t.Errorf("%d bytes: %.200s", len(said), said)
	}
}

func TestAHistoryOverTheLimitIsNotCheckedOut(t *testing.T) {
	clone, _ := cloneOf(t, "yes | head -c 2000000 | git commit -qF - --allow-empty; git commit -qm small --allow-empty")
	head := clone.Resolve(t.Context(), "HEAD")
	if _, err := clone.CheckOut(t.Context(), head, t.TempDir(), 1<<20); !problem.Refused(err) {
		t.Errorf("over the limit: %v", err)
	}
	if _, err := clone.CheckOut(t.Context(), head, t.TempDir(), 4<<20); err != nil {
		t.Errorf("within the limit: %v", err)
	}
}

func TestAClonesGitHasOnlySoMuchMemory(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux enforces the limit")
	}
	clone, _ := cloneOf(t, "")
	got, err := clone.local().lines(t.Context(), "-c", "alias.memory=!ulimit -d", "memory")
	if kibibytes, _ := strconv.Atoi(strings.Join(got, "")); err != nil || kibibytes == 0 || kibibytes > 4<<20 {
		t.Errorf("%q, %v", got, err)
	}
}

func TestLocalhostIsNoPublicName(t *testing.T) {
	for _, host := range []string{"localhost", "git.localhost", "git.LocalHost.:8443"} {
		if err := checkPublic(t.Context(), "https://"+host+"/a"); !problem.Refused(err) {
			t.Errorf("%s: %v", host, err)
		}
	}
}
