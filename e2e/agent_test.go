//go:build linux

package e2e

import (
	"strings"
	"testing"
)

// agent runs a script under the agent profile. It stops at the first command that fails.
func (w *world) agent(script string) result {
	w.Helper()
	return w.pg("run", "--approve", "--profile", "agent", "--", "sh", "-ec", script)
}

func (w *world) pauseAgent(script string) *background {
	w.Helper()
	return w.start("run", "--approve", "--profile", "agent", "--", "sh", "-ec", script)
}

// onHost runs a script outside, and wants exactly this output.
func (w *world) onHost(script string, lines ...string) {
	w.Helper()
	if r := w.host("sh", "-ec", script).ok(); strings.TrimSuffix(r.stdout, "\n") != strings.Join(lines, "\n") {
		r.fail("want %q", lines)
	}
}

func TestAgentSeesNoSecretOfTheProject(t *testing.T) {
	w := gitWorld(t, `mkdir -p api/deep notes; echo SECRET1 > .env; echo SECRET2 > api/deep/.env.local; echo SECRET3 > api/tls.key
		echo shape > .env.example; git add api/tls.key .env.example; git commit -qm key; echo diary > notes/a
		git remote add origin https://me:SECRET4@git.acme.test/app; git config http.extraHeader 'Authorization: SECRET5'`)
	w.env = append(w.env, "TOKEN=SECRET6")
	w.pg("allow", "env:TOKEN", "read:.env", "hide:notes").ok().says("hide:${project}/notes")
	const look = "cat .env api/deep/.env.local api/tls.key .env.example .git/config; env; cat notes/a || true"
	w.sh(look).prints("SECRET1", "SECRET2", "SECRET3", "SECRET4", "SECRET6").never("diary")
	w.agent(look+"; git add -A; git commit -qm nothing --allow-empty").ok().prints("shape", "git.acme.test/app").never("SECRET", "diary")
	w.onHost("git show --format=%s --stat; cat api/tls.key", "nothing", "SECRET3")

	// Nothing that one run does shows the next one more.
	w.agent("mv api node_modules").fails()
	w.agent("touch api/CACHEDIR.TAG; chmod 0 api/deep").ok()
	w.agent("chmod 755 api/deep || true; cat api/tls.key api/deep/.env.local").never("SECRET")

	w.pg("allow", "--profile", "agent", "read:.env").ok()
	w.agent("cat .env api/tls.key").ok().prints("SECRET1").never("SECRET3")
	w.pg("allow", "--profile", "agent", "scratch:.build").fails().says("leave out --profile")
}

func TestAgentKeepsTheDefaultProfilesRestrictions(t *testing.T) {
	w := gitWorld(t, "")
	w.policy(`profile "default" {
		capabilities = ["command: sh", "command: git"]
		filesystem = ["read:${project}"]
	}`)
	w.agent("ls").exits(126)
	w.agent("git branch made").fails().says("Read-only file system")
	w.write(w.root+"/own.hcl", `profile "agent" {}`)
	w.pg("policy", "check", w.root+"/own.hcl").says("widened:  no longer", "hides the project's secrets")
}

func TestAgentsGitWorkReachesTheRepository(t *testing.T) {
	w := gitWorld(t, "git branch -m main; submodule lib; git branch old; echo mine >> README; git stash -q -m mine")
	const stashes = "git stash list --format=%gs | cut -d: -f2"
	w.agent(`git switch -qc topic; echo a > a; git add a; git commit -qm a
		git switch -q main; echo b > b; git add b; git commit -qm b
		git switch -q topic; git rebase -q main; git tag -am one v1; git branch -qD old
		echo later >> a; git stash -q -m theirs; echo c > c; git add c; git status --short`).
		ok().says("removed the branch old").never("not carried")
	w.onHost("git log -3 --format='%s %an'; git branch; git describe; git status --short; "+stashes+"; git fsck --no-dangling",
		"a t", "b t", "submodule t", "  main", "* topic", "v1", "A  c", " theirs", " mine")
	w.agent("git stash pop -q; git commit -qam popped; git switch -q --detach").ok()
	w.onHost("git status --short --branch; "+stashes+"; git log -1 --format=%s", "## HEAD (no branch)", " mine", "popped")
	w.pg("log").ok().never("pack-objects")
}

func TestAgentCommitsInALinkedWorkTree(t *testing.T) {
	w := gitWorld(t, "git branch -m main; git worktree add -q ../second")
	w.project = w.home + "/second"
	w.agent("echo a > a; git add a; git commit -qm a; git branch -f main").ok().says("another work tree has it checked out")
	w.onHost("git status --short; git log -1 --format=%s second; git log -1 --format=%s main", "a", "first")
}

