// Package filetree copies folders faithfully, and answers small questions about paths.
//
// [Copy] keeps modes, times and links, which the standard library's copy loses and package managers depend on. The
// package imports nothing else of provgate's, so any floor may use it.
package filetree

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"
)

// Copy fills the existing folder dst with the files, folders and links
// under src, keeping modes and times. Nobody else may write to dst meanwhile.
// skip, if not nil, leaves out paths, which it gets relative to src. It must leave out all that dst has, except folders.
//
// os.CopyFS would lose modes and times, and npm judges a tree by its times.
func Copy(dst, src string, skip func(path string, entry fs.DirEntry) bool) error {
	// A sandbox may be changing src meanwhile, so no link must lead out of it.
	source, err := os.OpenRoot(src)
	if err != nil {
		return err
	}
	defer source.Close()
	var files errgroup.Group
	files.SetLimit(runtime.NumCPU())
	folders := map[string]fs.FileInfo{}
	err = fs.WalkDir(source.FS(), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		to := filepath.Join(dst, path)
		switch {
		case path != "." && skip != nil && skip(path, fs.FileInfoToDirEntry(info)):
			if entry.IsDir() {
				return fs.SkipDir
			}
		case entry.IsDir():
			folders[to] = info
			if path != "." {
				err = makeOrReuse(to)
			}
		case entry.Type() == fs.ModeSymlink:
			var target string
			if target, err = source.Readlink(path); err == nil {
				err = os.Symlink(target, to)
			}
		case entry.Type().IsRegular():
			files.Go(func() error { return copyJudged(to, source, path, info) })
		}
		return err
	})
	if err := errors.Join(err, files.Wait()); err != nil {
		return err
	}
	for path, info := range folders {
		if err := errors.Join(os.Chmod(path, info.Mode().Perm()), os.Chtimes(path, info.ModTime(), info.ModTime())); err != nil {
			return err
		}
	}
	return nil
}

// makeOrReuse takes a folder that is there, and never a link to one.
func makeOrReuse(dir string) error {
	err := os.Mkdir(dir, 0o700)
	if !errors.Is(err, fs.ErrExist) {
		return err
	}
	if info, statErr := os.Lstat(dir); statErr != nil || !info.IsDir() {
		return err
	}
	return os.Chmod(dir, 0o700)
}

// copyJudged copies a file only if it is still the one that was judged.
func copyJudged(to string, source *os.Root, name string, judged fs.FileInfo) error {
	in, err := source.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // it may have become a pipe
	if err != nil {
		return err
	}
	defer in.Close()
	if info, err := in.Stat(); err != nil || !info.Mode().IsRegular() || !os.SameFile(info, judged) {
		return fmt.Errorf("%s was replaced while it was being copied", name)
	}
	return copyOpened(to, in)
}

// CopyFile writes a new file with the bytes, mode and time of another.
func CopyFile(to, from string) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	return copyOpened(to, in)
}

func copyOpened(to string, in *os.File) error {
	info, err := in.Stat()
	if err != nil {
		return err
	}
	out, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Chmod(info.Mode().Perm()), out.Close(), os.Chtimes(to, info.ModTime(), info.ModTime()))
}

// Exists reports whether anything lies at a path, be it a link to nothing.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// IsFolder reports whether a path leads to a folder.
func IsFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// Absolute returns a path as an absolute one, and a URL as it is.
func Absolute(location string) string {
	if !strings.Contains(location, "://") {
		location, _ = filepath.Abs(location) // opening it reports a failure
	}
	return location
}

// Climbs reports whether a path with slashes has ".." as one of its parts.
func Climbs(name string) bool { return slices.Contains(strings.Split(name, "/"), "..") }
