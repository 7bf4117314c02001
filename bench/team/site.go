//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/provgate/provgate/internal/testregistry"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

const (
	packageName = "sample"
	tarballPath = "/sample/-/sample-1.0.0.tgz"
	tarballSize = 58_000
)

// A site is a folder with a project, whose one package comes from a registry on loopback.
type site struct {
	dir      string
	registry *testregistry.Registry
	sample   *testregistry.Package
}

// noise does not compress, and is the same each time.
func noise(size int64) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), size) }

func newSite(dir string) (*site, error) {
	const packaging = 500 // about what the headers and the other files add
	content, err := io.ReadAll(noise(tarballSize - packaging))
	s := &site{dir: dir, registry: testregistry.New()}
	s.sample = s.registry.Publish(testregistry.Package{Name: packageName, Files: map[string]string{"noise": string(content)}})
	packageJSON, lockfile := testregistry.Project([]*testregistry.Package{s.sample}, nil)
	return s, errors.Join(err, s.write("project/package.json", testregistry.Encode(packageJSON)),
		s.write("project/package-lock.json", testregistry.Encode(lockfile)))
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

func (s *site) write(name, content string) error {
	if err := os.MkdirAll(filepath.Dir(s.path(name)), 0o755); err != nil {
		return err
	}
	return os.WriteFile(s.path(name), []byte(content), 0o644)
}

// provgate returns a command in the project. Each user has a state folder of that name.
func (s *site) provgate(ctx context.Context, user string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "provgate", args...)
	cmd.Dir = s.path("project")
	cmd.Env = append(os.Environ(), "PROVGATE_HOME="+s.path(user), "npm_config_registry="+s.registry.URL)
	return cmd
}

// inTurn stops at the first command that fails.
func inTurn(commands ...*exec.Cmd) error {
	for _, cmd := range commands {
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%.100s: %w\n%s", cmd, err, output)
		}
	}
	return nil
}

// onlyManifest returns the project's.
func onlyManifest(repo *trust.Repository) (*manifest.Manifest, error) {
	keys, err := repo.Keys()
	if err != nil {
		return nil, err
	}
	if len(keys) != 1 {
		return nil, fmt.Errorf("%d manifests are published, not one", len(keys))
	}
	return repo.Approved(slices.Collect(maps.Keys(keys))[0])
}
