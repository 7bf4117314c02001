package compose

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/oci"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/statedir"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/manifest"
)

// A Tree is a snapshot with the place where it belongs.
type Tree struct {
	*treestore.Snapshot
	// Lock is its lockfile or, if it joins several, the nearest.
	Lock ecosystem.Lockfile
	// Manifests are the approvals that it comes from.
	Manifests []*manifest.Verified
	// Composed is the stage before any command ran. It has the ecosystem's notes, which sealing drops.
	Composed *treestore.Snapshot
	// Stages are all the snapshots that it keeps from collection, the latest last.
	Stages []*treestore.Snapshot
	// Scripted says that install scripts have shaped it, and Skipped which ones did not run.
	Scripted bool
	Skipped  []Skip
	// OwnScriptsSealed says that the project's own are among those that ran.
	OwnScriptsSealed bool
	// HomeCache, if set, is the folder of a stage that holds what those scripts left in ~/.cache.
	HomeCache string
	// Copy, if set, is a folder that is mounted in the snapshot's place, and can be written.
	Copy string
}

// A Skip is an install script that did not run.
type Skip struct {
	Subject string
	Reason  error
}

// SkipOf says that the policy does not allow a package's script, and how to allow it.
func SkipOf(purl string) Skip {
	id := policy.Identify(purl)
	return Skip{purl, problem.Fail("the install script of %s did not run", id.Name).Allow("scripts:" + id.String())}
}

// Joined reports whether the tree serves all the ecosystem's lockfiles, from outside the project.
func (t *Tree) Joined() bool { return t.Lock.Tool == "" && t.Lock.Ecosystem.Traits().Installed == "" }

// InProject reports whether the tree is mounted beside its lockfile.
func (t *Tree) InProject() bool { return t.Lock.Tool == "" && !t.Lock.Standalone && !t.Joined() }

// Place is the folder in a sandbox that the snapshot's root stands for.
func (t *Tree) Place() string {
	switch {
	case t.Lock.Tool != "":
		// By its key, so that the path stays the same through its stages.
		return ecosystem.ToolsDir + "/" + t.Lock.Tool + "-" + statedir.Name(t.Manifests[0].Summary().Key)[:12]
	case t.Joined():
		return ecosystem.JoinedDir(t.Lock.Ecosystem.Name())
	}
	return t.Lock.Dir
}

// Use says what makes a sandbox's programs use the tree.
func (t *Tree) Use() ecosystem.Use {
	if t.Lock.Tool != "" {
		return t.Lock.Ecosystem.Traits().Toolbox.Use(t.Place(), t.Composed.Dir())
	}
	use := t.Lock.Ecosystem.Use(t.Place(), t.Composed.Dir())
	if t.Lock.Standalone {
		// Its programs come first, as under its runner, and the project's packages stay the active ones.
		use = ecosystem.Use{
			First: []string{t.Place() + "/" + t.Lock.Ecosystem.Traits().Standalone.Bin}, Toolchains: use.Toolchains, Interpreter: use.Interpreter,
		}
	}
	for _, variable := range ecosystem.ReadLines(t.Dir(), ecosystem.ScratchNote) {
		use.Env = append(use.Env, strings.Replace(variable, "=", "="+t.Place()+"/", 1))
	}
	return use
}

// Advance makes a snapshot the tree's latest stage, unless making it has failed.
func (t *Tree) Advance(next *treestore.Snapshot, err error) error {
	if err == nil {
		t.Snapshot = next
		t.Stages = append(t.Stages, next)
	}
	return err
}

// Trees are those of one run, the nearest last.
type Trees []*Tree

// Scripted reports whether install scripts have shaped any of them.
func (trees Trees) Scripted() bool {
	return slices.ContainsFunc(trees, func(t *Tree) bool { return t.Scripted })
}

// ToolsOf returns the trees of the tools that a lockfile wants.
func (trees Trees) ToolsOf(lock ecosystem.Lockfile) (tools Trees) {
	for _, t := range trees {
		if lock.Tool == "" && t.Lock.Tool != "" && t.Lock.Dir == lock.Dir && t.Lock.Ecosystem == lock.Ecosystem {
			// In that lockfile's steps it is the nearest.
			near := *t
			near.Lock.Aside = false
			tools = append(tools, &near)
		}
	}
	return tools
}

// Digests returns text that changes with any of them.
func (trees Trees) Digests() (digests string) {
	for _, t := range trees {
		digests += " " + string(t.Digest())
	}
	return digests
}

// WithoutTools closes the trees of tools, and returns the others.
func (trees Trees) WithoutTools() (others Trees) {
	for _, t := range trees {
		if t.Lock.Tool == "" {
			others = append(others, t)
		} else {
			Trees{t}.Close()
		}
	}
	return others
}

// Lend is for trees whose folders are used after they are closed.
func (trees Trees) Lend() error {
	for _, t := range trees {
		if err := t.Lend(); err != nil {
			return err
		}
	}
	return nil
}

// Close releases their snapshots.
func (trees Trees) Close() {
	for _, t := range trees {
		for _, stage := range t.Stages {
			_ = stage.Close()
		}
	}
}

// An Image takes the place of the host's system folders and toolchains.
type Image struct {
	*oci.Root
	Manifest *manifest.Verified
}

// sealRules changes with what sealing adds to a step's result, so that old trees are not reused.
const sealRules = 3

// SealedVariant names in the store what steps make of a snapshot. They see nothing that it does not name, but the system's programs.
func SealedVariant(base *treestore.Snapshot, steps ...ecosystem.Step) string {
	return fmt.Sprint("sealed ", sealRules, " ", base.Digest()) + describeSteps(steps...)
}

func describeSteps(steps ...ecosystem.Step) (variant string) {
	for _, step := range steps {
		if step.Place != "" {
			step.Variant += " " + step.Place
		}
		variant += fmt.Sprintf(" %q %q %q %s", step.Args, step.Env, step.Variant, DescribeFiles(step.Inputs))
	}
	return variant
}

// DescribeFiles returns text that changes with any name, mode or byte of the files.
func DescribeFiles(files map[string]ecosystem.File) string {
	var b []byte
	for _, name := range slices.Sorted(maps.Keys(files)) {
		b = fmt.Appendf(b, " %q %o %s", name, files[name].Mode, manifest.Sum(files[name].Content))
	}
	return string(b)
}
