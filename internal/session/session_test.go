package session_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/testuser"
	"github.com/provgate/provgate/internal/trust"
)

func TestLookingMakesNoKeysAndApprovesNothing(t *testing.T) {
	u := testuser.New(t)
	u.Lock(u.Publish("left"))
	s := testuser.Must(session.Look(u.Options()))
	if _, _, err := s.Lookup(u.Lockfile(s)); !errors.Is(err, trust.ErrNotFound) || !s.Unapproved(err) {
		t.Errorf("want it unapproved, got %v", err)
	}
	if _, err := os.Stat(s.Dirs.Trust()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("want no trust folder, got %v", err)
	}
	if asked := u.Registry.Requests(); len(asked) > 0 {
		t.Errorf("the registry was asked for %q", asked)
	}
}

func TestApprovalIsFoundForItsOwnLockfileOnly(t *testing.T) {
	u := testuser.New(t)
	left := u.Publish("left")
	_, approval := u.Approve(left)
	s := testuser.Must(session.Look(u.Options()))
	if key, _, err := s.Lookup(u.Lockfile(s)); err != nil || key != approval.Manifest.Summary().Key {
		t.Fatalf("found %q: %v", key, err)
	}
	u.Lock(left, u.Publish("right"))
	if _, _, err := s.Lookup(u.Lockfile(s)); !errors.Is(err, trust.ErrNotFound) {
		t.Errorf("want the changed lockfile not found, got %v", err)
	}
}

func TestRevokedIsNotTakenForUnapproved(t *testing.T) {
	u := testuser.New(t)
	s, approval := u.Approve(u.Publish("left"))
	u.Revoke(s, "pkg:npm/left")
	_, _, err := s.Lookup(approval.Lockfile)
	testuser.Refused(t, err, "was revoked")
	if s.Unapproved(err) {
		t.Error("approving again would bury the revocation")
	}
}

func TestOwnPathHasNoFolderOfTheProject(t *testing.T) {
	u := testuser.New(t)
	bin := filepath.Dir(u.Write("bin/git", ""))
	t.Setenv("PATH", bin+":/usr/bin")
	s := testuser.Must(session.Look(u.Options()))
	if own := os.Getenv("PATH"); own != "/usr/bin" || !slices.Contains(s.Path, bin) {
		t.Errorf("provgate's PATH is %q, and the user's %q", own, s.Path)
	}
	if other := s.In(t.TempDir(), t.TempDir()); slices.Contains(other.Path, bin) {
		t.Errorf("another folder's PATH is %q", other.Path)
	}
}
