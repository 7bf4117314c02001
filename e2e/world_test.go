//go:build linux

// Package e2e drives the real binary against real package managers, servers and namespaces.
package e2e

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
)

type (
	JSON = reg.JSON
	pkg  = reg.Package
)

var (
	binDir string
	// With PROVGATE_TEST_UID set, root runs every command as that user.
	testUser *syscall.Credential
)

func TestMain(m *testing.M) {
	if uid, err := strconv.Atoi(os.Getenv("PROVGATE_TEST_UID")); err == nil {
		testUser = &syscall.Credential{Uid: uint32(uid), Gid: uint32(uid)}
	}
	// Tests also wait, for a registry or a clock, so one more keeps the cores busy. The command line is read later, and wins.
	flag.Set("test.parallel", strconv.Itoa(runtime.GOMAXPROCS(0)+1))
	binDir, _ = os.MkdirTemp("", "provgate-bin-")
	// provgate is built as make install does it.
	build := exec.Command("sh", "-ec", `sh release/compile.sh "$0/provgate"
		go build -o "$0/" ./e2e/testdata/probe ./e2e/testdata/crash ./e2e/testdata/sigstore-kms-test`, binDir)
	build.Dir = ".."
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	status := 1
	if build.Run() == nil && os.Chmod(binDir, 0o755) == nil {
		// Only now, because provgate itself is built with the usual Go.
		if tools := os.Getenv("PROVGATE_TEST_TOOLS"); tools != "" {
			os.Setenv("PATH", tools+":"+os.Getenv("PATH"))
		}
		status = m.Run()
	}
	os.RemoveAll(binDir)
	os.Exit(status)
}

// A world is a user with a home, a state folder, a project and a public registry.
type world struct {
	*testing.T
	root, home, state, project string
	env                        []string
	public                     *reg.Registry
	// uid, if set, runs the commands in place of the usual user.
	uid uint32
	// runsUnder, if set, is the profile that run names.
	runsUnder string
}

// smokeTests are the only tests that get a world under -short: one approval, one sandbox, one refusal and the stored formats.
var smokeTests = []string{
	"TestApprovalIsAskedForOnceAndThenRemembered",
	"TestSnapshotIsImmutable",
	"TestExitStatusIsTheCommandsOwn",
	"TestRolledBackPolicyStopsTheRun",
	"TestStateOfEveryReleaseOpens",
}

func TestSmokeTestsExist(t *testing.T) {
	declared := declaredTests(t)
	for _, name := range smokeTests {
		if !declared[name] {
			t.Errorf("there is no %s", name)
		}
	}
}

// newWorld makes its test parallel. A test that makes worlds only in its subtests calls t.Parallel itself, or all others wait for it.
// Worlds lie in the folder that PROVGATE_TEST_WORLDS names, or else in the usual temporary one.
func newWorld(t *testing.T) *world {
	if name, _, _ := strings.Cut(t.Name(), "/"); testing.Short() && !slices.Contains(smokeTests, name) {
		t.Skip("not in the smoke set")
	}
	t.Parallel()
	root, err := os.MkdirTemp(os.Getenv("PROVGATE_TEST_WORLDS"), "provgate-e2e-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { durable.RemoveAll(root) })
	w := &world{T: t, root: root, home: root + "/home", state: root + "/state", project: root + "/home/app"}
	w.env = []string{"PATH=" + binDir + ":" + os.Getenv("PATH"), "HOME=" + w.home, "PROVGATE_HOME=" + w.state, "LANG=C.UTF-8", "USER=tester"}
	w.env = append(w.env, "PROVGATE_BACKGROUND=off") // nothing may outlive a test
	w.public = w.registry()
	w.write(w.project+"/README", "a project\n")
	w.npmrc()
	return w
}

func (w *world) registry() *reg.Registry {
	r := reg.New()
	w.Cleanup(r.Close)
	return r
}

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(w.project, name)
}

func (w *world) write(name, content string) {
	w.Helper()
	w.check(os.MkdirAll(filepath.Dir(w.path(name)), 0o755))
	w.check(os.WriteFile(w.path(name), []byte(content), 0o644))
	for dir := w.path(name); testUser != nil && strings.HasPrefix(dir, w.root); dir = filepath.Dir(dir) {
		w.check(os.Lchown(dir, int(testUser.Uid), int(testUser.Gid)))
	}
}

