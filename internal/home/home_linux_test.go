package home

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// An owner has a home, and a real trust repository whose answer for a manifest can be overruled.
type owner struct {
	*testing.T
	*trust.Repository
	request Request
	answer  error
	asked   atomic.Int64
}

func newOwner(t *testing.T, holdsData bool) *owner {
	o := &owner{T: t, Repository: must(trust.Create(filepath.Join(t.TempDir(), "trust")))}
	o.request = Request{Dir: t.TempDir(), Lookups: t.TempDir(), HoldsData: holdsData, Trust: func() (Trust, error) { return o, nil }}
	return o
}

func (o *owner) Manifest(key string) (*manifest.Verified, error) {
	o.asked.Add(1)
	if o.answer != nil {
		return nil, o.answer
	}
	return o.Repository.Manifest(key)
}

func keyOf(project string) string { return "npm-" + manifest.Sum([]byte(project)).Hex() }

func (o *owner) approve(project string, lasts time.Duration, names ...string) *manifest.Verified {
	m := &manifest.Manifest{Key: keyOf(project), Name: project, Expires: time.Now().Add(lasts)}
	for _, name := range names {
		p := manifest.Package{PURL: "pkg:npm/" + name + "@1.0.0", Name: name, Digest: manifest.Sum([]byte(name))}
		m.Packages = append(m.Packages, p)
	}
	o.Repository = must(o.Approve(m))
	return must(o.Repository.Manifest(m.Key))
}

func (o *owner) revoke(what string) { o.Repository = must(o.Revoke(map[string]string{what: ""}, nil)) }

func (o *owner) open(manifests ...*manifest.Verified) *Home {
	r := o.request
	r.Manifests = manifests
	h := must(Open(r))
	write(filepath.Join(h.Dir, "home/file"))
	return h
}

// run is a whole run that leaves a file in its home.
func (o *owner) run(manifests ...*manifest.Verified) *Home {
	h := o.open(manifests...)
	h.Close()
	return h
}

