//go:build linux

package e2e

import (
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
)

func TestSnapshotIsImmutable(t *testing.T) {
	w := newWorld(t)
	w.lock(w.publish("left"))
	w.node(`try { fs.writeFileSync("node_modules/left/index.js", "x") } catch (e) { e.code }`).ok().prints("EROFS")
	for _, attempt := range []string{"chmod 777 node_modules/left/index.js", "rm node_modules/left/index.js", "mkdir node_modules/new"} {
		w.sh(attempt).fails().says("Read-only file system")
	}
	w.sh("ln node_modules/left/index.js alias").fails().says("cross-device")
	w.sh("mv node_modules aside").fails().says("busy")

	w.sh("echo cached > node_modules/.cache/note").ok()
	w.sh("cat node_modules/.cache/note").ok().prints("cached")
	w.pg("store", "check").ok()
}

func TestHostIsOutOfReach(t *testing.T) {
	w := newWorld(t)
	w.lock(w.publish("left"))
	w.write(w.home+"/.ssh/id", "host-secret")
	w.env = append(w.env, "CLOUD_KEY=host-secret")
	w.sh("env; cat /proc/*/environ ~/.ssh/id ~/.npmrc /etc/shadow").fails().prints("PROVGATE=1").says("/etc/shadow: No such file").never("host-secret", "fund=false")
	w.sh("ls " + w.state).fails().says("No such file")
	w.sh("grep -h ^Cap /proc/self/status | cut -f2 | sort -u; ls /proc/self/fd; ls /proc/1").prints("0000000000000000\n0\n1\n2\n3\n").says("/proc/1")
	w.sh("echo x > /proc/self/comm || touch /usr/x || touch /x || chmod 600 /dev/null").exits(1).says("comm: Read-only", "/usr/x': Read-only", "'/x': Read-only", "/dev/null': Read-only")
	w.sh("kill -TERM 1; kill -SEGV 1; echo alive").ok().prints("alive")
	w.run("probe", "calls").ok().prints(
		"unshare=EPERM", "untraced=EPERM", "clone3=ENOSYS", "mount_setattr=EPERM", "setns=EPERM", "ptrace=EPERM",
		"keyctl=EPERM", "io_uring=ENOSYS", "tiocsti=EPERM", "packet=EAFNOSUPPORT", "prlimit=EPERM", "listener=EPERM")

	port := w.echoServer("tcp", "127.0.0.1:0")
	w.host(binDir+"/probe", "dial", "tcp", port).ok().prints("echo: hello")
	w.run("probe", "dial", "tcp", port).fails().prints("connection refused")
}

// echoServer answers each connection's first line, and returns its address.
func (w *world) echoServer(network, address string) string {
	listener, err := net.Listen(network, address)
	w.check(err)
	w.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			var line string
			fmt.Fscanln(conn, &line)
			fmt.Fprintln(conn, "echo:", line)
			conn.Close()
		}
	}()
	return listener.Addr().String()
}

func TestHostSocketInTheProjectIsOutOfReach(t *testing.T) {
	w := newWorld(t)
	socket := w.echoServer("unix", w.path("agent.sock"))
	w.check(os.Chmod(socket, 0o777))
	if strings.Contains(w.pg("doctor").stdout, "without Landlock's control") {
		w.run("true").ok()
		w.pg("log").prints("gap ", "host socket")
		return
	}
	w.run("probe", "dial", "unix", socket).fails().prints("permission denied")
	w.pg("allow", "write:"+w.echoServer("unix", w.root+"/granted.sock")).ok()
	w.check(os.Chmod(w.root+"/granted.sock", 0o777))
	w.run("probe", "dial", "unix", w.root+"/granted.sock").ok().prints("echo: hello")
}

func TestStateAndCredentialsInsideTheProjectStayHidden(t *testing.T) {
	w := newWorld(t)
	w.env = append(w.env, "PROVGATE_HOME="+w.path("ci/state"))
	w.lockWith(nil, JSON{"lib": JSON{}}, w.publish("left"))
	w.write("lib/.npmrc", "_auth=project-token")
	w.write(".npmrc", "@other:registry=${UNSET}\nsave-exact=true\n//npm.acme.test/:_authToken=project-token\n")
	w.sh("cat .npmrc lib/.npmrc; find ci; cat node_modules/left/index.js").ok().prints("save-exact=true", "left@1.0.0").never("project-token", "trust/keys", "state/store")
	w.sh("mv ci aside").fails().says("busy")
	w.glob(w.path("ci/state/trust/keys/root.key"))
}

