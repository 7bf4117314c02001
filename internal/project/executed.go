package project

import (
	"slices"
	"strings"
)

// Files, and folders of files, that the host's shell, editor, agent or CI runs without being asked. They count in any folder.
// A file that is listed beside its folder is named first, however many others have changed.
var executedByHost = []string{
	".envrc", ".envrc.local", "mise.toml", ".mise.toml", "mise.local.toml", ".mise.local.toml", ".config/mise.toml",
	".npmrc", ".yarnrc", ".yarnrc.yml", ".pnpmfile.cjs", ".pnpmfile.mjs",
	".vscode/tasks.json", ".vscode/settings.json", ".vscode", ".idea/runConfigurations", ".devcontainer",
	".husky", ".pre-commit-config.yaml",
	".github/workflows", ".github/actions", ".gitlab-ci.yml", ".circleci",
	".mcp.json", ".claude/settings.json", ".claude/settings.local.json", ".claude", ".cursor",
}

// Hook managers read their settings from any file whose name starts so, whatever its ending.
var hookSettings = []string{"lefthook", ".lefthook", ".huskyrc", "husky.config", ".lintstagedrc", "lint-staged.config", ".simple-git-hooks"}

func isHookSettings(name string) bool {
	return slices.ContainsFunc(hookSettings, func(start string) bool { return strings.HasPrefix(name, start) })
}

// What makes git run something, in a folder that is a repository.
var executedByGit = []string{"config", "config.worktree", "commondir", "hooks"}

// startsWith reports whether an entry of executedByHost is, or lies in, what a folder has under a name.
func startsWith(entry, name string) bool {
	first, _, _ := strings.Cut(entry, "/")
	return first == name
}

// HostExecutes reports whether the host might run a file of that name, or what it leads to, wherever it lies.
func HostExecutes(name string) bool {
	return name == ".git" || isHookSettings(name) ||
		slices.ContainsFunc(executedByHost, func(entry string) bool { return startsWith(entry, name) })
}

// isMark reports whether a survey has to know that a folder has an entry of that name.
func isMark(name string) bool {
	return HostExecutes(name) || name == "HEAD" || name == ".gitignore" || slices.Contains(generatedMarks, name)
}
