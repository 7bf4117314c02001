package ecosystem

import (
	"os"
	"testing"
)

// A folder on the user's own PATH can have a link into a project.
func TestProgramThatAProjectHoldsIsNotAsked(t *testing.T) {
	program := t.TempDir() + "/node"
	if err := os.WriteFile(program, []byte("#!/bin/sh\necho ran\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	if answer := AskProgram(program); answer != "ran" {
		t.Fatalf("the user's own program answered %q", answer)
	}
	defer heldByProject.Store(heldByProject.Load())
	KeepOutOf(func(path string) bool { return path == program })
	if answer := AskProgram(program); answer != "" {
		t.Errorf("a project's program answered %q", answer)
	}
}
