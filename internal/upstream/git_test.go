package upstream

import (
	"errors"
	"io"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/testenv"
)

func discard(r io.Reader) error {
	_, err := io.Copy(io.Discard, r)
	return err
}

var ample = ArchiveLimits{Fetched: 1 << 20, Entries: 1000, Unpacked: 1 << 30}

// Its few objects make ten folders of ten files, each of 20 kB. On the branch endless, they make a billion folders.
func TestACommitIsCountedBeforeItsArchiveIsWritten(t *testing.T) {
	testenv.Need(t, "git")
	t.Setenv("GIT_CONFIG_GLOBAL", "/dev/null")
	setup := exec.Command("sh", "-ec", `git init -q
		tenfold() { for i in 0 1 2 3 4 5 6 7 8 9; do printf '%s %s\t%s\n' "$1" "$2" $i; done | git mktree; }
		branch() { git branch "$1" "$(git -c user.name=t -c user.email=t@acme.test commit-tree -m first "$2")"; }
		branch files "$(tenfold '040000 tree' "$(tenfold '100644 blob' "$(head -c 20000 /dev/zero | git hash-object -w --stdin)")")"
		tree=$(git mktree </dev/null)
		for level in 1 2 3 4 5 6 7 8 9; do tree=$(tenfold '040000 tree' "$tree"); done
		branch endless "$tree"`)
	setup.Dir = t.TempDir()
	if output, err := setup.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	const much = 1 << 30
	for _, c := range []struct {
		branch, refusal string
		limits          ArchiveLimits
		isWritten       bool
	}{
		{"files", "", ArchiveLimits{Fetched: much, Entries: 110, Unpacked: much, Ratio: 2, RatioFloor: much}, true},
		{"files", "limit of 1048576 bytes", ample, true},
		{"files", "the repository: it is over the limit of 100 bytes", ArchiveLimits{Fetched: 100, Entries: much, Unpacked: much}, false},
		{"files", "more than 109 entries", ArchiveLimits{Fetched: much, Entries: 109, Unpacked: much}, false},
		{"files", "more than 2000000 bytes", ArchiveLimits{Fetched: much, Entries: much, Unpacked: 2_000_000}, false},
		{"files", "more than 2 times its size", ArchiveLimits{Fetched: much, Entries: much, Unpacked: much, Ratio: 2}, false},
		{"endless", "more than 1000 entries", ample, false},
	} {
		isWritten := false
		err := New(Access{}, true).Revision(t.Context(), setup.Dir, c.branch, c.limits, func(r io.Reader) error {
			isWritten = true
			return discard(r)
		})
		isRefused := problem.Refused(err) && strings.Contains(err.Error(), c.refusal)
		if isWritten != c.isWritten || (c.refusal == "" && err != nil) || (c.refusal != "" && !isRefused) {
			t.Fatalf("%s within %+v: %v; written: %t", c.branch, c.limits, err, isWritten)
		}
	}
}

func TestALoginInARepositorysAddressIsNeverShown(t *testing.T) {
	for _, login := range []string{"ada:secret", "secret"} {
		err := New(Access{}, true).Revision(t.Context(), "https://"+login+"@git.acme.test/app", "HEAD", ample, discard)
		if !errors.Is(err, ErrOffline) || strings.Contains(err.Error(), "secret") {
			t.Error(err)
		}
	}
}

func TestGitIsGivenNoOptionAsACommit(t *testing.T) {
	_, err := New(Access{}, true).Commit(t.Context(), "git+https://git.acme.test/app#--list", nil, ample, discard)
	if err == nil || !strings.Contains(err.Error(), "is no commit") {
		t.Fatal(err)
	}
}

func TestARepositoryThatHasMovedIsFollowed(t *testing.T) {
	testenv.Need(t, "git")
	t.Setenv("GIT_CONFIG_GLOBAL", "/dev/null")
	commit := exec.Command("sh", "-ec", "git init -q new; cd new; git -c user.name=t -c user.email=t@acme.test commit -qm first --allow-empty")
	commit.Dir = t.TempDir()
	if output, err := commit.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	git, _ := exec.LookPath("git")
	mux := http.NewServeMux()
	mux.Handle("/new/", &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + commit.Dir, "GIT_HTTP_EXPORT_ALL=1"}})
	mux.Handle("/old/", http.RedirectHandler("/new/info/refs?service=git-upload-pack", http.StatusMovedPermanently))
	server := httptest.NewServer(mux)
	defer server.Close()
	if err := New(Access{}, false).Revision(t.Context(), server.URL+"/old", "HEAD", ample, discard); err != nil {
		t.Fatal(err)
	}
}

// Each host is a literal or is refused as it is written, so nothing is looked up.
func TestEverySpellingOfALinkLocalRemoteIsRefused(t *testing.T) {
	for _, remote := range []string{
		"https://169.254.7.7/a", "ssh://git@169.254.7.7:22/a", "git@169.254.7.7:a", "git://[fe80::1]/a", "http://[::ffff:a9fe:707]/a",
		"http://0xA9FE0707/a", "http://2851997447/a", "http://169.254.1799./a", "http://0251.0376.7.7/a", "http://１６９.254.7.７/a",
		"http://169.254.7.7?@127.0.0.1/a", "ssh://169.254.7.7%2F@127.0.0.1/a", "ssh://[169.254.7.7]@127.0.0.1/a", "169.254.7.7:a@127.0.0.1:b",
	} {
		if err := checkRemote(t.Context(), remote); !problem.Refused(err) {
			t.Errorf("%s: %v", remote, err)
		}
	}
	for _, remote := range []string{"https://ada:p%40ss@127.0.0.1:8443/a", "git@127.0.0.1:a/b", "ssh://git@[::1]:22/a", "/srv/a:b", "file:///srv/a"} {
		if err := checkRemote(t.Context(), remote); err != nil {
			t.Errorf("%s: %v", remote, err)
		}
	}
}
