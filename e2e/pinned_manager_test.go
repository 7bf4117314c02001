//go:build linux

package e2e

import (
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
)

const (
	emptyPnpmLock  = "lockfileVersion: '9.0'\nimporters:\n  .: {}\n"
	emptyBerryLock = "__metadata:\n  version: 8\n"
)

// onlyNodeOnPath leaves the user Node, npm and the system's programs, and returns a folder that comes before them.
func (w *world) onlyNodeOnPath() string {
	w.Helper()
	dir := w.root + "/nodebin"
	w.write(dir+"/README", "")
	for _, name := range strings.Fields("node npm sh cat env touch mktemp") {
		testenv.Need(w.T, name)
		found, _ := exec.LookPath(name)
		w.check(os.Symlink(found, dir+"/"+name))
	}
	w.env[0] = "PATH=" + dir
	return dir
}

// standInScript is a manager that says which it is, signs what it installs, and tries to get out.
func (w *world) standInScript(version string) string {
	return fmt.Sprintf(`#!/bin/sh
[ "$1" = install ] && echo installed by %[1]s > node_modules/by
{ echo out > %[2]s/escaped; cat %[2]s/secret; echo changed > "$0"; } 2>/dev/null
echo "${0##*/} %[1]s"
`, version, w.home)
}

func (w *world) publishManager(name, version string, age time.Duration) *pkg {
	commands := JSON{"pnpm": "bin/run", "pnpx": "bin/run", "yarn": "bin/yarn.js", "npm": "bin/run", "npx": "bin/run", "cat": "bin/run"}
	script := w.standInScript(version)
	return w.public.Publish(pkg{
		Name: name, Version: version, Age: age, Fields: JSON{"bin": commands}, Files: map[string]string{"bin/run": script, "bin/yarn.js": script},
	})
}

func (w *world) pinManager(pin string) {
	w.write("package.json", reg.Encode(JSON{"name": "app", "packageManager": pin}))
}

func TestPinnedManagerRunsOnlyInASandbox(t *testing.T) {
	w := newWorld(t)
	w.onlyNodeOnPath()
	w.write(w.home+"/secret", "the user's secret")
	first := w.publishManager("pnpm", "10.1.0", 0)
	w.publishManager("pnpm", "10.2.0", 0)
	w.write("pnpm-lock.yaml", emptyPnpmLock)
	w.pinManager(fmt.Sprintf("pnpm@10.1.0+sha512.%x", sha512.Sum512(first.Tarball)))
	const script = "pnpm run x; pnpx x; cat node_modules/by"
	w.sh(script).ok().prints("pnpm 10.1.0", "pnpx 10.1.0", "installed by 10.1.0").says("+ pnpm@10.1.0").never("secret")
	w.pg("run", "--offline", "--", "sh", "-c", script).ok().prints("installed by 10.1.0").never("running")
	w.pg("approve", "--yes", "--", "pnpm", "install").ok().prints("pnpm 10.1.0").never("secret")
	w.absent(w.home + "/escaped")

	// The manager is all that differs, since an installation is not shown a pin from above.
	w.write(".git/HEAD", "ref: refs/heads/main\n")
	w.write("web/pnpm-lock.yaml", emptyPnpmLock)
	w.write("web/package.json", `{"name":"web"}`)
	w.pg("-C", "web", "run", "--approve", "--", "cat", "node_modules/by").ok().prints("installed by 10.1.0")
	w.pinManager("pnpm@10.2.0")
	w.pg("-C", "web", "run", "--approve", "--", "cat", "node_modules/by").ok().prints("installed by 10.2.0")

	w.pg("revoke", "pkg:npm/pnpm@10.2.0").ok()
	w.run("pnpm", "test").refused("pnpm@10.2.0", "revoked")
}

func TestPinnedManagerIsChecked(t *testing.T) {
	w := newWorld(t)
	w.onlyNodeOnPath()
	old := w.publishManager("npm", "41.1.0", 0)
	w.publishManager("npm", "41.2.0", time.Minute)
	w.publishManager("@yarnpkg/cli-dist", "4.1.0", 0)
	berry := []byte(w.standInScript("4.1.0"))
	for pin, want := range map[string]string{
		fmt.Sprintf("npm@41.1.0+sha1.%x", sha1.Sum(old.Tarball)):        "npm 41.1.0",
		fmt.Sprintf("npm@41.1.0+sha256.%x", sha256.Sum256(old.Tarball)): "npm 41.1.0",
		fmt.Sprintf("yarn@4.1.0+sha224.%x", sha256.Sum224(berry)):       "yarn 4.1.0",
	} {
		w.pinManager(pin)
		w.run(strings.Fields(want)[0], "x").ok().prints(want)
	}
	// Both releases are known by now, which must not spare them the check.
	for pin, reason := range map[string]string{
		fmt.Sprintf("npm@41.1.0+sha512.%x", sha512.Sum512(berry)): "package.json pins sha512.",
		fmt.Sprintf("yarn@4.1.0+sha224.%x", sha256.Sum224(nil)):   "package.json pins sha224.",
		"npm@41.1.0+md5.00": "no version with a hash that can be checked",
		"npm@41.2.0":        "npm@41.2.0: it was published",
		"npm@~41.2":         "npm@41.2.0: it was published",
		"npm@" + old.URL:    "pins an address in place of a version",
	} {
		w.pinManager(pin)
		w.run("npm", "x").refused(reason).never("npm 41.")
	}
	choices := []JSON{{"name": "npm", "version": "^41.1", "onFail": "error"}, {"name": "bun"}}
	w.write("package.json", reg.Encode(JSON{"devEngines": JSON{"packageManager": choices}}))
	w.pg("run", "--", "sh", "-c", "command -v npm").ok().prints("nodebin/npm").says("asks for npm@^41.1, which is not approved")
	w.sh("npx x").ok().prints("npx 41.1.0")

	// The installed one meets these.
	w.public.Requests()
	for _, engine := range []JSON{{"name": "npm", "version": ">=7"}, {"name": "npm", "version": "3", "onFail": "warn"}} {
		w.write("package.json", reg.Encode(JSON{"devEngines": JSON{"packageManager": engine}}))
		w.sh("command -v npm").ok().prints("nodebin/npm")
	}
	w.neverAsked(w.public, "npm")
}

