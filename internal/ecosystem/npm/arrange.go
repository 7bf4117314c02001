package npm

import (
	"cmp"
	"fmt"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/treestore"
)

// An arranger prepares to lay a lockfile out as its tool would. It goes by an allow-list, and answers whatever else
// it meets with leftToTool. So may the function that it returns, which adds the packages to the tree.
type arranger func(*arranging) (placing, error)

type placing func(tree *treestore.Draft, units map[string]*treestore.Unit) error

// arrangers has a row for each tool whose tree provgate can make itself.
var arrangers = map[string]arranger{
	"bun":  arrangeBun,
	"pnpm": arrangePnpm,
}

// An arranging is all that such a tree may depend on: the signed plan, and the task of the tool that it stands in for.
// The lockfile is among the step's inputs. It is not signed, but it has the manifest's key: its pins, aliases and folders.
type arranging struct {
	*managed
	ecosystem.Task
}

// input returns one of the files that the tool would find, or nil.
func (a *arranging) input(name string) []byte { return a.Step.Inputs[name].Content }

func leftToTool(format string, args ...any) error {
	return fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), ecosystem.ErrLeftToTool)
}

// pinnedUnit returns the files of a package, which the lockfile installs at place.
func pinnedUnit(units map[string]*treestore.Unit, purl, place string) (*treestore.Unit, error) {
	if units[purl] == nil {
		return nil, problem.Refuse("%s: the manifest installs %s without pinning it", place, purl)
	}
	return units[purl], nil
}

// A standIn is the part of Ecosystem that does the work of the other package managers.
type standIn struct{}

// MayArrange implements ecosystem.Arranger.
func (standIn) MayArrange(lock ecosystem.Lockfile) bool {
	return lock.IsLockfile() && arrangers[toolFor(lock)] != nil
}

// Outline implements ecosystem.Arranger.
func (standIn) Outline(raw []byte, tree *treestore.Draft) error {
	m, err := parseManaged(raw)
	if err != nil {
		return err
	}
	return m.writeNotes(tree)
}

// Arrange implements ecosystem.Arranger.
func (standIn) Arrange(raw []byte, task ecosystem.Task) (ecosystem.Placement, error) {
	m, err := parseManaged(raw)
	if err != nil {
		return nil, err
	}
	tool := toolFor(task.Lock)
	if m.Flavour != tool {
		return nil, leftToTool("the approval is for %s", m.Flavour)
	}
	place, err := arrangers[tool](&arranging{m, task})
	return arranged{m, place}, err
}

// parseManaged passes over the packages' descriptions, which are most of a plan.
func parseManaged(raw []byte) (*managed, error) {
	p, err := ecosystem.DecodePlan[struct {
		Managed *managed `json:"managed"`
	}](raw)
	if p.Managed == nil {
		return nil, cmp.Or(err, error(problem.Fail("the approval is not for this package manager").Hint("provgate approve")))
	}
	return p.Managed, err
}

// An arranged is the tree that a tool starts from, with what the tool would add.
type arranged struct {
	plan  *managed
	place placing
}

// Needs implements ecosystem.Placement. It is the same as for the tool, which may yet have to run.
func (a arranged) Needs(purl string) bool { return a.plan.Needs(purl) }

// Compose implements ecosystem.Placement.
func (a arranged) Compose(tree *treestore.Draft, units map[string]*treestore.Unit) error {
	if err := a.place(tree, units); err != nil {
		return err
	}
	return a.plan.Compose(tree, units)
}