func TestNamedKeyInsideTheProjectStaysHidden(t *testing.T) {
	w := newWorld(t)
	w.lock(w.publish("left"))
	w.pg("trust", "key", "./ci").ok()
	w.host("cat", "ci.key").ok().prints("PRIVATE KEY")
	w.env = append(w.env, "PROVGATE_KEYS="+w.path("ci.key"))
	const look = "cat ci.key; echo looked"
	w.sh(look).ok().prints("looked").never("PRIVATE KEY")
	w.pg("approve", "--yes", "--", "sh", "-c", look).ok().prints("looked").never("PRIVATE KEY")
}

func TestHomeIsNeverGrantedAsAProject(t *testing.T) {
	w := newWorld(t)
	w.pg("-C", w.home, "run", "--", "true").exits(125).says("whole home")
	// A repository of dotfiles does not make the home a project.
	w.write(w.home+"/.git/HEAD", "")
	w.sh("ls -A ~").ok().never(".npmrc")
}

func TestPrivateHomePersistsPerProject(t *testing.T) {
	w := newWorld(t)
	w.sh("echo kept > ~/note; echo kept > /tmp/note; mkdir -p $npm_config_cache; touch $npm_config_cache/download").ok()
	w.absent(w.home + "/note")
	w.sh("cat ~/note /tmp/note; test ! -e $npm_config_cache/download").ok().prints("kept\nkept")
	w.pg("run", "--fresh", "--", "cat", w.home+"/note").exits(1).says("note: No such file")
	w.write(w.home+"/other/README", "")
	w.pg("-C", w.home+"/other", "run", "--", "cat", w.home+"/note").exits(1).says("note: No such file")
}

func TestToolchainOnPathIsVisibleButNotItsSurroundings(t *testing.T) {
	w := newWorld(t)
	for _, program := range []string{"/.nvm/versions/v1/bin/tool", "/code/bin/helper"} {
		w.write(w.home+program, "#!/bin/sh\ncat \"$(dirname \"$0\")/../lib/node_modules/data\" \"$(dirname \"$0\")/../secret\"\n")
		w.check(os.Chmod(w.home+program, 0o755))
	}
	w.write(w.home+"/.nvm/versions/v1/lib/node_modules/data", "toolchain-data")
	w.write(w.home+"/code/secret", "host-secret")
	w.env = append(w.env, w.env[0]+":"+w.home+"/.nvm/versions/v1/bin:"+w.home+"/code/bin")
	w.sh("tool; helper; touch ~/.nvm/versions/v1/bin/new").fails().prints("toolchain-data").says("Read-only").never("host-secret")
}

func TestGitIsReadOnlyAndWorksInAWorktree(t *testing.T) {
	w := newWorld(t)
	testenv.Need(t, "git")
	w.write("tools/hooks/pre-commit", "")
	w.host("sh", "-c", "git init -q && git config core.hooksPath tools/hooks && git add . && "+
		"git -c user.name=t -c user.email=t@acme.test commit -qm first --no-verify && git worktree add -q ../second").ok()
	for attempt, want := range map[string]struct {
		status int
		reason string
	}{
		"touch .git/hooks/x":              {1, "Read-only"},
		"mv .git aside":                   {1, "busy"},
		"echo x > tools/hooks/pre-commit": {2, "Read-only"},
		"mv tools aside":                  {1, "busy"},
	} {
		w.sh(attempt).exits(want.status).says(want.reason)
	}
	w.write(".gitmodules", "[submodule \"lib\"]\n\tpath = lib\n")
	w.write("lib/.git", "gitdir: ../.git/modules/lib")
	w.host("git", "config", "core.hooksPath", "absent/hooks").ok()
	w.sh("mkdir -p absent/hooks || echo x > lib/.git").fails().says("absent/hooks", "lib/.git: Read-only")
	w.absent("absent")

	second := []string{"-C", w.home + "/second", "run", "--", "sh", "-c"}
	w.pg(append(second, "touch new && git status --short && git log --oneline")...).ok().prints("?? new", "first")
	w.pg(append(second, "git add new")...).fails().says("Read-only")
	w.pg("-C", w.home+"/second", "allow", "write:.git").ok()
	w.pg(append(second, "git add new")...).ok()

	// A .git file that merely points somewhere opens nothing.
	w.write(w.home+"/third/.git", "gitdir: "+w.project+"/.git/worktrees/second\n")
	w.pg("-C", w.home+"/third", "run", "--", "ls", w.project+"/.git").fails().says("No such file")
}

