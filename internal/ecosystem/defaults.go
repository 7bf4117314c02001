package ecosystem

import (
	"context"
	"errors"
	"io"

	"github.com/provgate/provgate/internal/archive"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

// Defaults is embedded by each ecosystem, for the methods that it has no use for. Its Registry gets them by embedding Remote.
type Defaults struct{}

// Gather needs no other file.
func (Defaults) Gather(*Lockfile, []string) error { return nil }

// LocalNames knows none.
func (Defaults) LocalNames(string) ([]string, error) { return nil, nil }

// Inspect finds no scripts.
func (Defaults) Inspect(manifest.Package, *treestore.Unit) ([]string, error) { return nil, nil }

// Platform adds nothing.
func (Defaults) Platform(string) string { return "" }

// Dependencies does not say.
func (Defaults) Dependencies([]byte) (map[string][]string, error) { return nil, nil }

// Build needs no step.
func (Defaults) Build(Lockfile, string) (*Step, error) { return nil, nil }

// Overlay adds no file.
func (Defaults) Overlay(Lockfile, string) (map[string]File, error) { return nil, nil }

// Use needs nothing beyond Client.
func (Defaults) Use(string, string) Use { return Use{} }

// Layer copies the tree.
func (Defaults) Layer(layer, mounted string) error { return filetree.Copy(layer, mounted, nil) }

var errNoTree = errors.New("its packages are only handed out, and are never part of a tree")

// Unpack fails, as Placement does.
func (Defaults) Unpack(manifest.Package, *io.SectionReader, *archive.Budget, archive.AddFile) error {
	return errNoTree
}

// Placement fails. An ecosystem that only the gate serves is never asked.
func (Defaults) Placement([]byte, string) (Placement, error) { return nil, errNoTree }

// Index knows no name, so clients must ask for artifacts directly.
func (Defaults) Index([][]byte) (Indexer, error) {
	return func(Ask, []manifest.Package) (Document, error) { return Document{}, ErrUnknownName }, nil
}

// Client sets nothing up.
func (Defaults) Client(*Config, Inside) Setup { return Setup{} }

// Activity recognises no tool.
func (Defaults) Activity([]string) (Activity, []string) { return Bystander, nil }

// Remedy knows no command that writes the lockfile.
func (Defaults) Remedy(Want) string { return "provgate approve  # after putting it in the lockfile" }

// Attest finds no evidence.
func (Defaults) Attest(context.Context, *Pin) ([]manifest.Evidence, error) { return nil, nil }

// Offer has no index to show a command that is recorded.
func (Defaults) Offer(context.Context, string, Ask, Judge) (*Offer, error) {
	return nil, upstream.ErrNotFound
}

// Recorded takes the transcript for the plan.
func (Defaults) Recorded(_ []*Pin, transcript Transcript) ([]byte, error) {
	return EncodePlan(transcript)
}