func (w *world) read(name string) string {
	w.Helper()
	content, err := os.ReadFile(w.path(name))
	w.check(err)
	return string(content)
}

// copyIn copies a folder of this repository into the project.
func (w *world) copyIn(dir string) {
	w.check(fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, _ := os.ReadFile(filepath.Join(dir, name))
		info, _ := entry.Info()
		w.write(name, string(content))
		return os.Chmod(w.path(name), info.Mode()|0o200)
	}))
}

func (w *world) absent(name string) {
	w.Helper()
	if _, err := os.Lstat(w.path(name)); err == nil {
		w.Fatalf("%s exists", name)
	}
}

func (w *world) glob(pattern string) []string {
	w.Helper()
	found, _ := filepath.Glob(pattern)
	if len(found) == 0 {
		w.Fatalf("nothing matches %s", pattern)
	}
	return found
}

func (w *world) npmrc(lines ...string) {
	w.write(w.home+"/.npmrc", "registry="+w.public.URL+"\nfund=false\naudit=false\nupdate-notifier=false\n"+strings.Join(lines, "\n")+"\n")
}

// useRealRegistry takes the registry, proxy and CAs of whoever runs the tests.
func (w *world) useRealRegistry() {
	testenv.Need(w.T, "npm")
	settings, err := exec.Command("npm", "config", "get", "registry", "cafile", "https-proxy").Output()
	w.check(err)
	w.npmrc(strings.ReplaceAll(strings.ReplaceAll(string(settings), "cafile=null", ""), "https-proxy=null", ""))
	for _, name := range []string{"HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy", "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "PIP_INDEX_URL", "UV_DEFAULT_INDEX", "GOPROXY", "GOSUMDB"} {
		if value := os.Getenv(name); value != "" {
			w.env = append(w.env, name+"="+value)
		}
	}
}

func (w *world) publish(name string) *pkg { return w.public.Publish(pkg{Name: name}) }

// lock makes the project depend on packages.
func (w *world) lock(packages ...*pkg) { w.lockWith(nil, nil, packages...) }

// lockWith is lock with changes to package.json and to the lockfile's entries.
func (w *world) lockWith(fields, entries JSON, packages ...*pkg) {
	packageJSON, lockfile := reg.Project(packages, entries)
	packageJSON = reg.Merge(packageJSON, fields)
	lockfile["packages"].(JSON)[""] = reg.Merge(packageJSON, JSON{"scripts": nil})
	w.write("package.json", reg.Encode(packageJSON))
	w.write("package-lock.json", reg.Encode(lockfile))
}

// policy signs text as the policy.
func (w *world) policy(text string, args ...any) {
	w.Helper()
	w.write(w.root+"/sandbox.hcl", fmt.Sprintf(text, args...))
	w.pg("policy", "apply", w.root+"/sandbox.hcl").ok()
}

func (w *world) command(program string, args ...string) *exec.Cmd {
	if program == "provgate" {
		program = binDir + "/provgate"
	}
	ctx, cancel := context.WithTimeout(context.Background(), 12*time.Minute)
	w.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = w.project, w.env, &syscall.SysProcAttr{Credential: testUser}
	if w.uid != 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: w.uid, Gid: w.uid}
	}
	return cmd
}

type result struct {
	w              *world
	args           []string
	stdout, stderr string
	status         int
}

