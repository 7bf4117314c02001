package pypi

import "github.com/provgate/provgate/internal/ecosystem"

var editing = ecosystem.Editing{
	Commands: map[string]map[ecosystem.Edit]string{
		"uv":     {ecosystem.Adds: "add", ecosystem.Syncs: "sync", ecosystem.Rewrites: "remove, lock"},
		"poetry": {ecosystem.Adds: "add", ecosystem.Syncs: "install, sync", ecosystem.Rewrites: "remove, update, lock"},
	},
	Harmless: "--frozen --locked --check --check-exists --dry-run --script --offline",
	Switches: "-D -U -q --dev --editable --no-sync --raw --upgrade --quiet --lock",
}
