//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/provgate/provgate/internal/testregistry"
)

const (
	usualCount = 700
	// With package.json and index.js, 7,000 packages have 161,000 files.
	extraFiles = 21
	fileSize   = 4000
)

// serveScale writes a project of the usual size and a large one, each with a team that has yet to approve it.
func serveScale(ctx context.Context, dir string) error {
	registry := testregistry.New()
	defer registry.Close()
	packages := generate(registry, 10*usualCount)
	return serve(
		writeWithTeam(ctx, &site{dir: filepath.Join(dir, "usual"), registry: registry}, packages[:usualCount], 1, 0),
		writeWithTeam(ctx, &site{dir: filepath.Join(dir, "large"), registry: registry}, packages, 10_000, 250_000),
	)
}

// writeWithTeam leaves a copy of the team's repository and of its admin's state in before/.
func writeWithTeam(ctx context.Context, s *site, packages []*testregistry.Package, manifests, revocations int) error {
	if err := s.writeProject(testregistry.Project(packages[:1], nil)); err != nil {
		return err
	}
	if _, err := s.foundTeam(ctx, manifests); err != nil {
		return err
	}
	if err := s.publishRevocations(revocations); err != nil {
		return err
	}
	// One more approval, so that the admin has seen all the others, as in a team that has grown day by day.
	if err := s.writeProject(testregistry.Project(packages[:2], nil)); err != nil {
		return err
	}
	keep := exec.CommandContext(ctx, "sh", "-ec", "mkdir before; cp -a admin published before")
	keep.Dir = s.dir
	if err := inTurn(s.provgate(ctx, "admin", "approve", "--yes"), keep); err != nil {
		return err
	}
	return s.writeProject(testregistry.Project(packages, nil))
}

// serveWorkspaces writes projects of the usual size for npm and pnpm, with no workspace and with 300. pnpm's lack their lockfiles.
func serveWorkspaces(dir string) error {
	registry := testregistry.New()
	defer registry.Close()
	packages := generate(registry, usualCount)
	write := func(tool string, count int) error {
		return writeWorkspaces(&site{dir: filepath.Join(dir, fmt.Sprint(tool, "-", count)), registry: registry}, tool, packages, count)
	}
	return serve(write("npm", 0), write("npm", 300), write("pnpm", 0), write("pnpm", 300))
}

// writeWorkspaces has each workspace use one of the project's packages.
func writeWorkspaces(s *site, tool string, packages []*testregistry.Package, count int) error {
	entries := testregistry.JSON{}
	for i, p := range packages[:count] {
		name := fmt.Sprint("workspace-", i)
		described := testregistry.JSON{"name": name, "version": "1.0.0", "dependencies": testregistry.JSON{p.Name: p.Version}}
		entries["packages/"+name] = described
		entries["node_modules/"+name] = testregistry.JSON{"resolved": "packages/" + name, "link": true}
		if err := s.write("project/packages/"+name+"/package.json", testregistry.Encode(described)); err != nil {
			return err
		}
	}
	packageJSON, lockfile := testregistry.Project(packages, entries)
	if count > 0 && tool == "npm" {
		packageJSON["workspaces"] = []string{"packages/*"}
	}
	if err := s.writeProject(packageJSON, lockfile); err != nil || tool == "npm" {
		return err
	}
	return errors.Join(os.Remove(s.path("project/package-lock.json")), s.write("project/pnpm-workspace.yaml", "packages: [packages/*]\n"))
}

func (s *site) writeProject(packageJSON, lockfile testregistry.JSON) error {
	return errors.Join(
		s.write("project/package.json", testregistry.Encode(packageJSON)),
		s.write("project/package-lock.json", testregistry.Encode(lockfile)),
		s.write("project/.npmrc", "registry="+s.registry.URL+"\n"),
	)
}

// serve prints a line if the set-up had no error, and then waits until standard input ends.
func serve(setUp ...error) error {
	if err := errors.Join(setUp...); err != nil {
		return err
	}
	fmt.Println("ready")
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
}

// generate publishes the same packages each time.
func generate(registry *testregistry.Registry, count int) (packages []*testregistry.Package) {
	random := rand.New(rand.NewPCG(1, 1))
	for range count {
		files := map[string]string{}
		for i := range extraFiles {
			files[fmt.Sprintf("lib/%d/%d.js", i%3, i)] = source(random)
		}
		packages = append(packages, registry.Publish(testregistry.Package{Name: fmt.Sprintf("generated-%08x", random.Uint32()), Files: files}))
	}
	return packages
}

// source compresses about as well as code does.
func source(random *rand.Rand) string {
	var text strings.Builder
	for text.Len() < fileSize {
		fmt.Fprintf(&text, "exports.f%x = (value) => value + %d;\n", random.Uint32(), random.IntN(1000))
	}
	return text.String()
}
