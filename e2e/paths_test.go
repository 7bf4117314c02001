//go:build linux

package e2e

import (
	"os"
	"strings"
	"testing"

	reg "github.com/provgate/provgate/internal/testregistry"
)

func TestForgedWorkTreeMountsNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ project, forge string }{
		"the home":           {"worktrees/app", "echo 'gitdir: .' > .git; echo .git > gitdir; echo ../.. > commondir"},
		"a folder above":     {"code/worktrees/app", "echo 'gitdir: .' > .git; echo .git > gitdir; echo ../.. > commondir"},
		"from a subfolder":   {"code/worktrees/app/sub", "echo 'gitdir: ..' > .git; echo sub/.git > ../gitdir; echo ../.. > ../commondir"},
		"beside the project": {"code/worktrees/app", "mkdir ../x; echo 'gitdir: ../x' > .git; echo ../app/.git > ../x/gitdir"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.project = w.home + "/" + c.project
			w.write("README", "")
			w.write(w.home+"/canary", "host-secret")
			w.write(w.home+"/code/canary", "host-secret")
			w.host("sh", "-ec", c.forge).ok()
			w.sh("cat ~/canary ~/code/canary").never("host-secret").says("code/canary: No such file")
		})
	}
}

func TestWorkTreeInsideABareRepositorySeesOnlyGitsFiles(t *testing.T) {
	w := gitWorld(t, "git clone -q --bare . ../bare; git -C ../bare worktree add -q one; echo host-secret > ../bare/canary")
	w.project = w.home + "/bare/one"
	w.sh("touch new; git status --short; git log --oneline; cat ../canary").never("host-secret").prints("?? new", "first")
}

func TestBuildTakesNoRepositoryThatTheProjectMerelyNames(t *testing.T) {
	t.Parallel()
	for name, forge := range map[string]string{
		"pointer":   "echo 'gitdir: ../app/.git' > .git",
		"link":      "ln -s ../app/.git .git",
		"commondir": "mkdir .git; cp ../app/.git/HEAD .git; echo ../../app/.git > .git/commondir",
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.recipe("cp README out/private")
			w.commit()
			w.project = w.home + "/other"
			w.write("README", "")
			w.host("sh", "-ec", forge).ok()
			w.pg("build").refused("does not name this folder as its work tree")
			w.absent("dist")
		})
	}
}

func TestBuildDeliversNothingThatTheHostExecutes(t *testing.T) {
	w := newWorld(t)
	w.recipe("echo 'gitdir: ../planted' > out/.git")
	w.pg("build").refused("the output .git", "the host might execute")
}

func TestLinkInTheProjectChoosesNoToolchain(t *testing.T) {
	w := newWorld(t)
	w.write(w.home+"/private/canary", "host-secret")
	w.write(w.home+"/private/deploy", "#!/bin/sh\necho host-secret")
	w.check(os.Chmod(w.home+"/private/deploy", 0o755))
	// The user linked to the project, as npm link does, and an earlier run made the second links.
	w.host("sh", "-ec", "ln -s app/bin ~/tools; mkdir ~/bin; ln -s ../app/cli ~/bin/cli").ok()
	w.host("sh", "-ec", "ln -s ../private bin; ln -s ../private/deploy cli").ok()
	path := w.env[0]
	w.env = append(w.env, path+":"+w.home+"/tools")
	w.sh("cat ~/private/canary").never("host-secret").says("No such file")
	w.env = append(w.env, path+":"+w.home+"/bin")
	w.run("cli").never("host-secret").exits(127)
}

func TestLinkInTheProjectRedirectsNoGrant(t *testing.T) {
	w := newWorld(t)
	w.write(w.home+"/private/canary", "host-secret")
	w.host("sh", "-ec", "mkdir data; ln -s app/data ~/data").ok()
	w.pg("allow", "read:~/data").ok()
	w.sh("rmdir data; ln -s ../private data").ok()
	w.sh("cat ~/data/canary").never("host-secret").says("is not granted")
}

