package gomod

import (
	"path"
	"strings"

	"golang.org/x/mod/module"

	"github.com/provgate/provgate/internal/ecosystem"
)

// parseRunner implements Traits.Runners. The name is that of a package, which may lie anywhere in its module.
func parseRunner(args []string) *ecosystem.Invocation {
	if len(args) < 3 || path.Base(args[0]) != "go" || args[1] != "run" {
		return nil
	}
	name, version, _ := strings.Cut(args[2], "@")
	if module.CheckPath(name) != nil || version == "" || !ecosystem.Only(version, "-_.+") {
		return nil
	}
	tool := ecosystem.Specifier{Text: args[2], Name: name, Version: version, Exact: module.CanonicalVersion(version) == version}
	return &ecosystem.Invocation{Packages: []ecosystem.Specifier{tool}, Args: args[3:]}
}
