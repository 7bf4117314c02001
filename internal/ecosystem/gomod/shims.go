package gomod

import "github.com/provgate/provgate/internal/ecosystem"

var shims = ecosystem.Shims{
	Names:  []string{"go"},
	Passes: []ecosystem.Form{{Tools: "go", Verbs: []string{"env -w", "env -u"}}},
}
