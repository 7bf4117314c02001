package admit_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/testregistry"
	"github.com/provgate/provgate/internal/testuser"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

func TestNothingIsFetchedOrSignedWithoutConsent(t *testing.T) {
	u := testuser.New(t)
	u.Lock(u.Publish("left"))
	s := u.Open()
	_, err := admit.Project(t.Context(), s, []ecosystem.Lockfile{u.Lockfile(s)}, admit.Wish{})
	testuser.Refused(t, err, "it is not approved")
	if asked := u.Registry.Requests(); len(asked) > 0 {
		t.Errorf("the registry was asked for %q", asked)
	}
	_, err = admit.Approve(t.Context(), s, admit.Lockfile{Lockfile: u.Lockfile(s)}, false)
	testuser.Refused(t, err, "no terminal to ask on")
	if keys := testuser.Must(u.Open().Repo.Keys()); len(keys) > 0 {
		t.Errorf("signed: %v", keys)
	}
}

func TestProposalIsSignedOnlyIfItsDatesAndFactsHold(t *testing.T) {
	const day = 24 * time.Hour
	for name, c := range map[string]struct {
		age, extension time.Duration
		change         func(*manifest.Manifest)
		reason         string
	}{
		"new":           {},
		"nearly old":    {age: 30*day - time.Hour},
		"old":           {age: 30*day + time.Minute, reason: "too old to sign"},
		"postdated":     {age: -10 * time.Minute, reason: "still to come"},
		"lasts longer":  {extension: time.Second, reason: "its expiry"},
		"lasts shorter": {extension: -time.Second, reason: "its expiry"},
		"expired":       {age: day, change: func(m *manifest.Manifest) { m.Expires = m.Created.Add(time.Hour) }, reason: "too old to sign"},
		"other bytes":   {change: func(m *manifest.Manifest) { m.Packages[0].Digest = manifest.Sum(nil) }, reason: "left@1.0.0"},
	} {
		t.Run(name, func(t *testing.T) {
			u := testuser.New(t)
			u.Lock(u.Publish("left"))
			s := u.Open()
			m := testuser.Must(admit.Build(t.Context(), s, admit.Lockfile{Lockfile: u.Lockfile(s)}, true)).Manifest()
			m.Created, m.Expires = m.Created.Add(-c.age), m.Expires.Add(c.extension-c.age)
			if c.change != nil {
				c.change(&m)
			}
			proposal := testregistry.Encode(testregistry.JSON{"version": 1, "manifest": string(testuser.Must(m.Encode()))})
			_, err := admit.Countersign(t.Context(), s, u.Write("proposal.json", proposal), true)
			_, lookup := u.Open().Repo.Manifest(m.Key)
			if c.reason == "" {
				testuser.Check(t, errors.Join(err, lookup))
				return
			}
			testuser.Refused(t, err, c.reason)
			if !errors.Is(lookup, trust.ErrNotFound) {
				t.Errorf("want nothing signed, got %v", lookup)
			}
		})
	}
}

func TestFoldersLastApprovalCoversNothingOnceItIsRevoked(t *testing.T) {
	u := testuser.New(t)
	left := u.Publish("left")
	right := u.Publish("right")
	s, approval := u.Approve(left, right)
	u.Lock(left)
	_, _, err := admit.Lookup(t.Context(), s, u.Lockfile(s))
	testuser.Check(t, err)

	u.Revoke(s, string(approval.Manifest.Digest()))
	u.Lock(right)
	_, _, err = admit.Lookup(t.Context(), s, u.Lockfile(s))
	if !errors.Is(admit.ReasonUncovered(err), approve.ErrUncovered) {
		t.Errorf("want it uncovered, got %v", err)
	}
}

func TestApprovalStopsAtADamagedManifestThoughACoverMetItFirst(t *testing.T) {
	u := testuser.New(t)
	_, damaged := u.Approve(u.Publish("other"))
	left := u.Publish("left")
	s, _ := u.Approve(left)
	for _, file := range filesNamed(t, u.State, damaged.Manifest.Summary().Key+".jsonl") {
		testuser.Check(t, os.Remove(file))
		testuser.Check(t, os.WriteFile(file, []byte("damaged"), 0o600))
	}
	testuser.Check(t, os.RemoveAll(s.Dirs.Indexes("npm")))

	u.Lock(left, u.Publish("new"))
	s = u.Open()
	_, err := admit.Project(t.Context(), s, []ecosystem.Lockfile{u.Lockfile(s)}, admit.Wish{Consent: true})
	testuser.Refused(t, err, damaged.Manifest.Summary().Key)
}

func filesNamed(t *testing.T, root, suffix string) (files []string) {
	t.Helper()
	testuser.Check(t, filepath.WalkDir(root, func(file string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(file, suffix) {
			files = append(files, file)
		}
		return err
	}))
	return files
}
