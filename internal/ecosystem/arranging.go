package ecosystem

import (
	"errors"
	"time"

	"github.com/provgate/provgate/internal/treestore"
)

// An Arranger is an Ecosystem that can do the work of some of its Build steps itself, with no sandbox.
type Arranger interface {
	// MayArrange reports whether that is worth trying for a lockfile. It runs at every start.
	MayArrange(lock Lockfile) bool
	// Outline leaves in a tree the notes that Build reads, and needs no package for it.
	Outline(plan []byte, tree *treestore.Draft) error
	// Arrange returns the Placement that makes what the step would. It or its Compose may return ErrLeftToTool.
	Arrange(plan []byte, task Task) (Placement, error)
	// Portable reports whether what the tool makes of a composed tree serves every checkout, though its step has a Place.
	Portable(task Task, tree string) bool
}

// A Task is a Build step with its surroundings. An arranged tree is kept under the step's inputs and Variant and the
// tools' digests, and is shared by all checkouts. So it must depend on nothing else, and not on the lockfile's folder.
type Task struct {
	Lock Lockfile
	Step Step
	// Tools has the folder of each brought tool's tree, by its name.
	Tools map[string]string
	// Newest is when the youngest of the manifest's packages was published.
	Newest time.Time
}

// ErrLeftToTool says that a project uses something that only its own tool can lay out.
var ErrLeftToTool = errors.New("only the tool itself can lay this out")
