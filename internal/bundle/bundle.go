// Package bundle carries approvals and their artifacts to a machine without a
// network, and snapshots to one that provgate does not run on.
//
// A bundle is a tar archive: bundle.json, then the trust repository's files, then blobs/ALGORITHM/HEX.
package bundle

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/manifest"
)

const (
	formatVersion = 1
	headFile      = "bundle.json"
	// maxTrust bounds what is unpacked before any of it is verified.
	maxTrust = 4 << 30
)

type head struct {
	Version   int      `json:"version"`
	Manifests []string `json:"manifests"`
}

// A Report counts what a bundle holds.
type Report struct {
	Root      manifest.Digest `json:"root,omitzero"`
	Manifests int             `json:"manifests"`
	Artifacts int             `json:"artifacts"`
}

func add(archive *tar.Writer, name string, size int64, content io.Reader) error {
	if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: size}); err != nil {
		return err
	}
	_, err := io.Copy(archive, content)
	return err
}

// Export writes the manifests with all that they pin, for every platform. What the store lacks is fetched.
func Export(ctx context.Context, s *session.Session, w io.Writer, keys []string) (report Report, err error) {
	archive := tar.NewWriter(w)
	addBytes := func(name string, content []byte) error {
		return add(archive, name, int64(len(content)), bytes.NewReader(content))
	}
	encoded, _ := json.Marshal(head{formatVersion, keys}) // plain values
	if err := addBytes(headFile, encoded); err != nil {
		return report, err
	}
	if report.Root, err = s.Repo.Bundle(keys, addBytes); err != nil {
		return report, err
	}
	written := map[manifest.Digest]bool{}
	for _, key := range keys {
		verified, err := s.Repo.Manifest(key)
		if problem.Refused(err) && len(keys) > 1 {
			s.UI.Notice("left out the artifacts of one manifest: %v", err)
			continue
		}
		if err == nil {
			err = addArtifacts(ctx, s, archive, verified, written)
		}
		if report.Manifests++; err != nil {
			return report, err
		}
	}
	report.Artifacts = len(written)
	return report, archive.Close()
}

func addArtifacts(ctx context.Context, s *session.Session, archive *tar.Writer, verified *manifest.Verified, written map[manifest.Digest]bool) error {
	packages, err := verified.Packages()
	fetcher := s.Downloader()
	if eco, unknown := all.Named(verified.Summary().Ecosystem); unknown == nil && err == nil {
		fetcher, err = s.Fetcher(eco, s.Project.Dir)
	}
	if err != nil {
		return err
	}
	progress, finish := s.UI.Progress("exporting")
	defer finish()
	for i, p := range packages {
		// A project's own archives travel with it.
		if progress(i, len(packages)); written[p.Digest] || strings.HasPrefix(p.URL, "file:") {
			continue
		}
		blob, err := fetcher.Open(ctx, verified, p)
		if err != nil {
			return err
		}
		info, err := blob.Stat()
		if err == nil {
			err = add(archive, path.Join("blobs", p.Digest.Algorithm(), p.Digest.Hex()), info.Size(), blob)
		}
		if written[p.Digest] = true; errors.Join(err, blob.Close()) != nil {
			return err
		}
	}
	return nil
}

// Import verifies the trust files as a refresh does, and then takes the artifacts that their manifests pin, and no others.
func Import(s *session.Session, r io.Reader, root manifest.Digest) (report Report, err error) {
	archive := tar.NewReader(r)
	var h head
	if first, err := archive.Next(); err != nil || first.Name != headFile || json.NewDecoder(io.LimitReader(archive, 64<<20)).Decode(&h) != nil {
		return report, problem.Fail("the file is no bundle").Hint("make one with: provgate store export FILE")
	}
	if h.Version != formatVersion {
		return report, fmt.Errorf("the bundle has format %d, which this provgate does not know: upgrade it", h.Version)
	}
	entry, err := importTrust(s, archive, root, h.Manifests)
	if err != nil {
		return report, err
	}
	pinned := map[string]manifest.Digest{}
	for _, key := range h.Manifests {
		// One that is refused today has no artifacts here.
		if verified, err := s.Repo.Manifest(key); err == nil {
			packages, _ := verified.Packages() // they have just been judged
			for _, p := range packages {
				pinned[path.Join("blobs", p.Digest.Algorithm(), p.Digest.Hex())] = p.Digest
			}
			report.Manifests++
		}
	}
	for ; entry != nil && err == nil; entry, err = next(archive) {
		if pinned[entry.Name] == "" || entry.Size > s.Policy.Limits.Artifact {
			return report, problem.Refuse("the bundle's file %.80q: no manifest in it pins that", entry.Name)
		}
		if _, err := s.Store.Put(archive, pinned[entry.Name]); err != nil {
			return report, fmt.Errorf("the bundle's file %.30s: %w", entry.Name, err)
		}
		report.Artifacts++
	}
	return report, err
}

// next returns nil at the end.
func next(archive *tar.Reader) (*tar.Header, error) {
	entry, err := archive.Next()
	if err == io.EOF {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("the bundle is cut short or damaged: %w", err)
	}
	return entry, nil
}

// importTrust returns the first entry that is no trust file.
func importTrust(s *session.Session, archive *tar.Reader, root manifest.Digest, keys []string) (entry *tar.Header, err error) {
	dir, err := os.MkdirTemp("", "provgate-bundle-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	for left := int64(maxTrust); ; {
		if entry, err = next(archive); err != nil {
			return nil, err
		}
		if entry == nil || strings.HasPrefix(entry.Name, "blobs/") {
			return entry, s.Import(dir, root, keys)
		}
		if left -= entry.Size + 4096; left < 0 || entry.Size > policy.DefaultLimits.Document || !fs.ValidPath(entry.Name) {
			return nil, problem.Refuse("the bundle's file %.80q: it is too large, or leaves the bundle", entry.Name)
		}
		content, err := io.ReadAll(archive)
		if err == nil {
			err = errors.Join(os.MkdirAll(path.Dir(dir+"/"+entry.Name), 0o700), os.WriteFile(dir+"/"+entry.Name, content, 0o600))
		}
		if err != nil {
			return nil, fmt.Errorf("the bundle is cut short or damaged: %w", err)
		}
	}
}
