package pypi

import (
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
)

var shims = ecosystem.Shims{
	Names:        strings.Fields("uv uvx pip pip3 poetry"),
	Interpreters: []string{"python", "python3"},
	ShebangFlags: strings.Fields("-u -B -E -I -O -P -s -S -Es -sP"),
	Passes: []ecosystem.Form{
		// The release must be named, since the empty folder has no .python-version. A path is no release.
		{
			Tools: "uv", Verbs: []string{"python install", "python uninstall", "python upgrade"},
			Options: "--reinstall --force --default --no-bin --quiet -q --verbose -v", Operands: `(\w[\w.@+<>=,-]*\x00)+`,
		},
		{Tools: "uv", Verbs: []string{"self update", "self version"}, Options: "--dry-run --short --quiet -q --verbose -v"},
		{Tools: "pip pip3", Verbs: []string{"config"}, Options: "--user --global --quiet -q --verbose -v"},
		{Tools: "poetry", Verbs: []string{"config"}, Options: "--list --unset"},
	},
}
