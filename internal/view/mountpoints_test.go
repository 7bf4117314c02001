package view

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestMountPointThatWasSwappedIsNotLocked(t *testing.T) {
	dir := t.TempDir()
	root, err := os.OpenRoot(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	if err := errors.Join(root.Mkdir("folder", 0o755), root.Symlink("folder", "inward"), root.Symlink(t.TempDir(), "outward"),
		syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600)); err != nil {
		t.Fatal(err)
	}
	writer, err := root.OpenFile("pipe", os.O_RDWR, 0) // without one, a failure would be a wait
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	for name, wanted := range map[string]bool{"folder": true, "inward": false, "outward": false, "outward/.": false, "pipe": false} {
		lock, err := lockFolder(root, name)
		if (err == nil) != wanted {
			t.Errorf("%s: the error is %v", name, err)
		}
		if err == nil {
			_ = lock.Close()
		}
	}
}
