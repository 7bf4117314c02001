package approve_test

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/testregistry"
	"github.com/provgate/provgate/internal/testuser"
	"github.com/provgate/provgate/manifest"
)

// review takes the project's lockfile through every check.
func review(t *testing.T, u *testuser.User) (manifest.Manifest, approve.Change, error) {
	s := u.Open()
	lock := u.Lockfile(s)
	request, err := lock.Request()
	if err != nil {
		return manifest.Manifest{}, approve.Change{}, err
	}
	checker := testuser.Must(admit.NewChecker(s, lock, lock.Dir))
	defer testuser.Must(s.Store.Hold()).Close()
	if err := checker.Check(t.Context(), request, request.Pins, func(int, int) {}); err != nil {
		return manifest.Manifest{}, approve.Change{}, err
	}
	return checker.Conclude(request)
}

func TestChangeIsToldFromTheLastApproval(t *testing.T) {
	u := testuser.New(t)
	u.Approve(u.Publish("left"), u.Publish("gone"))
	u.Lock(u.Registry.Publish(testregistry.Package{Name: "left", Version: "2.0.0"}), u.Publish("new"))
	m, change, err := review(t, u)
	testuser.Check(t, err)
	if got := fmt.Sprint(change.Added, change.Removed, change.Changed); got != "[new@1.0.0] [gone@1.0.0] [{left 1.0.0 2.0.0}]" {
		t.Errorf("added, removed and changed are %s", got)
	}
	if len(m.Packages) != 2 || m.Packages[0].PURL != "pkg:npm/left@2.0.0" {
		t.Errorf("the manifest has %v", m.Packages)
	}
}

func TestWhatIsRefused(t *testing.T) {
	for reason, arrange := range map[string]func(*testuser.User){
		"min_age": func(u *testuser.User) {
			u.Lock(u.Registry.Publish(testregistry.Package{Name: "left", Age: time.Minute}))
		},
		"was revoked": func(u *testuser.User) {
			u.Lock(u.Publish("left"))
			u.Revoke(u.Open(), "pkg:npm/left")
		},
		"but its source": func(u *testuser.User) {
			locked := *u.Publish("left")
			locked.Integrity = testregistry.Integrity([]byte("other"))
			u.Lock(&locked)
		},
		"it was approved as": func(u *testuser.User) {
			u.Approve(u.Publish("left"))
			u.Lock(u.Registry.Publish(testregistry.Package{Name: "left", Files: map[string]string{"index.js": "replaced"}}))
		},
		"more than 1 packages": func(u *testuser.User) {
			testuser.Must(admit.ApplyPolicy(u.Open(), []byte("limits { packages = 1 }")))
			u.Lock(u.Publish("left"), u.Publish("right"))
		},
	} {
		t.Run(reason, func(t *testing.T) {
			u := testuser.New(t)
			arrange(u)
			_, _, err := review(t, u)
			testuser.Refused(t, err, reason)
		})
	}
}

func TestPrivateNameIsNotSentToThePublicRegistry(t *testing.T) {
	u := testuser.New(t)
	private := testregistry.New()
	defer private.Close()
	u.Write("../.npmrc", "registry="+u.Registry.URL+"\n@acme:registry="+private.URL+"\n")
	u.Lock(u.Publish("@acme/billing"))
	_, _, err := review(t, u)
	testuser.Refused(t, err, "owns that name")
	if asked := u.Registry.Requests(); len(asked) > 0 {
		t.Errorf("the public registry was asked for %q", asked)
	}
}

func TestClosestApprovalIsComparedWithThoughAnotherIsNewer(t *testing.T) {
	u := testuser.New(t)
	left := u.Publish("left")
	right := u.Publish("right")
	u.Approve(left, right)
	u.Approve(left, u.Publish("other"))
	u.Lock(left, right, u.Publish("new"))
	_, change, err := review(t, u)
	testuser.Check(t, err)
	if got := fmt.Sprint(change.Added, change.Removed); got != "[new@1.0.0] []" {
		t.Errorf("added and removed are %s", got)
	}
}

func TestTryingACoverWritesNoFactIntoTheRequest(t *testing.T) {
	u := testuser.New(t)
	left := u.Publish("left")
	s, _ := u.Approve(left)
	u.Lock(left, u.Publish("new"))
	lock := u.Lockfile(s)
	checker := testuser.Must(approve.New(approve.Options{
		Repo: s.Repo, Policy: s.Policy, Store: s.Store, Ecosystem: lock.Ecosystem, Dir: lock.Dir, FilesDir: lock.Dir,
		Config: testuser.Must(s.Sources.Config(lock.Ecosystem, lock.Dir)), CacheDir: t.TempDir(), OnlyReuses: true,
	}))
	request := testuser.Must(lock.Request())
	if err := approve.TryCover(t.Context(), checker, request); fmt.Sprint(err) != "no approval holds new@1.0.0" {
		t.Fatalf("the cover answers: %v", err)
	}
	for i, read := range testuser.Must(lock.Request()).Pins {
		if !reflect.DeepEqual(request.Pins[i], read) {
			t.Errorf("a pin has become %#v", request.Pins[i].Package)
		}
	}
}
