//go:build linux

package main

import (
	"context"
	"crypto/sha512"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

// measureMemory prints the mirror-memory row. The small artifact shows what the size adds.
func measureMemory(ctx context.Context, dir string) error {
	s, err := newSite(dir)
	if err != nil {
		return err
	}
	defer s.registry.Close()
	defer os.RemoveAll(dir)
	if err := inTurn(s.provgate(ctx, "admin", "approve", "--yes")); err != nil {
		return err
	}
	for _, megabytes := range []int64{2, 2000} {
		took, peak, err := s.stream(ctx, megabytes*1e6)
		if err != nil {
			return err
		}
		fmt.Printf("| mirror-memory | provgate serve, %d MB artifact | %.2f s | | | %d MB |\n", megabytes, took.Seconds(), peak/1000)
	}
	return nil
}

// stream asks a new server for an artifact that is not in its store.
func (s *site) stream(ctx context.Context, size int64) (took time.Duration, peakKB int64, err error) {
	want, err := digestOf(func(w io.Writer) error { return writeNoise(w, size) })
	if err := errors.Join(err, s.repin(want)); err != nil {
		return 0, 0, err
	}
	s.registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path != tarballPath {
			return false
		}
		w.Header().Set("Content-Length", strconv.FormatInt(size, 10))
		_ = writeNoise(w, size) // the mirror reports a short one
		return true
	})
	mirror, err := s.startProvgate(ctx)
	if err != nil {
		return 0, 0, err
	}
	defer mirror.stop()
	started := time.Now()
	got, err := digestOf(func(w io.Writer) error { return fetch(ctx, http.DefaultClient, mirror.url, w) })
	took = time.Since(started)
	if err != nil {
		return 0, 0, err
	}
	if got != want {
		return 0, 0, errWrongBytes
	}
	peakKB, err = mirror.peakKB()
	return took, peakKB, err
}

// repin signs another digest for the sample. The approve command would unpack it, which the mirror never does.
func (s *site) repin(digest manifest.Digest) error {
	repo, err := trust.Open(s.path("admin/trust"))
	if err != nil {
		return err
	}
	m, err := onlyManifest(repo)
	if err != nil {
		return err
	}
	m.Packages[0].Digest = digest
	_, err = repo.Approve(m)
	return err
}

func writeNoise(w io.Writer, size int64) error {
	_, err := io.Copy(w, noise(size))
	return err
}

// digestOf uses SHA-512, as npm's lockfiles do.
func digestOf(write func(io.Writer) error) (manifest.Digest, error) {
	hash := sha512.New()
	err := write(hash)
	return manifest.Digest(fmt.Sprintf("sha512:%x", hash.Sum(nil))), err
}
