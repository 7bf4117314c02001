package npm

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/filetree"
)

// huskyScript starts a hook as husky does. Another branch may not have it.
const huskyScript = `[ -f "$0" ] || exit 0; PATH="$PWD/node_modules/.bin:$PATH" exec sh -e "$0" "$@"`

// huskyHooks implements ecosystem.Traits.Hooks. A project has husky set its hooks up whenever it is installed.
func huskyHooks(root string, args []string) *ecosystem.Hooks {
	if os.Getenv("HUSKY") == "0" || !installsProject(args) || !dependsOnHusky(root) {
		return nil
	}
	hooks := &ecosystem.Hooks{
		Manager: "husky", Switch: "HUSKY", Env: []string{"HUSKY=0"},
		Commands: map[string][]string{}, Paths: []string{".husky/_", ".husky"},
	}
	for _, name := range ecosystem.HookNames {
		if script := ".husky/" + name; filetree.Exists(filepath.Join(root, script)) {
			hooks.Commands[name] = []string{"sh", "-c", huskyScript, script}
		}
	}
	return hooks
}

func installsProject(args []string) bool {
	if len(args) == 0 || slices.ContainsFunc(args, func(arg string) bool {
		return slices.Contains([]string{"-g", "--global", "--ignore-scripts", "--dry-run", "--version", "-v", "--help", "-h"}, arg)
	}) {
		return false
	}
	tool := filepath.Base(args[0])
	words := slices.DeleteFunc(slices.Clone(args[1:]), func(arg string) bool { return strings.HasPrefix(arg, "-") })
	if len(words) == 0 {
		return tool == "yarn"
	}
	return slices.Contains([]string{"npm", "pnpm", "yarn", "bun"}, tool) && slices.Contains([]string{"install", "i", "ci", "add"}, words[0])
}

func dependsOnHusky(root string) bool {
	const largest = 16 << 20
	var project struct{ Dependencies, DevDependencies map[string]any }
	data, err := ecosystem.ReadProjectFile(root, "package.json", largest)
	if err != nil || json.Unmarshal(data, &project) != nil {
		return false
	}
	return project.Dependencies["husky"] != nil || project.DevDependencies["husky"] != nil
}
