package shim

import (
	"path/filepath"
	"slices"

	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/text"
)

// A Status says whether the usual commands lead into provgate.
type Status struct {
	Folder string `json:"folder"`
	// First is true if each name is found as a shim.
	First bool `json:"first"`
	// Missing are the names that have no working shim, and Ahead the programs that PATH finds before one.
	Missing []string `json:"missing"`
	OnPath  bool     `json:"onPath"`
	Ahead   []string `json:"ahead"`
	// Files are the shells' files that have a block.
	Files []string `json:"files"`
}

// Inspect judges by path, which is the user's PATH.
func Inspect(path string) (status Status, err error) {
	if status.Folder, err = findFolder(); err != nil {
		return status, err
	}
	dirs := filepath.SplitList(path)
	place := slices.IndexFunc(dirs, func(dir string) bool { return sameFile(dir, status.Folder) })
	status.OnPath = place >= 0
	for _, name := range names {
		if link := filepath.Join(status.Folder, name); !isOurs(link) || !isProgram(link) {
			status.Missing = append(status.Missing, name)
		}
		for _, dir := range dirs[:max(place, 0)] {
			if program := filepath.Join(dir, name); isProgram(program) {
				status.Ahead = append(status.Ahead, program)
			}
		}
	}
	status.First = status.OnPath && len(status.Missing)+len(status.Ahead) == 0
	files, _ := shellFiles() // with no home there are none
	for _, f := range files {
		if m, _ := readMarked(f.path); m.block != "" {
			status.Files = append(status.Files, f.path)
		}
	}
	return status, nil
}

// Finding words the status as doctor does.
func (s Status) Finding() sandbox.Finding {
	f := sandbox.Finding{Feature: "shims first on PATH", OK: s.First}
	switch {
	case len(s.Missing) == len(names):
		f.Detail = "only what you start with provgate run is confined"
		f.Cure = "to have the usual commands confined: provgate shims install"
	case len(s.Missing) > 0:
		f.Detail = "these have no shim: " + text.Few(s.Missing, 5)
		f.Cure = "take any other file of that name out of " + s.Folder + ", and run: provgate shims install"
	case !s.OnPath:
		f.Detail = "nothing leads to " + s.Folder
		f.Cure = "start a new shell, or put that folder first on PATH"
	case len(s.Ahead) > 0:
		f.Detail = "these come first and run unconfined: " + text.Few(s.Ahead, 5)
		f.Cure = "move provgate's block to the end of your shell's file, or put " + s.Folder + " first on PATH"
	}
	return f
}

// Diagnose is Inspect for doctor.
func Diagnose(path string) sandbox.Finding {
	status, err := Inspect(path)
	finding := status.Finding()
	if err != nil {
		finding.Detail = err.Error()
	}
	return finding
}
