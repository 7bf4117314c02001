// Package materialize takes a project to the snapshots of its approved packages.
//
// [Lockfiles] gives each lockfile's key, package tufrepo its verified manifest, and [Snapshot] the tree. Mount the
// folders that the snapshot lists, read-only, or write them into the project with [Copy]. The folder
// examples/materialize of provgate's repository is a whole program that does so.
//
// Each artifact that this platform installs is fetched from the address that
// was approved, hashed as it arrives, and unpacked only once it matches its pin.
// Credentials and proxies come from the user's own tool configuration.
//
// An archive is refused if an entry's path has "..", if it calls itself by
// another name or version, or if it passes a limit. By default those are 8 GiB
// as fetched, and 16 GiB, 1,000,000 entries or (past 64 MiB) 500 times its size
// when unpacked. No code of any package runs. For a Python project, the Pythons
// on PATH are started to learn their versions, so keep the project's own folders off it.
package materialize

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/provgate/provgate/internal/compose"
	"github.com/provgate/provgate/internal/fetch"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/manifest"
	"github.com/provgate/provgate/snapshots"
)

// Options are the circumstances of a materialization. The zero value works.
type Options struct {
	// Dir is the lockfile's folder, where artifacts pinned as files lie.
	Dir string
	// Policy is the signed policy, whose limits then replace the default ones.
	Policy []byte
	// Offline forbids all connections.
	Offline bool
	// Rehash checks an existing snapshot, and rebuilds it if it is damaged.
	Rehash bool
}

// ErrNeedsSandbox matches the error for a tree that a tool must finish, and that provgate has not made yet.
var ErrNeedsSandbox = errors.New("only a sandbox can install its packages")

// Snapshot returns the tree of a manifest for this platform, composing it if the store lacks it. No install script has run in it.
//
// A yarn lockfile, some of pnpm and bun, and Python's source distributions are installed by a tool in a sandbox.
// Snapshot starts none. It returns the tree that provgate has made for the lockfile in Options.Dir, as
// provgate store path does, or else an error that matches [ErrNeedsSandbox].
func Snapshot(ctx context.Context, store *snapshots.Store, m *manifest.Verified, o Options) (*snapshots.Snapshot, error) {
	signed, err := policy.Parse("the policy", o.Policy)
	if err != nil {
		return nil, err
	}
	sources := &fetch.Sources{Store: (*treestore.Store)(store), Policy: signed, Offline: o.Offline}
	composer := compose.Composer{Sources: sources, Rehash: o.Rehash}
	composed, err := composer.Snapshot(ctx, m, o.Dir)
	if err != nil {
		return nil, err
	}
	needsBuild, err := compose.NeedsBuild(m, o.Dir)
	if err == nil && !needsBuild {
		return lend(composed)
	}
	defer composed.Close()
	if err != nil {
		return nil, err
	}
	built, err := findBuilt(ctx, composer, m, o.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w; run provgate store path in its folder first", m.Summary().Name, ErrNeedsSandbox)
	}
	if err != nil {
		return nil, err
	}
	return lend(built)
}

// lend keeps a tree until it is collected, since the caller may leave it mounted.
func lend(tree *treestore.Snapshot) (*snapshots.Snapshot, error) {
	if err := tree.Lend(); err != nil {
		return nil, errors.Join(err, tree.Close())
	}
	return (*snapshots.Snapshot)(tree), nil
}

// findBuilt lays out the lockfile in dir where that takes no tool, and else looks for what the tool has made of it.
func findBuilt(ctx context.Context, composer compose.Composer, m *manifest.Verified, dir string) (*treestore.Snapshot, error) {
	locks, err := read(dir, composer.Sources.Policy.Limits)
	if err != nil {
		return nil, err
	}
	for _, lock := range slices.Backward(locks) {
		if request, err := lock.Request(); err != nil || request.Key != m.Summary().Key {
			continue
		}
		t := &compose.Tree{Lock: lock, Manifests: []*manifest.Verified{m}}
		step, err := composer.Lay(ctx, t, nil)
		if err == nil && step != nil {
			err = t.Advance(composer.Find(m, compose.SealedVariant(t.Snapshot, *step)))
		}
		if err != nil {
			compose.Trees{t}.Close()
			return nil, err
		}
		t.Stages = t.Stages[:len(t.Stages)-1] // the last one is the caller's to close
		compose.Trees{t}.Close()
		return t.Snapshot, nil
	}
	return nil, fs.ErrNotExist
}

// Copy writes a snapshot into dir, the lockfile's folder, in place of whatever is
// installed there, and returns the folders it wrote. Files are copied, never linked.
func Copy(snapshot *snapshots.Snapshot, dir string) (written []string, err error) {
	return compose.Copy((*treestore.Snapshot)(snapshot), dir, false)
}
