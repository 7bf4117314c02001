package all

import (
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/ecosystem"
)

func TestCommandsThatEditDependencies(t *testing.T) {
	type result struct {
		edit  ecosystem.Edit
		added string
	}
	for command, want := range map[string]result{
		"npm i -D zod left@2":        {ecosystem.Adds, "zod left@2"},
		"npm i --prefix=/tmp/x zod":  {},
		"pnpm add -w zod":            {ecosystem.Adds, "zod"},
		"npm install --odd zod":      {ecosystem.Adds, ""},
		"npm install --omit=dev":     {ecosystem.Syncs, ""},
		"pnpm --filter web add zod":  {ecosystem.Adds, "zod"},
		"yarn":                       {ecosystem.Syncs, ""},
		"bun remove zod":             {ecosystem.Rewrites, ""},
		"uv add --group dev ruff":    {ecosystem.Adds, "ruff"},
		"cargo add -F derive serde":  {ecosystem.Adds, "serde"},
		"go mod tidy":                {ecosystem.Rewrites, ""},
		"npm install -g zod":         {},
		"npm install --no-save zod":  {},
		"npm run install":            {},
		"npm ci":                     {},
		"yarn test":                  {},
		"yarn --version":             {},
		"uv sync --locked":           {},
		"uv pip install ruff":        {},
		"cargo add --help":           {},
		"go mod download lib.test/a": {},
	} {
		var got result
		for _, eco := range Ecosystems {
			if edit, added := eco.Traits().Editing.Of(strings.Fields(command)); edit != ecosystem.NoEdit {
				got = result{edit, strings.Join(added, " ")}
			}
		}
		if got != want {
			t.Errorf("%s: %v", command, got)
		}
	}
}