func TestCleaningUpFollowsNoLink(t *testing.T) {
	w := newWorld(t)
	w.write("lib/package.json", `{"name":"lib","version":"1.0.0"}`)
	nested := w.publish("left")
	entries := JSON{"lib": JSON{"name": "lib", "version": "1.0.0"}, "node_modules/lib": JSON{"link": true, "resolved": "lib"}}
	_, lockfile := reg.Project([]*pkg{nested}, nil)
	entries["lib/node_modules/left"] = lockfile["packages"].(JSON)["node_modules/left"]
	w.lockWith(JSON{"workspaces": []string{"lib"}}, entries, nested)
	w.write(w.home+"/other/node_modules", "the user's")
	w.sh("test -d lib/node_modules/left && mv lib aside && ln -s ../other lib").ok()
	w.read(w.home + "/other/node_modules")
}

func TestLinkedNpmrcReadsNoOtherFile(t *testing.T) {
	w := newWorld(t)
	w.lock(w.publish("left"))
	w.write(w.home+"/settings", "registry=https://host-secret.test/\n")
	w.host("ln", "-s", "../settings", ".npmrc").ok()
	w.run("true").never("host-secret").exits(125).says(".npmrc", "is a link to")
}

func TestComposeFileReadsNothingOutsideTheProject(t *testing.T) {
	w := newWorld(t)
	w.write(w.home+"/private/.env", "TOKEN=host-secret\n")
	w.write("inner.yaml", "services:\n  app:\n    image: ' ${TOKEN}'\n")
	w.host("ln", "-s", "../private", "linked").ok()
	for _, setting := range []string{"env_file: ../private/.env", "env_file: linked/.env", "project_directory: " + w.home + "/private"} {
		w.write("compose.yaml", "include:\n  - path: inner.yaml\n    "+setting+"\n")
		w.pg("image", "verify", "-f", "compose.yaml").never("host-secret").exits(125).says("outside the project")
	}
}

func TestLockfilesReadNothingOutsideTheProject(t *testing.T) {
	t.Parallel()
	for name, files := range map[string]map[string]string{
		"requirements -r": {"requirements.txt": "-r ../private/requirements.txt\n"},
		"requirements -c": {"requirements.txt": "-c linked/requirements.txt\n"},
		"go.work":         {"go.work": "go 1.21\nuse ../private\n"},
		"maven module":    {"pom.xml": "<project><modules><module>linked</module></modules></project>"},
		"cargo member": {
			"Cargo.lock": "version = 3\n[[package]]\nname = \"app\"\nversion = \"1.0.0\"\n",
			"Cargo.toml": "[workspace]\nmembers = [\"linked\"]\n",
		},
		"npm workspace": {"package-lock.json": `{"lockfileVersion":3,"packages":{}}`, "package.json": `{"workspaces":["linked"]}`},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			for _, file := range []string{"requirements.txt", "go.mod", "pom.xml", "Cargo.toml", "package.json"} {
				w.write(w.home+"/private/"+file, "host-secret !\n")
			}
			w.host("ln", "-s", "../private", "linked").ok()
			for file, content := range files {
				w.write(file, content)
			}
			w.pg("--offline", "approve", "--yes").never("host-secret").exits(125).says("path escapes")
		})
	}
}

func TestWhatARunLeftOnPathCountsInNoOtherProject(t *testing.T) {
	w := gitWorld(t, "")
	w.write(w.home+"/secret/key", "host-secret")
	w.env = append(w.env, "PATH="+w.path("tools")+":"+w.path("linked")+":"+strings.TrimPrefix(w.env[0], "PATH="))
	w.plant("program tools/git; ln -s ~/secret linked").ok()
	w.pg("-C", w.home+"/lib", "run", "--", "cat", w.home+"/secret/key").exits(1).says("No such file")
	w.absent(w.root + "/ran")
}

func TestCommandDoesNotStartUnlessItsProjectIsNotedAsWritten(t *testing.T) {
	w := newWorld(t)
	w.sh("true").ok()
	os.RemoveAll(w.state + "/written")
	w.write(w.state+"/written", "a file in the way of the notes")
	w.sh("touch ran").exits(125).says("written: not a directory")
	w.absent(w.path("ran"))
}
