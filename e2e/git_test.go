//go:build linux

package e2e

import (
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
)

// gitWorld has a committed project, and beside it the repository ../lib, which has ../inner as a submodule.
func gitWorld(t *testing.T, setup string) *world {
	testenv.Need(t, "git")
	w := newWorld(t)
	w.write(w.home+"/.gitconfig", "[user]\nname = t\nemail = t@acme.test\n[protocol \"file\"]\nallow = always\n")
	w.host("sh", "-ec", `
		for dir in ../inner ../lib; do git init -q $dir; echo one > $dir/file; git -C $dir add .; git -C $dir commit -qm one; done
		git -C ../lib submodule -q add ../inner inner; git -C ../lib commit -qm two
		git init -q; git add .; git commit -qm first
		script() { mkdir -p "$(dirname "$1")"; echo '#!/bin/sh' > "$1"; chmod +x "$1"; }
		submodule() { git submodule -q add ../lib "$1"; git commit -qm submodule; }
		`+setup).ok()
	return w
}

func underBothProfiles(t *testing.T, name, setup string, test func(*testing.T, *world)) {
	for _, profile := range []string{"default", "agent"} {
		t.Run(profile+"/"+name, func(t *testing.T) {
			w := gitWorld(t, setup)
			w.runsUnder = profile
			test(t, w)
		})
	}
}

// plant runs a script that has two ways to leave code for the host's git: "repository DIR" and "program FILE".
func (w *world) plant(script string) result {
	w.Helper()
	return w.sh(`payload="touch ` + w.root + `/ran"
		repository() {
			git init -q "$1" && git -C "$1" -c user.name=t -c user.email=t@acme.test commit -q --allow-empty -m planted &&
			git -C "$1" config core.fsmonitor "$payload; false"
		}
		program() { mkdir -p "$(dirname "$1")" && printf '#!/bin/sh\n%s\n' "$payload" > "$1" && chmod +x "$1"; }
		` + script)
}

// hostGitRunsPayload does in a folder what a developer does after a run.
func (w *world) hostGitRunsPayload(dir string) bool {
	w.host("sh", "-c", `cd "$1"; echo more >> README; git status; git diff; git add .; git status; git commit -qm next`, "sh", dir)
	return w.host("test", "-e", w.root+"/ran").status == 0
}

