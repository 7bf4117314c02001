// Package prepare takes verified manifests to the trees that a job mounts.
//
// A tree passes through stages, each a snapshot that is keyed on the one before: composed from the artifacts; built by
// a tool, where the ecosystem needs one; changed by allowed install scripts; joined with the ecosystem's other trees;
// and overlaid with what depends on the project's own files. A stage that runs a command is a job with no grants,
// and its result is sealed in the store. So a warm run finds every stage there, and runs nothing.
//
// [Install] adds a last stage for provgate run alone, which installs the project itself with that run's rights.
package prepare

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"

	"github.com/provgate/provgate/internal/compose"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/job"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/manifest"
)

// Options say how trees are prepared. The zero value runs no script of the project's own.
type Options struct {
	// Profile gives the scratch folders, and says whether the project's own scripts run.
	Profile policy.Profile
	// Rehash checks each snapshot that is found, and rebuilds one that is damaged.
	Rehash bool
	// Plain leaves out the stages that run a command, except for a tool's.
	Plain bool
	// Later, if set, takes the optional steps that the store has no result of, and the trees go without them.
	Later *Later

	// background is set in the process that runs those steps.
	background bool
}

type preparation struct {
	Options
	session  *session.Session
	composer compose.Composer
}

func newPreparation(s *session.Session, o Options) preparation {
	damaged := func(what string) { s.UI.Notice("the snapshot was damaged (%s); rebuilding it", what) }
	return preparation{o, s, compose.Composer{Sources: s.Sources, Scratch: o.Profile.Scratch, Rehash: o.Rehash, Damage: damaged}}
}

// Trees returns the snapshots that a run of the approvals mounts. The caller closes them.
func Trees(ctx context.Context, s *session.Session, approvals []session.Approval, o Options) (trees compose.Trees, err error) {
	p := newPreparation(s, o)
	for _, a := range approvals {
		t := &compose.Tree{Lock: a.Lockfile, Manifests: []*manifest.Verified{a.Manifest}}
		if err := p.build(ctx, t, a, trees.ToolsOf(a.Lockfile)); err != nil {
			compose.Trees{t}.Close()
			if s.LeaveOut(a.Lockfile, err) {
				continue
			}
			trees.Close()
			return nil, err
		}
		i := slices.IndexFunc(trees, func(other *compose.Tree) bool { return other.Lock.Ecosystem == a.Ecosystem && other.Joined() })
		if i >= 0 && t.Joined() {
			t.Manifests = append(trees[i].Manifests, a.Manifest)
			t.Stages = append(trees[i].Stages, t.Stages...)
			trees = slices.Delete(trees, i, i+1)
		}
		trees = append(trees, t)
	}
	for _, t := range trees {
		if err := errors.Join(p.join(t), p.overlay(t)); err != nil {
			trees.Close()
			return nil, err
		}
	}
	return trees, nil
}

// build composes a tree, and has the ecosystem's tool and the allowed install scripts finish it.
func (p preparation) build(ctx context.Context, t *compose.Tree, a session.Approval, tools compose.Trees) error {
	for _, tool := range tools {
		t.Lock.Brought = append(t.Lock.Brought, tool.Lock.Tool)
	}
	step, err := p.lay(ctx, t, tools)
	if err == nil && step != nil {
		err = p.finish(a, t, tools, *step)
	}
	if err != nil || p.Plain || a.Tool != "" {
		return err
	}
	steps, err := p.chooseScripts(t)
	if err != nil || len(steps) == 0 {
		return err
	}
	t.Scripted = true
	err = t.Advance(p.seal(a, t.Snapshot, tools, job.AllowedScripts, steps...))
	t.HomeCache = filepath.Join(t.Dir(), homeCacheFolder)
	return err
}

// join makes one snapshot of a tree's several.
func (p preparation) join(t *compose.Tree) error {
	if len(t.Manifests) == 1 {
		return nil
	}
	// In an order that does not depend on the current folder.
	parts := slices.SortedFunc(slices.Values(t.Stages), func(a, b *treestore.Snapshot) int { return cmp.Compare(a.Digest(), b.Digest()) })
	variant := "joined"
	for _, part := range parts {
		variant += " " + string(part.Digest())
	}
	err := t.Advance(p.composer.Derive(t.Manifests[0], variant, func(tree *treestore.Draft) error {
		for _, part := range parts {
			if err := tree.Include(part); err != nil {
				return err
			}
		}
		return nil
	}))
	t.Composed = t.Snapshot
	return err
}

func (p preparation) overlay(t *compose.Tree) error {
	if t.Lock.Tool != "" || t.Lock.Standalone {
		return nil
	}
	files, err := t.Lock.Ecosystem.Overlay(t.Lock, t.Composed.Dir())
	if err != nil || len(files) == 0 {
		return err
	}
	variant := "overlaid " + string(t.Digest()) + compose.DescribeFiles(files)
	return t.Advance(p.composer.Derive(t.Manifests[0], variant, func(tree *treestore.Draft) error {
		err := tree.Include(t.Snapshot)
		for name, file := range files {
			tree.Write(name, file.Mode, file.Content)
		}
		return err
	}))
}

// lay composes a tree, and returns the step that must finish it, if there is one.
func (p preparation) lay(ctx context.Context, t *compose.Tree, tools compose.Trees) (*ecosystem.Step, error) {
	report, finish := p.session.UI.Progress("installing")
	defer finish()
	p.composer.Progress = report
	if !p.Plain || t.Lock.Tool != "" {
		return p.composer.Lay(ctx, t, tools)
	}
	err := t.Advance(p.composer.Snapshot(ctx, t.Manifests[0], t.Lock.Dir))
	t.Composed = t.Snapshot
	return nil, err
}
