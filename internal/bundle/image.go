package bundle

import (
	"archive/tar"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/provgate/provgate/internal/compose"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/oci"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/trust"
)

// A Folder is one of a snapshot's, with its path in an image.
type Folder struct{ Source, Name string }

// Folders puts each mounted folder at its path in the project, and a joined tree below the name of its ecosystem.
func Folders(s *session.Session, trees compose.Trees) (folders []Folder, err error) {
	for _, tree := range trees {
		for _, mount := range tree.Mounts() {
			name := s.Project.Relative(tree.Place(), mount)
			if tree.Joined() {
				name = filepath.Join(tree.Lock.Ecosystem.Name(), mount)
			}
			if !filepath.IsLocal(name) {
				return nil, problem.Fail("%s lies outside the project, so it has no place in an image", name)
			}
			folders = append(folders, Folder{Source: filepath.Join(tree.Dir(), mount), Name: name})
		}
	}
	slices.SortFunc(folders, func(a, b Folder) int { return strings.Compare(a.Name, b.Name) }) // whatever the current folder is
	return folders, nil
}

// Push sends the trees to a registry as a signed image with their manifests, and returns its pinned reference.
func Push(ctx context.Context, s *session.Session, reference string, trees compose.Trees) (string, error) {
	to, referenceErr := oci.ParseReference(reference)
	if referenceErr == nil && to.Digest != "" {
		referenceErr = problem.Fail("an image is pushed to a tag, not to a digest")
	}
	folders, foldersErr := Folders(s, trees)
	key, keyErr := s.Repo.ArtifactSigner()
	if err := cmp.Or(referenceErr, foldersErr, keyErr); err != nil {
		return "", err
	}
	var keys []string
	for _, tree := range trees {
		for _, m := range tree.Manifests {
			keys = append(keys, m.Summary().Key)
		}
	}
	var attestations []oci.Attestation
	for _, key := range trust.SignedKeys(s.Repo, keys...) {
		var statement oci.Attestation
		files, err := trust.Export(s.Repo, key)
		if err := cmp.Or(err, json.Unmarshal(files["manifest.json"], &statement)); err != nil {
			return "", err
		}
		attestations = append(attestations, statement)
	}
	pinned, err := oci.Push(ctx, s.Sources.Images().Client, to, func(w io.Writer) error { return Tar(w, folders) }, key, attestations)
	return pinned.String(), err
}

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
	header := &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), ModTime: time.Unix(0, 0)}
	switch {
	case entry.IsDir():
		header.Typeflag = tar.TypeDir
		header.Name = name + "/"
	case entry.Type() == fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		header.Linkname, err = os.Readlink(file)
	default:
		header.Typeflag = tar.TypeReg
		header.Size = info.Size()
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
	if output, err := exec.CommandContext(ctx, program, "--quiet", "-T0", "-U", fixedUUID, "-x-1", "--all-root", file,
		work).CombinedOutput(); err != nil {
		return problem.Fail("mkfs.erofs failed (%w): %s", err, output)
	}
	return nil
}
