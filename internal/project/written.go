package project

import (
	"os"
	"path/filepath"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/statedir"
)

// Written is the set of projects that runs could write to, by the statedir.Name of each root.
// What a run has left in one of them is no more the user's own when provgate is next started in another.
type Written map[string]bool

// ReadWritten reads the notes in dir.
func ReadWritten(dir string) Written {
	written := Written{}
	entries, _ := os.ReadDir(dir) // there may be none yet
	for _, entry := range entries {
		written[entry.Name()] = true
	}
	return written
}

// NoteWritten notes in dir that a run is about to get the project to write to.
// A system folder is left out: every sandbox sees it anyway, and provgate needs the programs there.
func (p Project) NoteWritten(dir string) error {
	name := statedir.Name(p.Root)
	if p.Written[name] || sandbox.IsSystem(p.Root) {
		return nil
	}
	return durable.WriteFile(filepath.Join(dir, name), []byte(p.Root+"\n"), 0o600)
}

func (w Written) holds(path string) bool {
	for ; len(w) > 0 && path != "/"; path = filepath.Dir(path) {
		if w[statedir.Name(path)] {
			return true
		}
	}
	return false
}
