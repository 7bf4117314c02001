package npm

import "github.com/provgate/provgate/internal/ecosystem"

var editing = ecosystem.Editing{
	Commands: map[string]map[ecosystem.Edit]string{
		"npm": {
			ecosystem.Adds:     "install, i, in, add",
			ecosystem.Rewrites: "uninstall, un, remove, rm, r, update, up, upgrade, dedupe, ddp",
		},
		"pnpm": {ecosystem.Adds: "add, install, i", ecosystem.Rewrites: "remove, rm, uninstall, un, update, up, upgrade, dedupe"},
		// With no subcommand, yarn installs.
		"yarn": {ecosystem.Adds: "add", ecosystem.Syncs: "install,", ecosystem.Rewrites: "remove, up, upgrade, dedupe"},
		"bun":  {ecosystem.Adds: "add, a, install, i", ecosystem.Rewrites: "remove, rm, update"},
	},
	Harmless: "-g --global --location=global --no-save --dry-run --frozen-lockfile --immutable --prefix --offline",
	Switches: "-D -E -O -P -S -W -d -r -f --save --save-dev --save-exact --save-optional --save-peer --save-prod --dev --exact " +
		"--optional --peer --force --legacy-peer-deps --ignore-scripts --silent --verbose --yes -y " +
		"--workspace-root --recursive pnpm:-w",
}
