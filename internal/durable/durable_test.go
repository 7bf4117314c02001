package durable_test

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/testuser"
)

func TestWriteFileReplacesWithoutTouchingTheOldFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "new", "file")
	testuser.Check(t, durable.WriteFile(file, []byte("old"), 0o600))
	reader := testuser.Must(os.Open(file))
	defer reader.Close()
	testuser.Check(t, durable.WriteFile(file, []byte("new"), 0o600))
	if was, is := testuser.Must(io.ReadAll(reader)), testuser.Must(os.ReadFile(file)); string(was) != "old" || string(is) != "new" {
		t.Errorf("an earlier reader got %q, and a later one %q", was, is)
	}
	if left := testuser.Must(os.ReadDir(filepath.Dir(file))); len(left) != 1 {
		t.Errorf("the folder holds %v", left)
	}
}

func TestSharedLocksKeepAnExclusiveOneOut(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "made")
	if _, err := durable.Lock(dir, durable.Shared); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("want no such folder, got %v", err)
	}
	for _, held := range []*os.File{
		testuser.Must(durable.LockDir(dir, durable.Shared)), testuser.Must(durable.Lock(dir, durable.Shared|durable.NoWait)),
	} {
		if _, err := durable.Lock(dir, durable.Exclusive|durable.NoWait); !errors.Is(err, durable.ErrBusy) {
			t.Fatalf("want it busy, got %v", err)
		}
		held.Close()
	}
	testuser.Must(durable.Lock(dir, durable.Exclusive|durable.NoWait)).Close()
}

func TestLaterFormatIsNamedAndLeftAsItIs(t *testing.T) {
	dir := t.TempDir()
	testuser.Check(t, durable.Format(dir, 2))
	testuser.Failed(t, durable.Format(dir, 1), `has format "2"`)
	testuser.Check(t, durable.CheckFormat(dir, 2))
	testuser.Failed(t, durable.CheckVersion("the log", []byte(`{"version": 2}`), 1), `the log has format "2"`)
	testuser.Check(t, durable.CheckVersion("the log", []byte(`{"version": 1}`), 1))
}

func TestStageRemovesOnlyWhatACrashHasLeft(t *testing.T) {
	parent := t.TempDir()
	busy, discardBusy, err := durable.Stage(parent, ".work-")
	testuser.Check(t, err)
	defer discardBusy()
	crashed := filepath.Join(parent, ".work-"+strings.Repeat("A", len(filepath.Base(busy))-len(".work-")))
	users := filepath.Join(parent, ".work-notes")
	testuser.Check(t, errors.Join(os.Mkdir(crashed, 0o700), os.Mkdir(users, 0o700)))
	done, discard, err := durable.Stage(parent, ".work-")
	testuser.Check(t, err)
	discard()
	for dir, stays := range map[string]bool{busy: true, users: true, crashed: false, done: false} {
		if _, err := os.Stat(dir); (err == nil) != stays {
			t.Errorf("%s: want it kept %t, got %v", dir, stays, err)
		}
	}
}

func TestRemoveAllTakesReadOnlyFoldersAndFollowsNoLink(t *testing.T) {
	tree, outside := t.TempDir()+"/tree", t.TempDir()
	testuser.Check(t, errors.Join(
		os.MkdirAll(tree+"/sealed", 0o700), os.Symlink(outside, tree+"/sealed/link"), os.Chmod(tree+"/sealed", 0o500), os.Chmod(outside, 0o500)))
	testuser.Check(t, durable.RemoveAll(tree))
	if _, err := os.Stat(tree); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("want the tree gone, got %v", err)
	}
	if mode := testuser.Must(os.Stat(outside)).Mode().Perm(); mode != 0o500 {
		t.Errorf("the folder behind the link has mode %o", mode)
	}
}
