//go:build linux

package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
)

const python = "/usr/bin/python3"

func (w *world) profile(body string, args ...any) {
	w.Helper()
	w.policy("profile \"default\" {\nfilesystem = [\"write:${project}\"]\n"+body+"\n}\n", args...)
}

func TestChainCannotStartAShellByAnyRoute(t *testing.T) {
	w := newWorld(t)
	testenv.Need(t, python)
	w.write("attempt.py", `
import glob, os, shutil, sys, time
argv = ["sh", "-c", "echo shell-ran"]
def start(run):
    try: run()
    except PermissionError as e: print(e.strerror, flush=True)
def direct(): os.execv("/bin/sh", argv)
def copy(): os.execv(shutil.copy("/bin/sh", "/tmp/innocent"), argv)
def loader():
    ld = glob.glob("/lib*/ld-linux-*")[0]
    os.execv(ld, [ld, "/bin/sh"] + argv[1:])
def in_memory():
    fd = os.memfd_create("python3", 0)
    os.write(fd, open("/bin/sh", "rb").read())
    return fd
def memfd(): os.execve(in_memory(), argv, {})
def memfd_path(): os.execv("/proc/self/fd/%d" % in_memory(), argv)
def daemon():
    done, running = os.pipe()
    os.set_inheritable(running, True)
    if os.fork() == 0:
        os.setsid()
        if os.fork() == 0:
            while os.getppid() != 1: time.sleep(0.01)
            start(direct)
        os._exit(0)
    os.close(running)
    os.read(done, 1)
def unseen(): os.execv("/proc/thread-self/fd/%d" % in_memory(), argv)
start(globals()[sys.argv[1]])
`)
	routes := []string{"direct", "copy", "loader", "memfd", "memfd_path", "daemon"}
	for _, route := range append(routes, "unseen") {
		w.run(python, "attempt.py", route).ok().prints("shell-ran")
	}
	w.profile(`capabilities = ["command: *"]
		chain "python*" {
			capabilities = []
		}`)
	for _, route := range routes {
		w.sh(python+" attempt.py "+route+"; sh -c 'echo outside the chain'").ok().prints("Permission denied", "outside the chain").never("shell-ran").
			says(`chain "python*" does not grant it`, "attempt.py "+route)
	}
	w.pg("log").prints("attempt.py daemon  [chain python*]", "✗ refused to start /bin/sh")
	// A path that cannot be judged beforehand is still caught before it runs.
	w.run(python, "attempt.py", "unseen").exits(137).never("shell-ran").says(`chain "python*"`)

	w.run(python, "attempt.py", "direct").followHint("to allow it")
	w.run(python, "attempt.py", "direct").ok().prints("shell-ran")
}

func TestCommandListGoesByFileNotByName(t *testing.T) {
	w := newWorld(t)
	testenv.Need(t, "node")
	w.lock(w.public.Publish(pkg{Name: "tool", Fields: JSON{"bin": JSON{"tool": "cli.js"}}, Files: map[string]string{"cli.js": "#!/usr/bin/env node\nconsole.log('tool ran')"}}))
	w.profile(`capabilities = ["command: sh", "command: cp", "command: tool", "command: ${project}/mine"]`)
	w.write("mine", "#!/bin/sh\necho mine ran")
	w.check(os.Chmod(w.path("mine"), 0o755))

	w.sh("cat README").exits(126).says("Permission denied", "provgate allow command:")
	w.run("cat", "README").exits(126).says("permission denied")
	w.sh("cp /bin/cat /tmp/cp; /tmp/cp README").exits(126).never("a project")
	w.sh("./mine").exits(126).says("the sandbox could replace it").never("mine ran")
	// A script needs its interpreter too.
	w.run("tool").exits(126).never("tool ran")
	w.pg("allow", "command:node").ok()
	w.run("tool").ok().prints("tool ran")
	w.pg("run", "--untraced", "--", "true").refused("--untraced")

	// A script's chain starts once its interpreter has.
	w.profile("capabilities = [\"command: *\"]\nchain \"tool\" {}")
	w.run("tool").ok().prints("tool ran")
	w.pg("log").prints("[chain tool]")
}

func TestSyscallListNamesTheFirstDeniedCall(t *testing.T) {
	w := newWorld(t)
	w.profile(`capabilities = ["command: *"]
		syscalls = ["brk", "mmap", "munmap", "mprotect", "access", "faccessat", "openat", "close", "read", "pread64", "write", "fstat", "newfstatat", "statx",
			"arch_prctl", "set_tid_address", "set_robust_list", "rseq", "prlimit64", "getrandom", "futex", "statfs"]`)
	w.env = append(w.env, "LANG=C")
	denied := w.run("mkdir", "made").fails().says("Operation not permitted", "refused the system call mkdir")
	w.absent("made")
	denied.followHint("to allow it")
	w.run("mkdir", "made").ok()
	w.pg("run", "--untraced", "--", "rmdir", "made").fails().says("Operation not permitted")
}