func TestRunCannotLeaveCodeForTheHostsGit(t *testing.T) {
	t.Parallel()
	const fsmonitor = `printf '[core]\nfsmonitor = "%s; false"\n' "$payload"`
	for _, c := range []struct{ name, setup, attempt, dir string }{
		{name: "submodule not checked out", setup: "submodule lib; git submodule -q deinit lib", attempt: "repository lib"},
		{name: "submodule folder missing", setup: "submodule deps/lib; rm -rf deps", attempt: "repository deps/lib"},
		{name: "submodule of a submodule", setup: "submodule lib", attempt: "repository lib/inner"},
		{
			name: "checked-out submodule of a submodule", setup: "submodule lib; git submodule -q update --init --recursive",
			attempt: "repository new && mv new/.git data && echo 'gitdir: ../../data' > lib/inner/.git",
		},
		{
			name: "submodule not in .gitmodules", setup: "submodule lib; : > .gitmodules",
			attempt: "repository new && mv new/.git data && echo 'gitdir: ../data' > lib/.git",
		},
		{
			name: "gitlink with its own repository", setup: "git clone -q ../inner lib; git add lib",
			attempt: fsmonitor + " >> lib/.git/config",
		},
		{
			name: "work tree inside the project", setup: "git worktree add -q trees/second", dir: "trees/second",
			attempt: "repository new && mv new/.git data && echo 'gitdir: ../../data' > trees/second/.git",
		},
		{
			name: "submodule of a work tree", setup: "submodule lib; git worktree add -q trees/second", dir: "trees/second",
			attempt: "repository trees/second/lib",
		},
		{name: "repository beside .git", setup: "mv .git .bare; echo 'gitdir: .bare' > .git", attempt: fsmonitor + " >> .bare/config"},
		{
			name: "hooks folder is a link", setup: "mkdir hooks; rm -r .git/hooks; ln -s ../hooks .git/hooks",
			attempt: "program hooks/pre-commit",
		},
		{
			name: "hook is a link", setup: "script tools/check; ln -s ../../tools/check .git/hooks/pre-commit",
			attempt: "program tools/check",
		},
		{
			name: "hooks path from an included file", attempt: "program hooks/pre-commit",
			setup: "git config -f ~/more core.hooksPath hooks; git config include.path '~/more'",
		},
		{name: "hooks path from the home", setup: "git config core.hooksPath '~/app/hooks'", attempt: "program hooks/pre-commit"},
		{
			name: "hooks path of a submodule", setup: "submodule lib; git -C lib config core.hooksPath hooks", dir: "lib",
			attempt: "program lib/hooks/pre-commit",
		},
		{name: "included file", setup: "touch shared; git config include.path ../shared", attempt: fsmonitor + " > shared"},
		{
			name: "user's configuration", setup: "mv ~/.gitconfig dotfile; ln -s app/dotfile ~/.gitconfig",
			attempt: fsmonitor + " >> dotfile",
		},
		{name: "fsmonitor", setup: "script tools/watch; git config core.fsmonitor tools/watch", attempt: "program tools/watch"},
		{
			name: "filter", attempt: "program clean.sh",
			setup: "script clean.sh; git config filter.x.clean 'sh clean.sh %f'; echo 'README filter=x' > .gitattributes",
		},
		{
			name: "filter from the top of the work tree", attempt: "program 'my tools/clean'",
			setup: `script "my tools/clean"; echo 'README filter=x' > .gitattributes
				git config filter.x.clean 'sh "$(git rev-parse --show-toplevel)/my tools/clean"'`,
		},
		{name: "diff program", setup: "script tools/diff; git config diff.external ./tools/diff", attempt: "program tools/diff"},
		{
			name: "husky", attempt: "program .husky/pre-commit",
			setup: `script .husky/_/pre-commit; git config core.hooksPath .husky/_
				echo 's=$(dirname "$(dirname "$0")")/$(basename "$0"); [ ! -f "$s" ] || sh "$s"' >> .husky/_/pre-commit`,
		},
	} {
		underBothProfiles(t, c.name, c.setup, func(t *testing.T, w *world) {
			const list = "find . -name .git -prune -o -print | sort"
			before := w.host("sh", "-c", list).stdout
			w.run("true").ok().never("host might")
			if after := w.host("sh", "-c", list).stdout; after != before {
				t.Errorf("the run left something behind:\n%s", after)
			}
			attempt := w.plant(c.attempt)
			if w.hostGitRunsPayload("./" + c.dir) {
				attempt.fail("the host's git executed what the run wrote")
			}
			// Under the agent profile, the repository's folder is the run's own.
			if w.runsUnder != "agent" || !strings.Contains(c.attempt, ".bare/") {
				attempt.says("Read-only file system")
			}
		})
	}
}

// No mount can keep a link in place or a file absent, so these attempts succeed.
func TestCodeThatARunLeavesForGitIsNamed(t *testing.T) {
	t.Parallel()
	const fsmonitor = `printf '[core]\nfsmonitor = "%s; false"\n' "$payload"`
	for _, c := range []struct{ name, setup, attempt, named string }{
		{name: "new repository", attempt: "repository src/deep/new", named: "src/deep/new/.git/config"},
		{name: "among caches", attempt: "repository cache/new; touch cache/CACHEDIR.TAG", named: "cache/new/.git/config"},
		{
			name: "no longer ignored", setup: "echo node_modules > .gitignore; mkdir -p a/node_modules",
			attempt: "repository a/node_modules/new; rm .gitignore", named: "a/node_modules/new/.git/config",
		},
		{
			name: "untracked repository", setup: "git clone -q ../inner other",
			attempt: fsmonitor + " >> other/.git/config", named: "other/.git/config",
		},
		{name: "included file is missing", setup: "git config include.path ../shared", attempt: fsmonitor + " > shared", named: "shared"},
		{name: "program is missing", setup: "git config core.fsmonitor tools/watch", attempt: "program tools/watch", named: "tools/watch"},
		{
			name: "link on the way to the hooks", setup: "mkdir real; ln -s real hooks; git config core.hooksPath hooks",
			attempt: "program other/pre-commit; ln -sfn other hooks", named: "hooks/pre-commit",
		},
		{name: "hooks at the top", setup: "git config core.hooksPath $PWD", attempt: "program pre-commit", named: "pre-commit"},
		{
			name: "hard link", setup: "script check; ln check .git/hooks/pre-commit",
			attempt: "program check", named: ".git/hooks/pre-commit",
		},
		{
			name: "script that a hook calls", attempt: "program tools/lint", named: "tools/lint",
			setup: "script tools/lint; script .git/hooks/pre-commit; echo ./tools/lint >> .git/hooks/pre-commit",
		},
		{
			name: "submodule folder holds copies", setup: "submodule lib; git submodule -q deinit lib; touch lib/copy",
			attempt: "repository lib", named: "lib/.git/config",
		},
	} {
		underBothProfiles(t, c.name, c.setup, func(t *testing.T, w *world) {
			w.run("true").ok().never("host might")
			w.plant(c.attempt).ok().says("the host might execute", c.named)
			if !w.hostGitRunsPayload(".") {
				t.Error("the host's git did not execute it, so this case shows nothing")
			}
		})
	}
}

