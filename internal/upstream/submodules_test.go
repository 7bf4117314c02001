package upstream

import (
	"bytes"
	"io"
	"net/http/cgi"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/testenv"
)

func TestArchiveOfACommitAndItsSubmodule(t *testing.T) {
	testenv.Need(t, "git")
	t.Setenv("GIT_CONFIG_GLOBAL", "/dev/null")
	dir := t.TempDir()
	setup := exec.Command("sh", "-ec", `commit() { git -c user.name=t -c user.email=t@acme.test commit -qm first; }
		git init -q inner; cd inner; echo inner > file; git add .; commit; id=$(git rev-parse HEAD)
		git init -q ../outer; cd ../outer; printf '[submodule "s"]\npath = sub\nurl = ../inner\n' > .gitmodules; echo outer > file; git add .
		git update-index --add --cacheinfo 160000,$id,sub; commit; git tag 20240101
		git -c tar.umask=022 archive --prefix=package/ HEAD`)
	setup.Dir = dir
	plain, err := setup.Output()
	if err != nil {
		t.Fatal(err)
	}
	git, _ := exec.LookPath("git")
	server := httptest.NewServer(
		&cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"}})
	defer server.Close()
	fetch := func(submodules Submodules) (checkout Checkout, archive []byte) {
		checkout, err := New(Access{}, false).Commit(t.Context(), "git+"+server.URL+"/outer#20240101", submodules, ample,
			func(r io.Reader) (err error) { archive, err = io.ReadAll(r); return err })
		if err != nil {
			t.Fatal(err)
		}
		return checkout, archive
	}
	if _, archive := fetch(nil); !bytes.Equal(archive, plain) {
		t.Fatal("without submodules the archive is not git's own, so earlier digests would fail")
	}
	checkout, archive := fetch(func(Repository) bool { return true })
	restore := func(archive []byte, commit CheckedOut) error {
		restored, _ := EmptyCopy(t.TempDir())
		return restored.Restore(bytes.NewReader(archive), checkout, commit)
	}
	for _, commit := range checkout {
		if err := restore(archive, commit); err != nil || len(checkout) != 2 {
			t.Fatal(checkout, err)
		}
	}
	changed := bytes.Replace(archive, []byte("outer\n"), []byte("other\n"), 1)
	if err := restore(changed, checkout[0]); !problem.Refused(err) || !strings.Contains(err.Error(), "do not make up its tree") {
		t.Fatal(err)
	}
}

func TestSpellingsOfARepository(t *testing.T) {
	for _, r := range []Repository{"https://git.test/A/b.git", "ssh://git@git.test:2222/a/b", "git@git.test:a/b.git", "git://git.test/a/b/"} {
		if r.Key() != "git.test/a/b" || !r.IsRemote() || r.submodule("../c.git").Key() != "git.test/a/c" {
			t.Errorf("%s: %q, and a submodule at %s", r, r.Key(), r.submodule("../c.git"))
		}
	}
	for _, r := range []Repository{"", "a/b", "/a/b", "file:///a/b", "file:a", "ext::sh", "fd::3", "-u@git.test:a", "ftp://git.test/a"} {
		if r.IsRemote() {
			t.Errorf("%s counts as a server's", r)
		}
	}
}