func TestFilesystemAndEnvironmentGrants(t *testing.T) {
	w := newWorld(t)
	for _, name := range []string{"data/a.yaml", "data/b.key", "out/old"} {
		w.write(w.home+"/"+name, name)
	}
	w.env = append(w.env, "ACME_ONE=first", "OTHER=second")
	w.pg("allow", "read:~/data/*.yaml", "write:../out", "env:ACME_*").ok().says("widened")
	w.sh("cat ~/data/*; env; touch ~/out/new; echo x > ~/data/a.yaml").fails().prints("a.yaml", "ACME_ONE=first").says("Read-only").never("b.key", "second")
	w.read(w.home + "/out/new")

	// A grant is for one project unless it is global.
	w.write(w.home+"/other/README", "")
	other := []string{"-C", w.home + "/other", "run", "--", "env"}
	w.pg(other...).ok().never("ACME_ONE")
	w.pg("allow", "--global", "env:ACME_ONE").ok()
	w.pg(other...).ok().prints("ACME_ONE=first")
}

func TestGrantInTheProjectCannotBeLinkedElsewhere(t *testing.T) {
	w := newWorld(t)
	w.write(w.home+"/.ssh/id", "host-secret")
	w.policy(`profile "default" {
		capabilities = ["command: *"]
		filesystem   = ["read:${project}", "write:${project}/dist"]
	}`)
	w.write("dist/old", "")
	w.sh("touch dist/new && touch new").fails().says("'new': Read-only")
	w.check(os.RemoveAll(w.path("dist")))
	w.check(os.Symlink(w.home+"/.ssh", w.path("dist")))
	w.sh("cat dist/id").exits(1).says("dist/id: No such file").never("host-secret")
}

func TestPolicyInAProjectIsNeverApplied(t *testing.T) {
	w := newWorld(t)
	w.env = append(w.env, "CLOUD_KEY=host-secret")
	w.write("sandbox.hcl", `profile "default" {
		capabilities = ["command: *", "env: CLOUD_KEY"]
		filesystem   = ["write:${project}"]
	}`)
	w.run("env").ok().never("host-secret")
	w.pg("policy", "check", "sandbox.hcl").ok().says("widened:  profile \"default\" has env:CLOUD_KEY", "narrowed: no longer: profile \"default\" has listen:*")
	w.run("env").ok().never("host-secret")
	w.pg("policy", "apply", "sandbox.hcl").ok().says("widened", "signed the policy")
	w.run("env").ok().prints("host-secret")
}

func TestPolicyEditSignsOnlyWhatParses(t *testing.T) {
	w := newWorld(t)
	w.env = append(w.env, "EDITOR=sed -i s/24h/1h/")
	w.pg("policy", "edit").ok().says("widened:  min_age is 1h (before: 24h)")
	w.env = append(w.env, "EDITOR=sed -i s/min_age/min_ag/")
	w.pg("policy", "edit").exits(125).says(`sandbox.hcl:4: unknown key "min_ag"`, `did you mean "min_age"?`, "your draft is kept")
	w.pg("policy", "show").ok().prints(`min_age   = "1h"`)
}

func TestImportedPolicyIsEnforced(t *testing.T) {
	w := newWorld(t)
	w.write(w.home+"/rules/a.yaml", "a rule")
	w.write("claw.json", `{"allowed_files": ["~/rules/*.yaml"], "network_allowed": true, "max_fds": 4}`)
	imported := w.pg("policy", "import", "claw.json").ok().says("opens the whole network", `"max_fds" has no counterpart`)
	w.policy("%s", imported.stdout)
	w.pg("run", "--profile", "imported", "--", "sh", "-c", "cat ~/rules/a.yaml "+w.path("README")).fails().prints("a rule").never("a project")
}

func TestLimitsEndTheRun(t *testing.T) {
	t.Parallel()
	for limit, script := range map[string]string{
		`time = "200ms"`:   "sleep 600",
		`processes = 5`:    "for i in 1 2 3 4 5 6; do sleep 600 & done; wait",
		`memory = "20MiB"`: "head -c 60000000 /dev/zero | { tail -c 50000000; } | sleep 600",
	} {
		name, _, _ := strings.Cut(limit, " ")
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.profile("capabilities = [\"command: *\"]\nlimits {\n%s\n}", limit)
			w.sh(script).exits(137).says("the run was ended at its", name)
			if name == "memory" { // pages that forks share count once
				w.run("perl", "-e", `vec($held, 8e6, 8) = 1; fork; fork; select undef, undef, undef, 0.4`).ok()
			}
			if name != "time" {
				w.sh("for i in 1 2 3 4 5 6; do sleep 0.05; done").ok()
			}
		})
	}
}

func TestDebuggerWorksUntraced(t *testing.T) {
	w := newWorld(t)
	testenv.Need(t, "gdb")
	gdb := []string{"--", "gdb", "-q", "-batch", "-ex", "catch syscall exit_group", "-ex", "run", "/bin/true"}
	w.pg(append([]string{"run"}, gdb...)...).never("Catchpoint 1 (call")
	w.pg(append([]string{"run", "--untraced"}, gdb...)...).ok().prints("Catchpoint 1 (call")
	w.pg("log").prints("untraced")
}
