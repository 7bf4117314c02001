package project

import (
	"slices"
	"strings"
)

// Files, and folders of files, that the host's shell, editor, agent or CI runs without being asked. They count in any folder.
// A file that is listed beside its folder is named first, however many others have changed.
var executedByHost = []string{
	".envrc", "mise.toml", ".mise.toml", ".npmrc",
	".vscode/tasks.json", ".vscode/settings.json", ".vscode", ".idea/runConfigurations", ".devcontainer",
	".husky", ".pre-commit-config.yaml", "lefthook.yml",
	".github/workflows", ".github/actions", ".gitlab-ci.yml", ".circleci",
	".mcp.json", ".claude/settings.json", ".claude/settings.local.json", ".claude", ".cursor",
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
	return name == ".git" || slices.ContainsFunc(executedByHost, func(entry string) bool { return startsWith(entry, name) })
}

// isMark reports whether a survey has to know that a folder has an entry of that name.
func isMark(name string) bool {
	return HostExecutes(name) || name == "HEAD" || name == ".gitignore" || slices.Contains(generatedMarks, name)
}
