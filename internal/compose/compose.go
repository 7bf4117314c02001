// Package compose makes the trees that sandboxes mount, as far as that takes no sandbox.
//
// A [Composer] turns a verified manifest into a snapshot, and finds or derives its later stages. Where a tool must
// finish a tree, the ecosystem describes that step, and package prepare runs it. So nothing here runs a package's code.
package compose

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/fetch"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/manifest"
)

// layoutRules changes when an ecosystem's layout does, so that old trees are not reused.
const layoutRules = 3

// A Composer makes snapshots in the store of its Sources.
type Composer struct {
	Sources *fetch.Sources
	// Scratch names cache folders to add to each mounted folder, beside the ecosystem's own.
	Scratch []string
	// Rehash checks an existing snapshot, and rebuilds it if it is damaged.
	Rehash bool
	// Progress and Damage, if set, hear of each package that is ready and of what Rehash found.
	Progress func(done, total int)
	Damage   func(what string)
}

// Find returns a manifest's snapshot of that variant. If the store lacks it, the error matches fs.ErrNotExist.
func (c Composer) Find(m *manifest.Verified, variant string) (*treestore.Snapshot, error) {
	snapshot, err := c.Sources.Store.Find(m, variant)
	if err == nil && c.Rehash {
		return c.Sources.Store.Rehash(snapshot, c.Damage)
	}
	return snapshot, err
}

// Derive is Find, and composes the snapshot if the store lacks it.
func (c Composer) Derive(m *manifest.Verified, variant string, describe func(*treestore.Draft) error) (*treestore.Snapshot, error) {
	snapshot, err := c.Find(m, variant)
	if !errors.Is(err, fs.ErrNotExist) {
		return snapshot, err
	}
	return c.Sources.Store.Compose(m, variant, describe)
}

// Snapshot returns the tree of the lockfile in dir for this platform, with its packages as they were published. What takes
// a sandbox is not in it: the packages of a pnpm, yarn or bun lockfile, and Python's bytecode and source distributions.
func (c Composer) Snapshot(ctx context.Context, m *manifest.Verified, dir string) (*treestore.Snapshot, error) {
	eco, err := all.Named(m.Summary().Ecosystem)
	if err != nil {
		return nil, err
	}
	return c.asPlanned(ctx, eco, m, dir, c.variant(eco, dir))
}

func (c Composer) variant(eco ecosystem.Ecosystem, dir string) string {
	return fmt.Sprint(layoutRules, " ", runtime.GOOS, "/", runtime.GOARCH, " ", c.Scratch, eco.Platform(dir))
}

// asPlanned derives the snapshot that the manifest's plan alone describes.
func (c Composer) asPlanned(
	ctx context.Context, eco ecosystem.Ecosystem, m *manifest.Verified, dir, variant string,
) (*treestore.Snapshot, error) {
	return c.Derive(m, variant, func(tree *treestore.Draft) error {
		layout, err := layoutOf(m, dir)
		if err != nil {
			return err
		}
		return c.describe(ctx, eco, m, dir, layout, tree)
	})
}

func (c Composer) describe(
	ctx context.Context, eco ecosystem.Ecosystem, m *manifest.Verified, dir string, layout ecosystem.Placement, tree *treestore.Draft,
) error {
	packages, err := m.Packages()
	if err != nil {
		return err
	}
	packages = slices.DeleteFunc(packages, func(p manifest.Package) bool { return !layout.Needs(p.PURL) })
	fetcher, err := c.Sources.Packages(eco, dir)
	if err != nil {
		return err
	}

	var mu sync.Mutex
	units := map[string]*treestore.Unit{}
	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(fetch.Ahead)
	var scripted []string
	for _, pkg := range packages {
		workers.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			unit, scripts, err := fetcher.Unpack(ctx, pkg)
			mu.Lock()
			defer mu.Unlock()
			units[pkg.PURL] = unit
			// An earlier release may have approved it without knowing of a kind of script.
			if len(pkg.Scripts)+len(scripts) > 0 {
				scripted = append(scripted, pkg.PURL)
			}
			if err == nil && c.Progress != nil {
				c.Progress(len(units), len(packages))
			}
			return err
		})
	}
	if err := workers.Wait(); err != nil {
		return err
	}
	if !c.Rehash { // which would trust no file of the last snapshot unseen
		tree.Follow(fmt.Sprintf("%s %q %q", eco.Name(), m.Summary().Name, dir))
	}
	slices.Sort(scripted)
	tree.Write(scriptedFile, 0o644, []byte(strings.Join(scripted, "\n")))
	err = layout.Compose(tree, units)
	tree.Write(ecosystem.MountsNote, 0o644, []byte(strings.Join(tree.Mounts(), "\n")))
	eco.Traits().AddScratch(tree, c.Scratch)
	return err
}

func layoutOf(m *manifest.Verified, dir string) (ecosystem.Placement, error) {
	eco, ecoErr := all.Named(m.Summary().Ecosystem)
	plan, planErr := m.Plan()
	if err := cmp.Or(ecoErr, planErr); err != nil {
		return nil, err
	}
	return eco.Placement(plan, dir)
}

// NeedsBuild reports whether packages are missing from a manifest's Snapshot until a tool has finished it.
func NeedsBuild(m *manifest.Verified, dir string) (bool, error) {
	layout, err := layoutOf(m, dir)
	partial, mayLack := layout.(ecosystem.Partial)
	return err == nil && mayLack && partial.NeedsBuild(), err
}

// scriptedFile lies beside a tree's mounted folders, so that a warm run need not read the manifest's packages.
const scriptedFile = ".scripted"

// Scripted returns the purls of a snapshot's packages that have install scripts, none of which has run.
func Scripted(snapshot *treestore.Snapshot) ([]string, error) {
	list, err := os.ReadFile(filepath.Join(snapshot.Dir(), scriptedFile))
	return strings.Fields(string(list)), err
}
