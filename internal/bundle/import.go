package bundle

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/oci"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

const (
	// maxTrust bounds what is unpacked before any of it is verified.
	maxTrust = 4 << 30
	// maxTrustFolders is far more than a trust repository has.
	maxTrustFolders = 1000
	again           = "your approvals are as they were; copy the bundle again, or export a new one"
)

func cutShort(cause error) error {
	return problem.Fail("the bundle is cut short or damaged: %w", cause).Hint(again)
}

// Import verifies the trust files as a refresh does, and takes the artifacts that their manifests pin, and no others.
// The trust files count only once all of the bundle has passed.
func Import(s *session.Session, r io.Reader, root manifest.Digest) (report Report, err error) {
	archive := tar.NewReader(r)
	var h head
	if first, err := archive.Next(); err != nil || first.Name != headFile ||
		json.NewDecoder(io.LimitReader(archive, 64<<20)).Decode(&h) != nil {
		return report, problem.Fail("the file is no bundle").Hint("make one with: provgate store export FILE")
	}
	if h.Version != formatVersion {
		return report, problem.Fail("the bundle has format %d, which this provgate does not know", h.Version).Hint("upgrade provgate")
	}
	work, err := os.MkdirTemp("", "provgate-bundle-")
	if err != nil {
		return report, err
	}
	defer os.RemoveAll(work)
	unpacked := filepath.Join(work, "bundle")
	entry, err := unpackTrust(archive, unpacked)
	if err != nil {
		return report, err
	}
	if entry == nil && h.Artifacts > 0 {
		return report, cutShort(io.ErrUnexpectedEOF)
	}
	repo, err := rehearse(s.Dirs.Team(), filepath.Join(work, "trust"), unpacked, root, h.Manifests)
	if err != nil {
		return report, err
	}
	if report, err = takeArtifacts(s, repo, h, archive, entry); err != nil {
		return report, err
	}
	return report, s.Adopt(trust.Import(s.Dirs.Team(), unpacked, root, h.Manifests, s.Trust))
}

// next returns nil at the end.
func next(archive *tar.Reader) (*tar.Header, error) {
	entry, err := archive.Next()
	if err == io.EOF {
		return nil, nil
	}
	if err != nil {
		return nil, cutShort(err)
	}
	return entry, nil
}

// unpackTrust returns the first entry that is no trust file.
func unpackTrust(archive *tar.Reader, dir string) (*tar.Header, error) {
	folders := filetree.Folders{}
	for left := int64(maxTrust); ; {
		entry, err := next(archive)
		if entry == nil || strings.HasPrefix(entry.Name, "blobs/") {
			return entry, err
		}
		if left -= entry.Size + 4096; left < 0 || entry.Size > policy.DefaultLimits.Document || !fs.ValidPath(entry.Name) {
			return nil, problem.Refuse("the bundle's file %.80q: it is too large, or leaves the bundle", entry.Name)
		}
		if err := filetree.CheckPath(entry.Name); err != nil {
			return nil, problem.Refuse("the bundle: %w", err)
		}
		folders.Add(entry.Name)
		if len(folders) > maxTrustFolders {
			return nil, problem.Refuse("the bundle: its files lie in more than %d folders, which is the limit", maxTrustFolders)
		}
		content, err := io.ReadAll(archive)
		if err != nil {
			return nil, cutShort(err)
		}
		file := filepath.Join(dir, entry.Name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, content, 0o600)); err != nil {
			return nil, err
		}
	}
}

// rehearse imports into a copy of the followed repository, which knows the root and what would be a rollback.
func rehearse(followed, trial, unpacked string, root manifest.Digest, keys []string) (*trust.Repository, error) {
	if _, err := os.Lstat(followed); !errors.Is(err, fs.ErrNotExist) {
		lock, err := durable.Lock(followed, durable.Exclusive)
		if err != nil {
			return nil, err
		}
		if err := errors.Join(os.Mkdir(trial, 0o700), filetree.Copy(trial, followed, nil), lock.Close()); err != nil {
			return nil, err
		}
		if err := sameRoot(trial, unpacked); err != nil {
			return nil, err
		}
	}
	repo, err := trust.Import(trial, unpacked, root, keys, trust.Options{})
	// Such a hint would send the user to look at the copy.
	if problem.Refused(err) &&
		slices.ContainsFunc(problem.Hints(err), func(hint string) bool { return strings.Contains(hint, filepath.Dir(trial)) }) {
		return nil, problem.Refuse("the bundle: %s", strings.TrimPrefix(err.Error(), "refused ")).Hint(again)
	}
	return repo, err
}

// sameRoot names a foreign bundle as such. Its signatures would fail in any case.
func sameRoot(followed, unpacked string) error {
	const first = "metadata/1.root.json"
	ours, _ := os.ReadFile(filepath.Join(followed, "repository", first))
	theirs, _ := os.ReadFile(filepath.Join(unpacked, first))
	if ours == nil || theirs == nil || slices.Equal(ours, theirs) {
		return nil
	}
	return problem.Refuse("the bundle: its first root is %s, and the repository followed here has %s", manifest.Sum(theirs),
		manifest.Sum(ours)).
		Hint("to leave that one: provgate trust follow --stop")
}

// pins maps the artifacts' names to their packages. Those that are refused map to nil.
func pins(s *session.Session, repo *trust.Repository, keys []string, report *Report) (map[string]*manifest.Package, error) {
	pinned := map[string]*manifest.Package{}
	for _, key := range keys {
		if was, err := repo.Approved(key); err == nil {
			for _, p := range was.Packages {
				if name := oci.BlobPath(p.Digest); pinned[name] == nil {
					pinned[name] = nil
				}
			}
		}
		_, packages, err := trust.Usable(repo, key)
		if problem.Refused(err) {
			s.UI.Notice("left out the artifacts of one manifest: %v", err)
			continue
		} else if err != nil {
			return nil, err
		}
		for _, p := range packages {
			pinned[oci.BlobPath(p.Digest)] = &p
		}
		report.Manifests++
	}
	return pinned, nil
}

func takeArtifacts(s *session.Session, repo *trust.Repository, h head, archive *tar.Reader, entry *tar.Header) (report Report, err error) {
	signed, err := policy.Parse("sandbox.hcl", repo.Policy())
	if err != nil {
		return report, err
	}
	pinned, err := pins(s, repo, h.Manifests, &report)
	met := map[string]bool{}
	for ; entry != nil && err == nil; entry, err = next(archive) {
		p, known := pinned[entry.Name]
		if !known {
			return report, problem.Refuse("the bundle's file %.80q: no manifest in it pins that", entry.Name).Hint(again)
		}
		if p != nil && !met[entry.Name] {
			if err := take(s.Store, archive, entry.Size, signed.Limits.Artifact, p); err != nil {
				return report, err
			}
			report.Artifacts++
		}
		met[entry.Name] = true
	}
	if err == nil && len(met) < h.Artifacts {
		err = cutShort(problem.Fail("it has %d of its %d artifacts", len(met), h.Artifacts))
	}
	return report, err
}

func take(store *treestore.Store, content io.Reader, size, limit int64, p *manifest.Package) error {
	if size > limit {
		return problem.Refuse("the bundle's copy of %s: it is over the limit of %d bytes", p, limit)
	}
	_, err := store.Put(content, p.Digest)
	switch {
	case errors.As(err, new(*treestore.MismatchError)):
		return problem.Refuse("the bundle's copy of %s: %v", p, err).Hint(again)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return cutShort(err)
	}
	return err
}
