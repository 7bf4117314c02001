package npm

import "github.com/provgate/provgate/internal/ecosystem"

var carried = ecosystem.Carry{
	Settings: []string{".npmrc", ".yarnrc", ".yarnrc.yml", "bunfig.toml"},
	Named:    carrier{},
	Only: []string{
		"**/*.{patch,diff}", "**/*pnpmfile*.{js,cjs,mjs}", "**/.yarn/{plugins,releases}/**/*.{js,cjs,mjs}",
		"**/{package.json,pnpm-workspace.yaml}",
	},
}

type carrier struct{}

// Carried returns what a package manager reads, such as patches and hooks.
func (carrier) Carried(lock ecosystem.Lockfile) []string {
	tool := toolFor(lock)
	patterns := managerInputs(lock, tool)
	if project, err := readProjectOf(lock, tool); err == nil {
		patterns = append(patterns, project.root.patchFiles()...)
	}
	return patterns
}