// host runs a program outside any sandbox.
func (w *world) host(program string, args ...string) result {
	w.Helper()
	cmd := w.command(program, args...)
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		w.Fatal(err)
	}
	return result{w, cmd.Args, stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func (w *world) pg(args ...string) result { w.Helper(); return w.host("provgate", args...) }

// run runs a command in the sandbox, approving what needs it.
func (w *world) run(args ...string) result {
	w.Helper()
	if w.runsUnder != "" {
		return w.pg(append([]string{"run", "--approve", "--profile", w.runsUnder, "--"}, args...)...)
	}
	return w.pg(append([]string{"run", "--approve", "--"}, args...)...)
}

func (w *world) sh(script string) result { w.Helper(); return w.run("sh", "-c", script) }

func (w *world) node(expression string) result {
	w.Helper()
	testenv.Need(w.T, "node")
	return w.run("node", "-p", expression)
}

func (r result) fail(format string, args ...any) {
	r.w.Helper()
	r.w.Fatalf("%q: %s\nstatus: %d\nstdout: %.3000s\nstderr: %.3000s", r.args[1:], fmt.Sprintf(format, args...), r.status, r.stdout, r.stderr)
}

func (r result) exits(status int) result {
	r.w.Helper()
	if r.status != status {
		r.fail("want status %d", status)
	}
	return r
}

func (r result) ok() result { r.w.Helper(); return r.exits(0) }

func (r result) fails() result {
	r.w.Helper()
	if r.status == 0 {
		r.fail("want a failure")
	}
	return r
}

func (r result) contains(stream string, wanted []string) result {
	r.w.Helper()
	for _, text := range wanted {
		if !strings.Contains(stream, text) {
			r.fail("want %q", text)
		}
	}
	return r
}

func (r result) prints(wanted ...string) result { r.w.Helper(); return r.contains(r.stdout, wanted) }
func (r result) says(wanted ...string) result   { r.w.Helper(); return r.contains(r.stderr, wanted) }

func (r result) refused(reasons ...string) result { r.w.Helper(); return r.exits(77).says(reasons...) }

func (r result) never(unwanted ...string) result {
	r.w.Helper()
	for _, text := range unwanted {
		if strings.Contains(r.stdout+r.stderr, text) {
			r.fail("do not want %q", text)
		}
	}
	return r
}

func (r result) decode(into any) {
	r.w.Helper()
	if err := json.Unmarshal([]byte(r.stdout), into); err != nil {
		r.fail("%v", err)
	}
}

// followHint runs the provgate command that a refusal suggests, as a user would paste it.
func (r result) followHint(lead string) {
	r.w.Helper()
	_, rest, found := strings.Cut(r.stderr, "hint: "+lead+": ")
	if !found {
		r.fail("want a hint %q", lead)
	}
	line, _, _ := strings.Cut(rest, "\n")
	r.w.host("sh", "-c", line).ok()
}

// A background is a run that has printed its first line and waits for one.
type background struct {
	w      *world
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout *bufio.Reader
	stderr bytes.Buffer
}

func (w *world) start(args ...string) *background {
	w.Helper()
	return w.startProgram("provgate", args...)
}

func (w *world) startProgram(program string, args ...string) *background {
	w.Helper()
	b := &background{w: w, cmd: w.command(program, args...)}
	b.stdin, _ = b.cmd.StdinPipe()
	stdout, _ := b.cmd.StdoutPipe()
	b.stdout, b.cmd.Stderr = bufio.NewReader(stdout), &b.stderr
	w.check(b.cmd.Start())
	if _, err := b.stdout.ReadString('\n'); err != nil {
		b.wait().fail("it printed nothing")
	}
	return b
}

// pause starts a sandbox that runs script once it is resumed.
func (w *world) pause(script string) *background {
	w.Helper()
	return w.start("run", "--approve", "--", "sh", "-c", "echo ready; read line; "+script)
}

func (b *background) resume() result {
	b.stdin.Close()
	return b.wait()
}

func (b *background) wait() result {
	rest, _ := io.ReadAll(b.stdout)
	b.cmd.Wait()
	return result{b.w, b.cmd.Args, string(rest), b.stderr.String(), b.cmd.ProcessState.ExitCode()}
}

func (w *world) eventually(what string, holds func() bool) {
	w.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (w *world) neverAsked(r *reg.Registry, name string) {
	w.Helper()
	for _, path := range r.Requests() {
		if strings.Contains(path, name) {
			w.Fatalf("the registry was asked for %s", path)
		}
	}
}

// listTree prints every path with its kind, mode, link target and digest, but for the documented differences from npm.
const listTree = `find . -path '*node_modules*' ! -name .package-lock.json ! -name .cache ! -name .tmp ! -name .vite ! -name .vite-temp \
	! -name .vitest ! -name '*vitest-cache' ! -name tsconfig.tmp.tsbuildinfo \
	\( -type f -exec sha256sum {} + -printf '%p %m\n' -o -printf '%p %y %m %l\n' \) | LC_ALL=C sort`

// sameTreeAsNpm compares the mounted tree with what npm ci writes.
func (w *world) sameTreeAsNpm() {
	w.Helper()
	testenv.Need(w.T, "npm")
	mounted := w.sh(listTree).ok().stdout
	w.host("sh", "-c", "umask 022; npm ci --ignore-scripts").ok()
	w.write(w.root+"/mounted", mounted)
	w.write(w.root+"/installed", w.host("sh", "-c", listTree).ok().prints("node_modules/").stdout)
	w.host("diff", w.root+"/installed", w.root+"/mounted").ok()
}
