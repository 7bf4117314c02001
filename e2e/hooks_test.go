//go:build linux

package e2e

import (
	"testing"

	"github.com/provgate/provgate/internal/testenv"
)

func TestHuskyAndLintStagedRunConfined(t *testing.T) {
	w := gitWorld(t, "echo node_modules > .gitignore; echo SECRET > .env; echo .env >> .gitignore")
	w.useRealRegistry()
	w.write("package.json", `{"name": "app", "scripts": {"prepare": "husky"}, "lint-staged": {"*.txt": "sh format.sh"},
		"devDependencies": {"husky": "9.1.7", "lint-staged": "15.2.10"}}`)
	w.write("format.sh", `touch ~/ran; cat .env >> "$1"; sed -i s/ugly/pretty/ "$@"; ! grep broken "$@"`)
	w.write(".husky/pre-commit", "lint-staged\n")
	w.write(".husky/commit-msg", `echo "Checked: $PROVGATE" >> "$1"`+"\n")
	w.pg("approve", "--yes", "--", "npm", "install", "--package-lock-only", "--ignore-scripts").ok()
	w.onHost("git add .; git commit -qm setup; git config core.hooksPath .husky/_")
	w.pg("hooks", "--", "npm", "install").ok().says("confined: commit-msg, pre-commit")

	w.host("sh", "-ec", "seq 9 | sed s/1/ugly/ > a.txt; git add a.txt; echo unstaged >> a.txt; git commit -qm staged").
		ok().never("not carried")
	w.onHost("git show HEAD:a.txt | sed -n '1p;$p'; git log -1 --format=%B; git status --short; git stash list; tail -1 a.txt",
		"pretty", "9", "staged", "Checked: 1", "", " M a.txt", "unstaged")
	w.onHost("echo ugly > a.txt; git commit -qam all >&2; git show HEAD:a.txt; git status --short", "pretty")
	w.host("sh", "-c", "echo ugly broken > a.txt; git commit -qam refused").fails()
	w.onHost("cat a.txt; git log -1 --format=%s; git stash list", "ugly broken", "all Checked: 1")
	w.absent(w.home + "/ran")
}

func TestPreCommitRunsConfined(t *testing.T) {
	testenv.Need(t, "uv")
	w := gitWorld(t, "echo .venv > .gitignore")
	w.useRealRegistry()
	w.write("pyproject.toml", "[project]\nname = \"app\"\nversion = \"1\"\nrequires-python = \">=3.9\"\n"+
		"dependencies = [\"pre-commit==4.0.1\"]\n")
	w.write(".pre-commit-config.yaml", `repos:
- repo: local
  hooks:
  - {id: tidy, name: tidy, language: system, files: txt$, entry: "sh -c 'touch ~/ran; ! grep broken \"$@\"' sh"}
`)
	w.pg("approve", "--yes", "--", "uv", "lock").ok()
	w.onHost("git add .; git commit -qm setup")
	w.pg("hooks", "--", "pre-commit", "install").ok()
	w.host("sh", "-ec", "echo fine > a.txt; git add a.txt; echo broken >> a.txt; git commit -qm fine").ok().says("Passed")
	w.host("git", "commit", "-qam", "refused").fails().says("Failed")
	w.onHost("git log -1 --format=%s; cat a.txt", "fine", "fine", "broken")
	w.absent(w.home + "/ran")
}

func TestHookMovesNoBranchAndReplacesNoOtherHook(t *testing.T) {
	w := gitWorld(t, "git worktree add -q ../second; script .git/hooks/commit-msg")
	w.project = w.home + "/second"
	w.pg("hooks", "--", "npm", "install").fails().says("sets up no git hook")
	w.write("package.json", `{"devDependencies": {"husky": "9"}}`)
	w.write(".husky/commit-msg", `git commit -q --allow-empty -m hook; echo changed > "$1"`)
	w.pg("hooks", "--", "npm", "install").fails().says("another's hook")
	w.onHost("cat ../app/.git/hooks/commit-msg; rm ../app/.git/hooks/commit-msg", "#!/bin/sh")
	w.pg("hooks", "--", "npm", "install").ok()
	w.host("sh", "-ec", "rm package.json; git commit -q --allow-empty -m user").ok().says("a hook moves no branch")
	w.onHost("HUSKY=0 git commit -q --allow-empty -m skipped; git log --format=%s", "skipped", "changed", "first")
}
