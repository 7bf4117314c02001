//go:build linux

package e2e

import (
	"os"
	"regexp"
	"strings"

	"github.com/provgate/provgate/internal/testenv"
)

// dailyOperations write tools' pins and launchers, the shims, the user's shell files and the user's git repository.
var dailyOperations = []operation{
	{name: "tool pin", slow: true, prepare: func(w *world) ([]string, func(bool)) {
		w.publishTwoPrograms()
		w.pg("allow", "env:COLOUR").ok() // "first approval" has the making of the keys
		return pinSay, func(done bool) {
			if !done {
				w.pg(pinSay...).ok()
			}
			w.pg("run", "--offline", "--", "npx", "say").ok().prints("said")
		}
	}},
	{name: "launchers", crowds: true, prepare: func(w *world) ([]string, func(bool)) {
		w.publishTwoPrograms()
		w.pg(pinSay...).ok()
		shims := strings.TrimSpace(w.pg("shims", "path").ok().stdout)
		install := []string{shims + "/npm", "install", "-g", "say"}
		return install, func(done bool) {
			if !done {
				w.host(install[0], install[1:]...).ok()
			}
			w.host("sh", "-ec", shims+"/say; "+shims+"/shout").ok().prints("said\nsaid")
			w.host(install[0], "uninstall", "-g", "say").ok().says("removed say, shout\n")
			w.pg("shims", "remove").ok()
			w.absent(shims)
		}
	}},
	{name: "shims install", crowds: true, prepare: func(w *world) ([]string, func(bool)) {
		files := w.writeShellFiles()
		return []string{"shims", "install"}, func(done bool) {
			files.intact()
			if !done {
				w.pg("shims", "install").ok()
			}
			w.host("sh", "-ec", ". ~/.profile; provgate shims status").ok().prints(".bashrc")
			files.removed()
		}
	}},
	{name: "shims remove", crowds: true, prepare: func(w *world) ([]string, func(bool)) {
		files := w.writeShellFiles()
		w.pg("shims", "install").ok()
		return []string{"shims", "remove"}, func(bool) {
			files.intact()
			files.removed()
		}
	}},
	{name: "agent's commit", onlyKills: true, prepare: func(w *world) ([]string, func(bool)) {
		w.commitFirst()
		// The mark says that the command got to its end. Its commit must not be lost from then on.
		script := "echo a > a; git add a; git commit -qm agent; touch committed"
		return []string{"run", "--profile", "agent", "--", "sh", "-ec", script}, func(bool) {
			w.onHost(checkGit+"git log -1 --format=%s old; git stash list --format=%gs", "first", "On main: mine")
			w.agent("true").ok().never("not carried", "cannot be read")
			if _, err := os.Stat(w.path("committed")); err == nil {
				w.onHost("git log --format=%s; git status --short", "agent", "first", "?? committed")
			}
			w.agent("git commit -q --allow-empty -m again").ok()
			w.onHost(checkGit+"git log -1 --format=%s", "again")
		}
	}},
	{name: "carrying git's work", crowds: true, prepare: func(w *world) ([]string, func(bool)) {
		w.commitFirst()
		crashed := w.pauseAgent(`git switch -qc topic; echo a > a; git add a; git commit -qm agent; git tag v1; git branch -qD old
			echo later >> a; git stash -q -m theirs; echo b > b; git add b; echo ready; read line`)
		w.check(crashed.cmd.Process.Kill())
		crashed.wait()
		return []string{"run", "--profile", "agent", "--", "true"}, func(done bool) {
			w.host("sh", "-ec", checkGit+"git log -1 --format=%s main; git stash list").ok().prints("first", "mine")
			if !done {
				w.agent("true").ok().never("not carried", "cannot be read")
			}
			w.onHost(checkGit+"git branch; git describe --tags; git status --short; git stash list --format=%gs; git for-each-ref refs/provgate",
				"  main", "* topic", "v1", "A  b", "On topic: theirs", "On main: mine")
		}
	}},
}

var pinSay = []string{"approve", "--tool", "--yes", "--", "npx", "say"}

func (w *world) publishTwoPrograms() {
	testenv.Need(w.T, "npm")
	w.public.Publish(pkg{
		Name: "say", Fields: JSON{"bin": JSON{"say": "run", "shout": "run"}}, Files: map[string]string{"run": "#!/bin/sh\necho said\n"},
	})
}

// checkGit starts a script. It prints any lock that would stop the user's own git.
const checkGit = "git fsck --no-dangling; find .git -name '*.lock'; "

func (w *world) commitFirst() {
	testenv.Need(w.T, "git")
	w.write(w.home+"/.gitconfig", "[user]\nname = t\nemail = t@acme.test\n")
	w.onHost("git init -qb main; git add .; git commit -qm first; git branch old; echo mine >> README; git stash -q -m mine")
	w.agent("true").ok()
}

// shellFiles are a user's own, as they were before there were shims.
type shellFiles struct {
	*world
	listing string
}

const (
	ownBashrc = "alias ll='ls -l'"
	ownZshrc  = "setopt autocd\n"
	listHome  = `find ~ ! -type d -printf '%P %y %m %s\n' | sort`
)

// writeShellFiles has one with no last line ending, and one that is private and behind a link. The others must be created.
func (w *world) writeShellFiles() shellFiles {
	w.env = append(w.env, "SHELL=/bin/zsh")
	w.write(w.home+"/.bashrc", ownBashrc)
	w.write(w.home+"/dotfiles/zshrc", ownZshrc)
	w.onHost("cd; chmod 600 dotfiles/zshrc; ln -s dotfiles/zshrc .zshrc")
	return shellFiles{w, w.host("sh", "-c", listHome).ok().stdout}
}

// intact wants each file as it was, but for one whole block.
func (f shellFiles) intact() {
	f.Helper()
	block := regexp.MustCompile(`(?s)\n# >>> provgate shims .*?# <<< provgate shims <<<\n$`)
	for name, own := range map[string]string{"/.bashrc": ownBashrc, "/.zshrc": ownZshrc} {
		content := f.read(f.home + name)
		if content != own && (block.ReplaceAllString(content, "") != strings.TrimSuffix(own, "\n") || strings.Count(content, "# >>>") != 1) {
			f.Fatalf("%s holds %q", name, content)
		}
	}
}

// removed takes the shims away, and wants nothing left of them.
func (f shellFiles) removed() {
	f.Helper()
	f.pg("shims", "remove").ok()
	f.onHost(listHome, strings.TrimSuffix(f.listing, "\n"))
	f.absent(f.state + "/provgate-shims")
}