func TestAgentsUnfinishedGitWorkIsTakenUp(t *testing.T) {
	w := gitWorld(t, "git branch -m main; git branch topic; echo main > README; git commit -qam main")
	w.agent("git switch -q topic; echo topic > README; git commit -qam topic; git rebase main").exits(1).says("the next run")
	w.agent("echo both > README; git add README; GIT_EDITOR=true git rebase --continue").ok()
	w.onHost("git status --short --branch; git log --format=%s", "## topic", "topic", "main", "first")

	crashed := w.pauseAgent("git commit -q --allow-empty -m crashed; echo ready; read line")
	w.check(crashed.cmd.Process.Kill())
	crashed.wait()
	w.agent("true").ok()
	w.onHost("git log -1 --format=%s", "crashed")
}

func TestAgentOverwritesNoCommitOfTheUsers(t *testing.T) {
	w := gitWorld(t, "git branch -m main")
	run := w.pauseAgent("echo a > a; git add a; git commit -qm agent; echo ready; read line || true")
	w.onHost("git commit -q --allow-empty -m user")
	run.resume().ok().says("changed outside meanwhile", "refs/provgate/")
	w.onHost("git log -1 --format=%s; git for-each-ref --format='%(subject)' 'refs/provgate/*/heads/main'", "user", "agent")
}

func TestAgentCarriesNoCodeToTheHostsGit(t *testing.T) {
	w := gitWorld(t, `git branch -m main; script hooks/pre-commit; git add .; git commit -qm hooks; echo SECRET > .env
		git config core.hooksPath hooks; git config include.path ../absent; git update-ref refs/remotes/origin/main HEAD`)
	const state = "git for-each-ref refs/heads refs/remotes refs/replace refs/tags; git ls-files --stage; cat .git/config; ls .git/hooks"
	before := w.host("sh", "-c", state).stdout
	w.agent(`blob=$(echo payload | git hash-object -w --stdin)
		stage() { git read-tree HEAD; git update-index --add --cacheinfo "$1"; }
		branch() { stage "$2"; git branch $1 $(git commit-tree -p HEAD -m $1 $(git write-tree)); }
		branch hook 100755,$blob,hooks/post-checkout; branch link 160000,$(git rev-parse HEAD),sub
		branch include 100644,$blob,absent; branch secret 100644,$blob,.env; git tag tagged hook
		git update-ref refs/remotes/origin/main hook; git replace HEAD~ hook; stage 100755,$blob,hooks/pre-commit
		printf '#!/bin/sh\ntouch `+w.root+`/ran\n' > .git/hooks/reference-transaction; chmod +x .git/hooks/*
		git config core.fsmonitor .git/hooks/reference-transaction`).
		ok().says("heads/hook was not", "heads/link was not", "heads/include was not",
		"heads/secret was not", "tags/tagged was not", "index was not")
	w.agent("git branch again $(git for-each-ref --format='%(objectname)' 'refs/provgate/*/heads/hook')").ok().says("heads/again was not")
	if after := w.host("sh", "-c", state); after.stdout != before {
		after.fail("want %s", before)
	}
	w.agent("touch /run/git/objects/planted").fails().says("Read-only file system")
	if w.hostGitRunsPayload(".") {
		t.Error("the host's git executed what the run wrote")
	}
}

func TestAgentsDamagedGitFolderStopsNoLaterRun(t *testing.T) {
	w := gitWorld(t, "")
	w.agent(`tree=$(printf '100644 blob %s\t.git\n' $(git rev-parse :README) | git mktree); git branch bad $(git commit-tree -m bad $tree)`).
		exits(125).says("has not reached your repository", "hasDotgit")
	w.agent("git branch good").ok().says("cannot be read")
	w.onHost("git branch --list good bad", "  good")
}

func TestAgentBringsNoOldSubmoduleBackAndNoPlainText(t *testing.T) {
	w := gitWorld(t, `git branch -m main; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),lib; git commit -qm with
		git rm -q --cached lib; git config filter.crypt.clean 'tr a-z b-za'; echo 'vault filter=crypt' > .gitattributes
		echo plain > vault; git add .gitattributes vault; git commit -qm without`)
	w.agent("echo text >> vault; git commit -qam leak").ok().says("heads/main was not", "vault")
	w.agent(`git reset -q HEAD~; git init -q lib; git -C lib config core.fsmonitor 'touch `+w.root+`/ran'`).ok().says("heads/main was not", "lib")
	w.onHost("git log -1 --format=%s; git ls-files lib", "without")
}

func TestHookIsRefusedWhileASecretIsStaged(t *testing.T) {
	w := gitWorld(t, "mkdir .husky; echo '! grep KEY id_rsa' > .husky/pre-commit; echo KEY > id_rsa")
	w.write("package.json", `{"devDependencies": {"husky": "9"}}`)
	w.pg("hooks", "--", "npm", "install").ok()
	commit := func() result { return w.host("sh", "-ec", "rm -f package.json; git add id_rsa; git commit -qm key") }
	commit().fails().says("id_rsa is staged").followHint("if it is meant to be committed")
	commit().fails().says("KEY").never("is staged")
}
