package materialize

import (
	"os"
	"testing"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
)

func TestProgramInTheProjectIsNotStarted(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(dir+"/node", []byte("#!/bin/sh\necho ran\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	if _, err := read(dir, policy.Limits{}); err != nil {
		t.Fatal(err)
	}
	if answer := ecosystem.AskProgram(dir + "/node"); answer != "" {
		t.Errorf("the project's program answered %q", answer)
	}
}
