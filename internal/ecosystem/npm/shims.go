package npm

import (
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
)

const (
	// registrySpec is a name with a version, a range or a tag; or a field, or a user. It is never a folder or a
	// repository, which npm would prepare with that package's own scripts.
	registrySpec = `(@[\w.-]+/)?\w[\w.\[\]-]*(@[\w^~<>=*][\w.^~<>=*|+ -]*)?\x00`

	registryOptions = "--registry= --otp= --loglevel= --json --parseable --long --silent -s --no-color "
)

var shims = ecosystem.Shims{
	Names:        strings.Fields("npm npx pnpm pnpx yarn bun bunx"),
	Interpreters: []string{"node"},
	ShebangFlags: strings.Fields("--no-warnings --no-deprecation --enable-source-maps --experimental-vm-modules --expose-gc"),
	Passes: []ecosystem.Form{
		{
			Tools: "npm pnpm", Verbs: strings.Fields("login adduser add-user logout whoami ping search"),
			Options: registryOptions + "--scope= --auth-type= --searchlimit=",
		},
		{Tools: "npm", Verbs: []string{"token"}, Options: registryOptions + "--read-only --cidr= --name= --expires="},
		{
			Tools: "npm pnpm", Verbs: strings.Fields("view info show v owner dist-tag dist-tags"),
			Options: registryOptions, Operands: `(` + registrySpec + `)+`,
		},
		{Tools: "npm pnpm", Verbs: []string{"deprecate"}, Options: registryOptions + "--dry-run", Operands: registrySpec + `[^\x00]*\x00`},
		{
			Tools: "npm pnpm", Verbs: strings.Fields("config c get set"),
			Options: "--json --long -l --global -g --location=user --location=global",
		},
		{
			Tools: "yarn", Verbs: []string{"login", "logout", "npm login", "npm logout", "npm whoami"},
			Options: "--registry= --scope= --publish --all --always-auth", Operands: `(?:)`,
		},
		{Tools: "yarn", Verbs: []string{"owner", "tag"}, Options: "--registry= --otp= --json", Operands: `(` + registrySpec + `)+`},
	},
	Publisher: &ecosystem.Publisher{
		Form: ecosystem.Form{
			Tools: "npm", Verbs: []string{"publish"}, Operands: `([^\x00]+\x00)?`,
			Options: registryOptions + "--tag= --access= --dry-run --provenance --ignore-scripts",
		},
		Plan: planPublication,
	},
}