func write(path string) {
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o600)); err != nil {
		panic(err)
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func TestWhatCostsAHome(t *testing.T) {
	const day = 24 * time.Hour
	expired := errors.Join(manifest.ErrRefused, manifest.ErrExpired)
	for name, c := range map[string]struct {
		change                func(*owner)
		keepsCache, keepsData bool
	}{
		"nothing":              {func(*owner) {}, true, true},
		"another revocation":   {func(o *owner) { o.revoke("pkg:npm/other") }, true, true},
		"renewal":              {func(o *owner) { o.approve("app", 2*day, "left") }, true, true},
		"a longer recording":   {func(o *owner) { o.approve("app", day, "left", "right") }, true, true},
		"replacement":          {func(o *owner) { o.approve("app", day, "right") }, false, true},
		"expiry":               {func(o *owner) { o.answer = expired }, false, true},
		"a revoked package":    {func(o *owner) { o.revoke("pkg:npm/left") }, false, false},
		"a revoked manifest":   {func(o *owner) { o.revoke("manifest:" + keyOf("app")) }, false, false},
		"replaced and revoked": {func(o *owner) { o.approve("app", day, "right"); o.revoke("pkg:npm/left") }, false, false},
		"expired and revoked":  {func(o *owner) { o.answer = expired; o.revoke("pkg:npm/left") }, false, false},
		"a stricter policy": {func(o *owner) {
			stricter := []byte(`package "pkg:npm/left" { evidence = ["attested"] }`)
			o.Repository = must(o.EditPolicy(func([]byte) ([]byte, error) { return stricter, nil }))
		}, false, false},
		"a damaged note":  {func(o *owner) { write(filepath.Join(o.request.Dir, noteFile)) }, false, false},
		"another project": {func(o *owner) { o.request.Project = "another" }, false, false},
	} {
		if testing.Short() && name != "nothing" && name != "replacement" && name != "a revoked package" {
			continue // one case is left for each outcome
		}
		t.Run(name, func(t *testing.T) {
			for holdsData, keeps := range map[bool]bool{false: c.keepsCache, true: c.keepsData} {
				o := newOwner(t, holdsData)
				first := o.run(o.approve("app", day, "left"))
				c.change(o)
				second := o.run()
				if (second.Dir == first.Dir) != keeps || (second.Notice == "") != keeps {
					t.Errorf("data %t: want kept %t, got %s after %s: %q", holdsData, keeps, second.Dir, first.Dir, second.Notice)
				}
				if left := exists(filepath.Join(first.Dir, "home/file")); left != (keeps || holdsData) {
					t.Errorf("data %t: the old home's file exists: %t", holdsData, left)
				}
				if holdsData && !keeps && !strings.Contains(second.Notice, first.Dir+"/home to "+second.Dir+"/home") {
					t.Errorf("the notice does not say where the data is: %q", second.Notice)
				}
			}
		})
	}
}

func TestHomeKnowsItsPackagesFromAnotherHomesList(t *testing.T) {
	for name, torn := range map[string]bool{"whole": false, "torn": true} {
		t.Run(name, func(t *testing.T) {
			o := newOwner(t, false)
			app := o.approve("app", time.Hour, "left")
			o.run(o.approve("other", time.Hour, "right"), app)
			if torn {
				list := filepath.Join(o.request.Lookups, "packages-"+app.Digest().Hex())
				if err := os.Truncate(list, 20); err != nil {
					t.Fatal(err)
				}
			}
			o.request.Dir = t.TempDir()
			first := o.run(app)
			o.approve("app", 2*time.Hour, "left")
			if o.run().Dir != first.Dir {
				t.Error("a renewal cost the home")
			}
			o.approve("app", time.Hour, "right")
			if o.run().Dir == first.Dir {
				t.Error("the home outlived the approval of its package")
			}
		})
	}
}

func TestHomeWhoseNoteACrashTookIsNotUsedAgain(t *testing.T) {
	o := newOwner(t, false)
	first := o.run(o.approve("app", time.Hour, "left"))
	if err := os.Remove(filepath.Join(o.request.Dir, noteFile)); err != nil {
		t.Fatal(err)
	}
	if second := o.run(); second.Dir == first.Dir || exists(first.Dir) {
		t.Errorf("%s is still there, though nothing says what it holds", first.Dir)
	}
}

func TestVerdictLastsUntilSomethingChanges(t *testing.T) {
	o := newOwner(t, false)
	o.request.TrustVersion = "1"
	wantAsked := func(when string, want int, manifests ...*manifest.Verified) {
		t.Helper()
		o.asked.Store(0)
		o.run(manifests...)
		if int(o.asked.Load()) != want {
			t.Errorf("%s: %d manifests were verified, want %d", when, o.asked.Load(), want)
		}
	}
	old := o.approve("old", time.Minute, "left")
	o.run(old)
	wantAsked("with the same manifest", 0, old)
	wantAsked("without it", 1)
	wantAsked("again", 0)
	o.request.TrustVersion = "2"
	wantAsked("after a change of trust", 1)
	if readNote(o.request).Verdict.holds("2", time.Now().Add(2*time.Minute)) {
		t.Error("the verdict outlasts the manifest")
	}
	o.run(o.approve("new", time.Minute, "right"))
	wantAsked("after a new manifest", 2)
}

func TestHomeThatCannotBeCheckedIsNeitherUsedNorLost(t *testing.T) {
	o := newOwner(t, false)
	first := o.run(o.approve("app", time.Hour, "left"))
	o.answer = errors.New("out of reach")
	if _, err := Open(o.request); !errors.Is(err, ErrUnchecked) {
		t.Fatalf("want ErrUnchecked, got %v", err)
	}
	o.answer = nil
	if o.run().Dir != first.Dir {
		t.Error("the home was replaced")
	}
}

func TestClear(t *testing.T) {
	o := newOwner(t, false)
	places := []Place{{"/h/bin", "home/bin"}, {"/h/.local/bin", "home/.local/bin"}, {"/h/file/bin", "home/file/bin"}}
	outside := t.TempDir()
	write(outside + "/bin/precious")

	first := o.open()
	write(first.Dir + "/home/bin/tool")
	os.Symlink(outside, first.Dir+"/home/.local")
	cleared := must(first.Clear(places))
	if exists(first.Dir+"/home/bin") || exists(first.Dir+"/home/.local") || len(cleared.Cover) > 0 {
		t.Errorf("a run that is alone must remove the folder and the link, and cover nothing: %v", cleared)
	}
	if !exists(outside+"/bin/precious") || !exists(first.Dir+"/home/file") {
		t.Error("what lies in no place was removed")
	}

	write(first.Dir + "/home/bin/tool")
	second := o.open()
	cleared = must(second.Clear(places))
	if !exists(first.Dir+"/home/bin/tool") || !slices.Equal(cleared.Cover, []string{"/h/bin"}) {
		t.Errorf("a second run must leave the first one's folder, and cover it: %v", cleared)
	}
	first.Close()
	second.Close()
}

func TestClearKeepsQuietAboutMountPoints(t *testing.T) {
	h := newOwner(t, true).open()
	defer h.Close()
	write(h.Dir + "/home/bin/tools/point")
	if cleared := must(h.Clear([]Place{{"/h/bin", "home/bin"}})); len(cleared.Notices) > 0 {
		t.Errorf("want no notice, got %q", cleared.Notices)
	}
}

func TestIdentityIgnoresWorkAndNoticesANewRepository(t *testing.T) {
	root := t.TempDir()
	write(root + "/.git/HEAD")
	first := must(Identify(root))
	time.Sleep(20 * time.Millisecond) // file times move in ticks
	write(root + "/.git/index")
	write(root + "/README")
	if must(Identify(root)) != first {
		t.Error("new files changed the identity")
	}
	os.RemoveAll(root + "/.git")
	write(root + "/.git/HEAD")
	if must(Identify(root)) == first {
		t.Error("a new .git has the old identity")
	}
}

func TestNoMoreManifestsAreAskedForOnceOneCannotBeChecked(t *testing.T) {
	o := newOwner(t, false)
	o.answer = errors.New("the team's repository does not answer")
	n := &note{Used: make([]used, 100)}
	if _, err := n.objection(o.request, time.Now()); !errors.Is(err, ErrUnchecked) {
		t.Fatalf("want it unchecked, got %v", err)
	}
	if asked := o.asked.Load(); asked > 10 {
		t.Errorf("%d manifests were waited for", asked)
	}
}
