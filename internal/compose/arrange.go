package compose

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/manifest"
)

// arrangedFile lies beside the mounted folders of a tree that has all that its Build step would make.
const arrangedFile = ".arranged"

// Lay composes a tree, and returns the step that must finish it, or nil if there is none or the ecosystem has done its work.
func (c Composer) Lay(ctx context.Context, t *Tree, tools Trees) (*ecosystem.Step, error) {
	m := t.Manifests[0]
	eco := t.Lock.Ecosystem
	arranger, can := eco.(ecosystem.Arranger)
	if !can || !arranger.MayArrange(t.Lock) {
		if err := t.Advance(c.Snapshot(ctx, m, t.Lock.Dir)); err != nil {
			return nil, err
		}
		t.Composed = t.Snapshot
		return eco.Build(t.Lock, t.Dir())
	}

	// The outline tells which files the step reads, so that a warm run finds its tree without reading the plan.
	variant := c.variant(eco, t.Lock.Dir)
	err := t.Advance(c.Derive(m, "outline "+variant, func(tree *treestore.Draft) error {
		plan, err := m.Plan()
		if err != nil {
			return err
		}
		return arranger.Outline(plan, tree)
	}))
	if err != nil {
		return nil, err
	}
	step, err := eco.Build(t.Lock, t.Dir())
	if err != nil {
		return nil, err
	}
	task := ecosystem.Task{Lock: t.Lock, Step: *step, Tools: map[string]string{}}
	task.Step.Place = ""
	for _, tool := range tools {
		task.Tools[tool.Lock.Tool] = tool.Composed.Dir()
	}
	variant = "arranged " + variant + describeSteps(task.Step) + tools.Digests()
	if err := t.Advance(c.arrange(ctx, m, variant, arranger, task)); err != nil {
		return nil, err
	}
	t.Composed = t.Snapshot
	if filetree.Exists(filepath.Join(t.Dir(), arrangedFile)) {
		return nil, nil
	}
	if step.Place != "" && arranger.Portable(task, t.Dir()) {
		step.Place = ""
	}
	return step, nil
}

// arrange keeps the tree that the tool starts from under the same variant, so that the choice too is made only once.
func (c Composer) arrange(
	ctx context.Context, m *manifest.Verified, variant string, arranger ecosystem.Arranger, task ecosystem.Task,
) (*treestore.Snapshot, error) {
	eco := task.Lock.Ecosystem
	dir := task.Lock.Dir
	snapshot, err := c.Derive(m, variant, func(tree *treestore.Draft) error {
		plan, err := m.Plan()
		if err != nil {
			return err
		}
		packages, err := m.Packages()
		if err != nil {
			return err
		}
		for _, pkg := range packages {
			if pkg.Published.After(task.Newest) {
				task.Newest = pkg.Published
			}
		}
		layout, err := arranger.Arrange(plan, task)
		if err != nil {
			return err
		}
		tree.Write(arrangedFile, 0o644, nil)
		return c.describe(ctx, eco, m, dir, layout, tree)
	})
	if errors.Is(err, ecosystem.ErrLeftToTool) {
		return c.asPlanned(ctx, eco, m, dir, variant)
	}
	return snapshot, err
}