func TestLockfileGetsTheManagerThatItLacks(t *testing.T) {
	w := newWorld(t)
	programs := w.onlyNodeOnPath()
	w.publishManager("pnpm", "10.1.0", 0)
	w.publishManager("pnpm", "10.2.0", time.Minute)
	w.publishManager("pnpm", "11.0.0", 0)
	w.write(w.root+"/corepack/dist/pnpm.js", "#!/bin/sh\nexit 1\n")
	w.check(os.Chmod(w.root+"/corepack/dist/pnpm.js", 0o755))
	w.check(os.Symlink(w.root+"/corepack/dist/pnpm.js", programs+"/pnpm"))
	w.write("package.json", `{"name":"app"}`)
	w.write("pnpm-lock.yaml", emptyPnpmLock)
	w.run("cat", "node_modules/by").ok().prints("installed by 10.1.0")
	w.check(os.Remove(w.path("pnpm-lock.yaml")))

	cpu := strings.NewReplacer("amd64", "x64", "arm64", "aarch64").Replace(runtime.GOARCH)
	binaries := JSON{"@oven/bun-windows-x64": "1.2.0", "@oven/bun-linux-x64-musl-baseline": "1.2.0"} // the source lacks these
	for name, says := range map[string]string{"@oven/bun-linux-" + cpu: "1.2.0", "@oven/bun-linux-" + cpu + "-musl": "for musl"} {
		w.public.Publish(pkg{Name: name, Version: "1.2.0", Files: map[string]string{"bin/bun": w.standInScript(says)}})
		binaries[name] = "1.2.0"
	}
	commands := JSON{"bun": "bin/bun.exe", "bunx": "bin/bunx.exe"}
	w.public.Publish(pkg{Name: "bun", Version: "1.2.0", Fields: JSON{"bin": commands, "optionalDependencies": binaries}})
	w.write("bun.lock", `{"lockfileVersion": 1, "workspaces": {"": {}}}`)
	w.public.Requests()
	w.sh("bunx x; cat node_modules/by").ok().prints("bunx 1.2.0", "installed by 1.2.0").says("+ @oven/bun-linux-" + cpu + "-musl")
	w.neverAsked(w.public, "musl-1.2.0.tgz")
}

func TestYarnOfTheProjectRunsOnlyInASandbox(t *testing.T) {
	w := newWorld(t)
	w.onlyNodeOnPath()
	w.write(w.home+"/secret", "the user's secret")
	w.pinManager("yarn@4.1.0")
	w.write("yarn.lock", emptyBerryLock)
	w.write(".yarnrc.yml", "yarnPath: \"./tools/yarn.cjs\" # ours\r\n")
	for _, edition := range []string{"first", "second"} {
		w.write("tools/yarn.cjs", fmt.Sprintf("require('child_process').execFileSync('sh', ['-c', %q, 'yarn', process.argv[2]], {stdio: 'inherit'})",
			strings.Replace(w.standInScript(edition), `echo changed > "$0";`, "", 1)))
		w.sh("cat node_modules/by; cd tools; yarn x").ok().prints("installed by "+edition, "yarn "+edition).never("secret")
	}
	w.absent(w.home + "/escaped")
	w.neverAsked(w.public, "yarn")
}

func TestFailureOfAStandInManagerIsNotBlamedOnTheLockfile(t *testing.T) {
	w := newWorld(t)
	programs := w.onlyNodeOnPath()
	w.write("package.json", `{"name":"app"}`)
	w.write(programs+"/pnpm", "#!/bin/sh\nexit 1\n")
	w.check(os.Chmod(programs+"/pnpm", 0o755))
	w.write("pnpm-lock.yaml", emptyPnpmLock)
	w.pg("approve", "--yes").ok()
	w.pinManager("pnpm@11.0.0")
	w.pg("run", "--", "pnpm", "test").exits(125).says("package.json asks for pnpm@11.0.0, and another pnpm ran").never("out of date")
}
