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
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/fetch"
	"github.com/provgate/provgate/internal/oci"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

const (
	formatVersion = 1
	headFile      = "bundle.json"
)

type head struct {
	Version   int      `json:"version"`
	Manifests []string `json:"manifests"`
	// Artifacts is their number. A tar archive that stops between two files looks whole.
	Artifacts int `json:"artifacts"`
}

// A Report counts what a bundle holds.
type Report struct {
	Root manifest.Digest `json:"root,omitzero"`
	// Expires is when the first of its trust files does.
	Expires   time.Time `json:"expires,omitzero"`
	Manifests int       `json:"manifests"`
	Artifacts int       `json:"artifacts"`
}

func add(archive *tar.Writer, name string, size int64, content io.Reader) error {
	if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: size}); err != nil {
		return err
	}
	_, err := io.Copy(archive, content)
	return err
}

type artifact struct {
	manifest.Package
	manifest *manifest.Verified
	fetcher  *fetch.Fetcher
}

// Export writes the manifests with all that they pin, for every platform. What the store lacks is fetched.
func Export(ctx context.Context, s *session.Session, w io.Writer, keys []string) (report Report, err error) {
	artifacts, err := gather(s, keys, &report)
	if err != nil {
		return report, err
	}
	keys = trust.SignedKeys(s.Repo, keys...) // the other side covers its lockfiles by itself
	archive := tar.NewWriter(w)
	addBytes := func(name string, content []byte) error {
		return add(archive, name, int64(len(content)), bytes.NewReader(content))
	}
	encoded, _ := json.Marshal(head{formatVersion, keys, len(artifacts)}) // plain values
	if err := addBytes(headFile, encoded); err != nil {
		return report, err
	}
	if report.Root, err = s.Repo.Bundle(keys, addBytes); err != nil {
		return report, err
	}
	status, err := s.Repo.Status()
	if err != nil {
		return report, err
	}
	report.Expires = slices.MinFunc(slices.Collect(maps.Values(status.Expires)), time.Time.Compare)
	progress, finish := s.UI.Progress("exporting")
	defer finish()
	for _, a := range artifacts {
		progress(report.Artifacts, len(artifacts))
		if err := a.addTo(ctx, archive); err != nil {
			return report, err
		}
		report.Artifacts++
	}
	return report, archive.Close()
}

// gather lists each artifact once. A refused manifest travels without any, so that the other side can say why.
func gather(s *session.Session, keys []string, report *Report) (artifacts []artifact, err error) {
	listed := map[manifest.Digest]bool{}
	for _, key := range keys {
		verified, packages, err := trust.Usable(s.Repo, key)
		if problem.Refused(err) {
			s.UI.Notice("left out the artifacts of one manifest: %v", err)
			continue
		} else if err != nil {
			return nil, err
		}
		if _, refusal := s.Repo.Manifest(key); refusal != nil {
			s.UI.Notice("left out some artifacts of %s: %v", verified.Summary().Name, refusal)
		}
		fetcher := s.Sources.Downloads()
		if eco, unknown := all.Named(verified.Summary().Ecosystem); unknown == nil {
			fetcher, err = s.Sources.Packages(eco, s.Project.Dir)
		} else if oci.IsKey(key) {
			fetcher = s.Sources.Images()
		}
		if err != nil {
			return nil, err
		}
		for _, p := range packages {
			// A project's own archives travel with it.
			if !listed[p.Digest] && !strings.HasPrefix(p.URL, "file:") {
				listed[p.Digest] = true
				artifacts = append(artifacts, artifact{p, verified, fetcher})
			}
		}
		report.Manifests++
	}
	return artifacts, nil
}

func (a artifact) addTo(ctx context.Context, archive *tar.Writer) error {
	blob, err := a.fetcher.Open(ctx, a.manifest, a.Package)
	if err != nil {
		return err
	}
	defer blob.Close()
	info, err := blob.Stat()
	if err != nil {
		return err
	}
	return add(archive, oci.BlobPath(a.Digest), info.Size(), blob)
}