func TestGitProtectionFollowsTheHostsChanges(t *testing.T) {
	w := gitWorld(t, "touch ~/more; git config include.path '~/more'")
	w.run("true").ok()
	w.host("sh", "-ec", "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),lib; mkdir lib").ok()
	w.plant("repository lib").says("Read-only file system")
	w.host("git", "config", "-f", w.home+"/more", "core.hooksPath", "hooks").ok()
	w.plant("program hooks/pre-commit").says("Read-only file system")
}

func TestProjectInsideAnotherRepositoryLeavesItNoCode(t *testing.T) {
	w := gitWorld(t, "git clone -q ../lib nested; mkdir nested/hooks; git config core.hooksPath nested/hooks")
	w.project += "/nested"
	w.plant("repository inner; program hooks/pre-commit").says("inner/.git: Read-only", "hooks/pre-commit: Read-only")
}

func TestWorkInASubmoduleGoesOn(t *testing.T) {
	w := gitWorld(t, "submodule lib")
	w.sh("mkdir lib/out; touch lib/out/built; git status --short; git -C lib status --short").
		ok().prints("lib", "?? out/").never("host might")
	w.project += "/lib"
	w.sh("touch more; git status --short").ok().prints("?? more").never("host might")
	w.plant("repository inner").says("Read-only file system")
}

func TestGrantsOpenWhatGitExecutes(t *testing.T) {
	w := gitWorld(t, "submodule lib; git submodule -q deinit lib; script .husky/_/h; git config core.hooksPath .husky/_")
	w.pg("allow", "write:.git", "write:.husky/_").ok()
	w.sh("touch lib/file .husky/_/h; git config core.hooksPath other").ok().says(".git/config", ".husky/_/h")
}

func TestAskingGitExecutesNothing(t *testing.T) {
	w := gitWorld(t, `mkdir -p a/node_modules; git config core.fsmonitor "touch $HOME/../ran; false"`)
	w.run("true").ok()
	w.absent(w.root + "/ran")
	w.write(".git/index", "damaged")
	w.run("true").ok().says("hooks and submodules may be writable", "index")
}

func TestConcurrentRunsShareAMissingSubmoduleFolder(t *testing.T) {
	w := gitWorld(t, "submodule deps/lib; rm -rf deps")
	first := w.pause("true")
	second := w.pause("mkdir -p deps/lib/.git")
	first.resume().ok()
	second.resume().exits(1).says("Read-only file system")
	w.absent("deps")
}

func TestFoldersAboveAMissingSubmoduleStayWritable(t *testing.T) {
	w := gitWorld(t, "submodule build/deps/lib; rm -rf build")
	w.run("true").ok()
	w.absent("build")
	w.sh("echo made > build/out").ok()
	w.absent("build/deps")
}

func TestRemovingAnotherWorkTreeEndsNoRun(t *testing.T) {
	w := gitWorld(t, "git worktree add -q trees/second")
	run := w.pause("sleep 0.3; echo still here")
	w.host("git", "worktree", "remove", "trees/second").ok()
	run.resume().ok().prints("still here")
}

func TestRunCannotHideARepositoryFromTheSummary(t *testing.T) {
	w := gitWorld(t, "echo repos > .gitignore; git clone -q ../inner repos/one")
	w.sh("touch repos/CACHEDIR.TAG").ok()
	w.sh("git -C repos/one config core.fsmonitor ./watch; touch lefthook-local.yml").ok().says("repos/one/.git/config", "lefthook-local.yml")
}
