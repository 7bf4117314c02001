package build

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/provgate/provgate/internal/archive"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/project"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

// earliest is the first time that a zip archive can hold. It stands in where there is no commit.
var earliest = time.Date(1980, 1, 1, 0, 0, 0, 0, time.UTC)

// A Source is what a build starts from.
type Source struct {
	Repository string          `json:"repository,omitzero"`
	Commit     string          `json:"commit,omitzero"`
	Tree       manifest.Digest `json:"tree"`
	// Directory is the recipe's, from the root.
	Directory string `json:"directory"`

	// root holds the clean copy. origin is the user's folder, which has the inputs that are not committed; a URL has none.
	root   string
	origin project.Project
	time   time.Time
}

// fetchSource makes a clean copy in root: of a folder's last commit, of a folder that is not in git, or of URL@COMMIT.
func fetchSource(ctx context.Context, s *session.Session, given, root string) (source *Source, err error) {
	source = &Source{root: root, time: earliest}
	if err := os.MkdirAll(root, 0o755); err != nil {
		return nil, err
	}
	_, notHere := os.Stat(s.Project.Locate(given))
	if at := strings.LastIndex(given, "@"); at > 0 && notHere != nil {
		address := strings.TrimPrefix(given[:at], "git+")
		revision, folder, _ := strings.Cut(given[at+1:], "#")
		if !strings.Contains(address, ":") {
			address = s.Project.Locate(address)
		} else {
			source.Repository = ecosystem.WithoutCredentials(address)
		}
		source.Directory = path.Clean("./" + folder)
		return source, source.checkOut(ctx, s, address, revision)
	}
	if source.origin, err = project.Find(s.Project.Locate(given)); err != nil {
		return nil, err
	}
	source.Directory = source.origin.Relative(source.origin.Dir)
	if source.origin.HoldsHome(source.origin.Root) {
		return nil, problem.Fail("%s is no project folder", source.origin.Root).Hint("change to a project's folder, or name one with -C")
	}
	remote, inGit, err := source.origin.Repository()
	if err != nil {
		return nil, err
	}
	if inGit {
		source.Repository = ecosystem.WithoutCredentials(remote)
		if err := source.checkOut(ctx, s, source.origin.Root, "HEAD"); err != nil {
			return nil, problem.Fail("%w", err).Hint("a build takes the last commit, so there must be one")
		}
		return source, source.noticeUncommitted(s.UI)
	}
	output := source.origin.Relative(source.origin.Dir, DefaultOutput)
	return source, copyFrom(s, root, source.origin.Root, output)
}

// copyFrom leaves out what tools have generated, and provgate's own folders and keys.
func copyFrom(s *session.Session, to, from, except string) error {
	secret := s.Secrets()
	return filetree.Copy(to, from, func(name string, entry fs.DirEntry) bool {
		info, err := entry.Info()
		return err != nil || secret(info) || name == except || entry.Name() == ".git" ||
			(entry.IsDir() && project.Generated(filepath.Join(from, name)))
	})
}

func (source *Source) checkOut(ctx context.Context, s *session.Session, repository, revision string) error {
	root, err := os.OpenRoot(source.root)
	if err != nil {
		return err
	}
	defer root.Close()
	limits := upstream.ArchiveLimits{Fetched: s.Policy.Limits.Unpacked, Entries: s.Policy.Limits.Entries, Unpacked: s.Policy.Limits.Unpacked}
	return s.Sources.Downloads().Client.Revision(ctx, repository, revision, limits, func(packed io.Reader) error {
		budget := archive.NewBudget(s.Policy.Limits, s.Policy.Limits.Unpacked)
		for files := tar.NewReader(packed); ; {
			header, err := files.Next()
			if errors.Is(err, io.EOF) {
				return nil
			}
			if err == nil {
				err = budget.Named(header.Name, header.Size)
			}
			if err == nil {
				err = source.extract(root, header, files)
			}
			if err != nil {
				return err
			}
		}
	})
}

// extract takes one entry of what git archive wrote, which has the commit in its first and that commit's time on the others.
func (source *Source) extract(root *os.Root, header *tar.Header, content io.Reader) error {
	_, name, _ := strings.Cut(header.Name, "/")
	switch name = path.Clean(name); header.Typeflag {
	case tar.TypeXGlobalHeader:
		source.Commit = header.PAXRecords["comment"]
		return nil
	case tar.TypeDir:
		source.time = header.ModTime
		return root.MkdirAll(name, 0o755)
	case tar.TypeSymlink:
		return root.Symlink(header.Linkname, name)
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fs.FileMode(header.Mode).Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

// noticeUncommitted compares for itself, because git status would run what the repository's configuration names.
func (source *Source) noticeUncommitted(ui session.UI) error {
	var edited []string
	err := eachFile(source.root, func(name string, committed file) {
		if now, _ := describe(filepath.Join(source.origin.Root, name)); now.sum != committed.sum {
			edited = append(edited, name)
		}
	})
	recipe := source.origin.Relative(source.origin.Dir, policy.RecipeFile)
	if filetree.Exists(filepath.Join(source.origin.Root, recipe)) && !filetree.Exists(filepath.Join(source.root, recipe)) {
		return problem.Fail("%s is not committed, and a build takes the last commit", recipe)
	}
	if len(edited) > 0 {
		ui.Notice("the build takes commit %.12s, without your changes to %s", source.Commit, text.Few(edited, 3))
	}
	if filetree.Exists(filepath.Join(source.root, ".gitmodules")) {
		ui.Notice("submodules are no part of the commit; declare those that the build needs as inputs")
	}
	return err
}