func TestChangedFilesThatTheHostExecutesAreNamed(t *testing.T) {
	w := newWorld(t)
	w.write(".github/workflows/old.yml", "")
	w.write(".envrc", "a")
	w.sh("touch -r .envrc then; echo b > .envrc; touch -r then .envrc; touch .github/workflows/new.yml").ok().
		says(".envrc, .github/workflows/new.yml").never("old.yml")
}

func TestExitStatusIsTheCommandsOwn(t *testing.T) {
	w := newWorld(t)
	w.sh("exit 3").exits(3)
	w.sh("kill -KILL $$").exits(137)
	w.run("no-such-command").exits(127).says("command not found")
	w.run("./README").exits(126).says("permission denied")
	w.host("sh", "-c", "echo piped | provgate run -- sh -c 'cat; echo aside > /dev/stderr' 2> err; cat err").ok().prints("piped\naside")
}

func TestSignalsReachTheCommand(t *testing.T) {
	w := newWorld(t)
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP} {
		run := w.start("run", "--", "sh", "-c", "trap 'exit 42' TERM INT HUP; echo ready; while :; do sleep 0.05; done")
		w.check(run.cmd.Process.Signal(signal))
		run.wait().exits(42)
	}
}

func TestNohupIsRespected(t *testing.T) {
	w := newWorld(t)
	w.host("sh", "-c", "mkfifo ready; nohup provgate run -- sh -c 'echo > ready; sleep 0.3' & read line < ready; kill -HUP $!; wait $!").ok()
}

func TestNothingOutlivesTheRun(t *testing.T) {
	w := newWorld(t)
	w.lock(w.publish("left"))
	// Each sleep holds standard output, so these would wait for it.
	w.sh("setsid sleep 900 & echo done").ok()
	run := w.start("run", "--", "sh", "-c", "setsid sleep 900 & echo ready; sleep 900")
	w.check(run.cmd.Process.Kill())
	run.wait()

	w.glob(w.path("node_modules"))
	w.run("true").ok()
	w.absent("node_modules")
}

func TestLosingAMountEndsTheRun(t *testing.T) {
	w := newWorld(t)
	w.lock(w.publish("left"))
	run := w.pause("echo still here")
	w.check(os.Remove(w.path("node_modules")))
	run.wait().exits(125).says("removed or replaced from outside").never("still here")
}

func TestDoctorNamesWhatIsMissing(t *testing.T) {
	w := newWorld(t)
	w.pg("doctor").ok().prints("ok       user namespaces", "ok       Landlock")
	testenv.Need(t, "unshare")
	noNamespaces := "echo 0 > /proc/sys/user/max_user_namespaces; provgate "
	w.host("unshare", "-Ur", "sh", "-c", noNamespaces+"doctor").exits(125).prints("MISSING  user namespaces", "user.max_user_namespaces")
	w.host("unshare", "-Ur", "sh", "-c", noNamespaces+"run -- touch ran").exits(125).says("lacks user namespaces")
	// Docker masks parts of /proc in the same way.
	w.host("unshare", "-Urm", "sh", "-c", "mount -t tmpfs none /proc/bus; provgate doctor").exits(125).prints("MISSING  a private /proc", "systempaths=unconfined")
	w.run("provgate", "doctor").exits(125).prints("MISSING  user namespaces", "seccomp=unconfined")
	w.absent("ran")
}
