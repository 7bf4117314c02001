package cargo

import (
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
)

var shims = ecosystem.Shims{
	Names: []string{"cargo"},
	Passes: []ecosystem.Form{{
		Tools: "cargo", Verbs: strings.Fields("login logout search owner yank"),
		Options: "--registry= --token= --limit= --add= --remove= --list --version= --undo --quiet -q --verbose -v",
	}},
}
