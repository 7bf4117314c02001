package review_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/review"
	"github.com/provgate/provgate/internal/testregistry"
	"github.com/provgate/provgate/internal/testuser"
)

func wantComment(t *testing.T, u *testuser.User, base string, parts ...string) string {
	t.Helper()
	report, err := review.Project(t.Context(), u.Open(), review.Options{Base: base})
	testuser.Check(t, err)
	page := review.Markdown(report)
	for _, part := range parts {
		if !strings.Contains(page, part) {
			t.Errorf("%q is missing from:\n%s", part, page)
		}
	}
	return page
}

func withOwnApprovals(t *testing.T) *testuser.User {
	u := testuser.New(t)
	testuser.Must(admit.ApplyPolicy(u.Open(), []byte(`approval { reuse = "lockfile" }`)))
	return u
}

func TestRevokedBaselineHidesNoPackage(t *testing.T) {
	u := withOwnApprovals(t)
	left := u.Publish("left")
	s, approval := u.Approve(left)
	u.Revoke(s, string(approval.Manifest.Digest()))
	u.Lock(left, u.Publish("right"))
	wantComment(t, u, "", "**Not approved:** `left@1.0.0`")
}

func TestAliasOfAnApprovedPackageIsShown(t *testing.T) {
	u := withOwnApprovals(t)
	left := u.Publish("left")
	_, approval := u.Approve(left)
	declared := map[string]any{"name": approval.Manifest.Summary().Name, "dependencies": map[string]any{"right": "npm:left@1.0.0"}}
	entries := map[string]any{"": declared, "node_modules/right": left.Locked(map[string]any{"name": "left"})}
	u.Write("package.json", testregistry.Encode(declared))
	u.Write("package-lock.json", testregistry.Encode(map[string]any{"name": declared["name"], "lockfileVersion": 3, "packages": entries}))
	wantComment(t, u, "", "installed as `right`", "Compared with the approval `"+approval.Manifest.Summary().Key)
}

func TestLockfilesThatAreNotReviewedAreNamed(t *testing.T) {
	u := testuser.New(t)
	git := func(args ...string) {
		identity := []string{"-C", u.Project, "-c", "user.name=a", "-c", "user.email=a@acme.test"}
		testuser.Check(t, exec.CommandContext(t.Context(), "git", append(identity, args...)...).Run())
	}
	git("init", "-q")
	u.Approve(u.Publish("left"))
	u.Write("tests/package-lock.json", "{}")
	u.Write("docs/package-lock.json", "{}")
	gone := u.Write("gone/package-lock.json", "{}")
	git("add", ".")
	git("commit", "-qm", "base")
	testuser.Check(t, os.Remove(gone))
	u.Write("tests/package-lock.json", "{ }")
	u.Write("examples/package-lock.json", "{}")
	u.Write("broken/package.json", "{}")
	u.Write("broken/package-lock.json", "{")
	git("add", ".")
	wantComment(t, u, "", "`broken/package-lock.json`: unchecked")
	page := wantComment(t, u, "HEAD", "`broken/package-lock.json`: unchecked", "`tests/package-lock.json`: unchecked",
		"`examples/package-lock.json`: unchecked", "`gone/package-lock.json`: deleted")
	if strings.Contains(page, "docs/") {
		t.Errorf("it names a lockfile that has not changed:\n%s", page)
	}
}
