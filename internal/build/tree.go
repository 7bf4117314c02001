package build

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/provgate/provgate/manifest"
)

// A file is what git would record of one: whether it is a link or executable, and the SHA-256 of its target or bytes.
type file struct{ mode, sum string }

func describe(name string) (file, error) {
	info, err := os.Lstat(name)
	if err != nil {
		return file{}, err
	}
	if !info.Mode().IsRegular() {
		target, err := os.Readlink(name)
		return file{"120000", manifest.Sum([]byte(target)).Hex()}, err
	}
	content, err := os.Open(name)
	if err != nil {
		return file{}, err
	}
	defer content.Close()
	h := sha256.New()
	_, err = io.Copy(h, content)
	return file{fmt.Sprintf("100%o", plainMode(info)), fmt.Sprintf("%x", h.Sum(nil))}, err
}

func plainMode(info fs.FileInfo) fs.FileMode {
	if info.IsDir() || info.Mode()&0o100 != 0 {
		return 0o755
	}
	return 0o644
}

// eachFile visits the files and links under root, which may itself be a file, in the order of their names. It skips git's own folder.
func eachFile(root string, visit func(name string, f file)) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if path == root+"/.git" && entry.IsDir() {
			return fs.SkipDir
		}
		if err != nil || (!entry.Type().IsRegular() && entry.Type() != fs.ModeSymlink) {
			return err
		}
		described, err := describe(path)
		name, _ := filepath.Rel(root, path) // it lies there
		visit(name, described)
		return err
	})
}

// treeDigest is the SHA-256 of "MODE SUM PATH" and a NUL for each file, so a commit and a folder with its files have the same one.
func treeDigest(root string) (manifest.Digest, error) {
	h := sha256.New()
	err := eachFile(root, func(name string, f file) { _, _ = fmt.Fprintf(h, "%s %s %s\x00", f.mode, f.sum, name) })
	return manifest.Digest(fmt.Sprintf("sha256:%x", h.Sum(nil))), err
}

// level takes away what tells two copies apart: their times, and the modes that a umask has left.
func level(root string, to time.Time) error {
	when := unix.NsecToTimespec(to.UnixNano())
	return filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().Type() != fs.ModeSymlink {
			err = os.Chmod(path, plainMode(info))
		}
		if err != nil {
			return err
		}
		return unix.UtimesNanoAt(unix.AT_FDCWD, path, []unix.Timespec{when, when}, unix.AT_SYMLINK_NOFOLLOW)
	})
}
