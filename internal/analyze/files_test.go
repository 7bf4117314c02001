//go:build linux

package analyze

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestAreaOpensOnlyItsOwnPlainFiles(t *testing.T) {
	a := &area{dir: t.TempDir()}
	outside := t.TempDir()
	if err := errors.Join(
		os.WriteFile(outside+"/file", []byte("outside"), 0o600), os.WriteFile(a.dir+"/large", make([]byte, 2*searchedInFile), 0o600),
		os.Symlink(outside, a.dir+"/folder"), os.Symlink(outside+"/file", a.dir+"/link"), syscall.Mkfifo(a.dir+"/pipe", 0o600),
	); err != nil {
		t.Fatal(err)
	}
	if changes := a.changes(); len(changes) != 4 || a.partial {
		t.Fatal(changes, a.partial)
	}
	for name, size := range map[string]int{"folder/file": 0, "link": 0, "pipe": 0, "large": searchedInFile} {
		if got := len(a.head(name, func(fs.FileInfo) bool { return false })); got != size {
			t.Errorf("%d bytes of %s", got, name)
		}
	}
}

func TestAreaSaysWhenItDidNotSeeEverything(t *testing.T) {
	a := &area{dir: t.TempDir()}
	if err := os.MkdirAll(filepath.Join(a.dir, strings.Repeat("folder/", longestPath/6)), 0o700); err != nil {
		t.Fatal(err)
	}
	a.changes()
	if !a.partial {
		t.Error("a folder that is too deep went unmentioned")
	}
	root, err := os.OpenRoot(a.dir)
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	a.partial = false
	a.left = 3
	a.scanFolder(root, "")
	if !a.partial || a.left < -1 {
		t.Errorf("with %d entries left, partial is %t", a.left, a.partial)
	}
}

func TestDecoysAreWatchedAgainAfterEachStepAndUnderAnyName(t *testing.T) {
	var d decoys
	home := t.TempDir()
	_, err := d.plant(home, t.TempDir())
	if err := errors.Join(err, os.Rename(home+"/.netrc", home+"/moved")); err != nil {
		t.Fatal(err)
	}
	defer d.close()
	for _, reads := range []int{0, 100, 0, 1} {
		for range reads {
			os.ReadFile(home + "/moved")
		}
		if names, err := d.reads.drain(); err != nil || strings.Join(names, " ") != strings.Repeat("~/.netrc", min(reads, 1)) {
			t.Fatalf("after %d reads: %q, %v", reads, names, err)
		}
	}
}
