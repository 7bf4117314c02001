package bundle

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"time"

	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/problem"
)

// A Folder is one of a snapshot's, with its path in an image.
type Folder struct{ Source, Name string }

// Tar writes the folders with no times and no owners, so that one snapshot always gives the same bytes.
func Tar(w io.Writer, folders []Folder) error {
	archive := tar.NewWriter(w)
	for _, folder := range folders {
		err := fs.WalkDir(os.DirFS(folder.Source), ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			return addEntry(archive, filepath.Join(folder.Source, name), path.Join(folder.Name, name), entry)
		})
		if err != nil {
			return err
		}
	}
	return archive.Close()
}

func addEntry(archive *tar.Writer, file, name string, entry fs.DirEntry) error {
	info, err := entry.Info()
	if err != nil {
		return err
	}
	header := &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), ModTime: time.Unix(0, 0), Typeflag: tar.TypeReg, Size: info.Size()}
	switch {
	case entry.IsDir():
		header.Typeflag, header.Name, header.Size = tar.TypeDir, name+"/", 0
	case entry.Type() == fs.ModeSymlink:
		header.Typeflag, header.Size = tar.TypeSymlink, 0
		header.Linkname, err = os.Readlink(file)
	}
	if err = errors.Join(err, archive.WriteHeader(header)); err != nil || header.Size == 0 {
		return err
	}
	content, err := os.Open(file)
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.Copy(archive, content)
	return err
}

// EROFS has mkfs.erofs write the folders as a read-only file system. They are gathered in work, a clean path.
func EROFS(ctx context.Context, file, work string, folders []Folder) error {
	program, err := exec.LookPath("mkfs.erofs")
	if err != nil {
		return problem.Fail("mkfs.erofs is not on PATH").Hint("install erofs-utils")
	}
	for _, folder := range folders {
		target := filepath.Join(work, folder.Name)
		if err := errors.Join(os.MkdirAll(target, 0o755), filetree.Copy(target, folder.Source, nil)); err != nil {
			return err
		}
		// The umask must not decide who can read the image.
		for dir := target; len(dir) > len(work); {
			dir = filepath.Dir(dir)
			if err := os.Chmod(dir, 0o755); err != nil {
				return err
			}
		}
	}
	const fixedUUID = "70726f76-6761-4465-8000-000000000001"
	if output, err := exec.CommandContext(ctx, program, "--quiet", "-T0", "-U", fixedUUID, "-x-1", "--all-root", file, work).CombinedOutput(); err != nil {
		return problem.Fail("mkfs.erofs failed (%w): %s", err, output)
	}
	return nil
}
