package gomod

import (
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
)

const maxVendorList = 16 << 20

// isVendored reports whether vendor/ has a module, under its own name or as a replacement.
func isVendored(dir string, pin *ecosystem.Pin) bool {
	list, _ := ecosystem.ReadProjectFile(dir, "vendor/modules.txt", maxVendorList) // it only chooses the words of a refusal
	for line := range strings.Lines(string(list)) {
		if strings.HasPrefix(line, "# ") && strings.HasSuffix(strings.TrimSpace(line), " "+pin.Name+" "+pin.Version) {
			return true
		}
	}
	return false
}

// onlyVendored is the refusal of a module that go would take from vendor/, and that its source does not have.
func onlyVendored(pin *ecosystem.Pin) error {
	return problem.Refuse("its source, %s, does not have it, and the copy in vendor/ cannot stand in", pin.Source).
		Hint("vendor/ has only parts of a module, so it cannot be checked against go.sum; each module there is approved from its source").
		Hint("to keep the copy as the project's own code, move it to a folder with a go.mod, then: "+
			"go mod edit -replace %s=./FOLDER && go mod tidy && go mod vendor", pin.Name).
		Hint("if another proxy has it: %s", problem.Command("allow", "source:golang:"+pin.Name+"=URL"))
}
