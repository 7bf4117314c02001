//go:build linux

package e2e

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/provgate/provgate/internal/durable"
)

// An operation is a command to interrupt, each time from the state that prepare leaves.
type operation struct {
	name string
	// status is the one with which the command ends when nothing is in its way.
	status int
	// ending, if set, keeps the points to that many last changes.
	ending int
	// slow says that a point takes seconds, so that it gets a quarter as many.
	slow bool
	// onlyKills says that the user's own command writes too, and would fail in its own way on a full disk.
	onlyKills bool
	// vague says that a program which provgate starts may meet the full disk, and not name it.
	vague bool
	// crowds says that the command must also succeed when it is given several times at once.
	crowds bool
	// asks is what a client asks for, if the command is a mirror. Its answer then stands for the command's result.
	asks string
	// prepare returns provgate's arguments, or a shim's path with its own, and what must hold afterwards.
	// done says that the command reported success.
	prepare func(w *world) (command []string, verify func(done bool))
}

const killed = 128 + 9

// CRASH_POINTS says how many points of each operation are tried, and CRASH_SEED chooses others.
func TestSlowKillAtSeededPointsLeavesStateWhole(t *testing.T) { interruptAll(t, 3, "kill") }

func TestSlowFullDiskAtSeededPointsLeavesStateWhole(t *testing.T) {
	interruptAll(t, 2, "full", "tight")
}

func interruptAll(t *testing.T, points int, faults ...string) {
	t.Parallel()
	for _, op := range operations {
		if op.onlyKills && faults[0] != "kill" {
			continue
		}
		t.Run(op.name, func(t *testing.T) {
			w := newWorld(t)
			w.interrupt(op, faults, w.setting("CRASH_POINTS", points))
		})
	}
}

func (w *world) setting(variable string, usual int) int {
	value, err := strconv.Atoi(cmp.Or(os.Getenv(variable), strconv.Itoa(usual)))
	w.check(err)
	return value
}

// interrupt takes the faults in turn. They must count the same calls.
func (w *world) interrupt(op operation, faults []string, wanted int) {
	command, verify := op.prepare(w)
	restore := w.checkpoint()
	whole, calls, _ := w.crash(op, faults[0], 0, command)
	whole.exits(op.status)
	if calls == 0 {
		whole.fail("it changes nothing")
	}
	verify(true)
	skipped := max(calls-cmp.Or(op.ending, calls), 0)
	calls -= skipped
	if op.slow {
		wanted = (wanted + 3) / 4
	}
	wanted = min(wanted, calls)

	seed := w.setting("CRASH_SEED", 1)
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	var tried, failures int
	var last string
	defer func() { w.Logf("%d points of %d, seed %d; the last was %s", tried, calls, seed, last) }()
	for i := range wanted {
		fault := faults[(i+seed)%len(faults)]
		// One point from each equal stretch, so that no phase is missed.
		from := i * calls / wanted
		to := (i + 1) * calls / wanted
		var r result
		var point string
		// Threads race to make the same folder, so a run may make a few calls less than the first did.
		for nth, made := 1+skipped+from+random.IntN(to-from), 0; point == ""; nth = min(made, nth-1) {
			if nth < 1 {
				r.fail("it was never interrupted")
			}
			restore()
			r, made, point = w.crash(op, fault, nth, command)
			last = fmt.Sprint(fault, " ", nth, ": ", point)
		}
		tried++
		switch {
		case r.status == op.status && (fault != "kill" || op.asks != ""):
			// A shortcut may go unwritten, and a mirror may have answered already.
		case fault == "kill":
			r.exits(killed)
		case op.vague:
			r.exits(125)
			failures++
		default:
			r.exits(125).contains(strings.ToLower(r.stdout+r.stderr), []string{"no space left on device"})
			if op.asks == "" {
				r.contains(r.stdout+r.stderr, []string{"make room"})
			}
			failures++
		}
		w.pg("store", "check").ok()
		verify(r.status == op.status)
		// No keys or packages are left lying about. An empty folder in the state may be.
		w.host("find", w.state, w.home, "-path", "*/.trust-*/*", "-o", "-name", ".provgate-*").ok().never(w.root)
	}
	if faults[0] != "kill" && failures < wanted/8 {
		w.Fatalf("a full disk stopped only %d of %d commands", failures, wanted)
	}
}

// crash returns how many changes the command made, and the one at which it was interrupted.
func (w *world) crash(op operation, fault string, nth int, command []string) (r result, made int, point string) {
	w.Helper()
	r = w.perform(op, command, binDir+"/crash", fault, strconv.Itoa(nth), w.root).says("crash: ")
	count, point, _ := strings.Cut(r.stderr[strings.LastIndex(r.stderr, "crash: ")+len("crash: "):], " ")
	made, err := strconv.Atoi(count)
	w.check(err)
	return r, made, strings.TrimSpace(point)
}

// perform gives an operation's command, under a wrapper if there is one.
func (w *world) perform(op operation, command []string, wrapper ...string) result {
	w.Helper()
	if !filepath.IsAbs(command[0]) {
		wrapper = append(wrapper, "provgate")
	}
	words := append(wrapper, command...)
	if op.asks == "" {
		return w.host(words[0], words[1:]...)
	}
	return w.serveOnce(op.asks, words)
}

// serveOnce starts a mirror, has one client ask, and stops it. The status is 0 if the client was served,
// and 125 if a mirror that went on running told it to try again.
func (w *world) serveOnce(path string, words []string) result {
	cmd := w.command(words[0], words[1:]...)
	stderr, err := cmd.StderrPipe()
	w.check(errors.Join(err, cmd.Start()))
	var said strings.Builder
	var answer result
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		fmt.Fprintln(&said, lines.Text())
		if found := regexp.MustCompile(`serving .* at (\S+)$`).FindStringSubmatch(lines.Text()); found != nil {
			answer = (&servedMirror{w: w, url: found[1]}).ask(path, mirrorBearer)
			cmd.Process.Signal(syscall.SIGTERM)
		}
	}
	cmd.Wait()
	r := result{w, cmd.Args, answer.stdout, said.String(), cmd.ProcessState.ExitCode()}
	switch {
	case answer.status == http.StatusOK:
		r.status = 0
	case r.status == 0 && answer.status >= http.StatusInternalServerError:
		r.status = 125
	case r.status == 0:
		r.status = cmp.Or(answer.status, -1)
	}
	return r
}

// checkpoint returns a function that puts the whole world back as it is now.
func (w *world) checkpoint() (restore func()) {
	saved := w.root + ".saved"
	w.Cleanup(func() { durable.RemoveAll(saved) })
	outside := *w
	outside.project = "/"
	outside.host("cp", "-a", w.root, saved).ok()
	return func() {
		w.check(durable.RemoveAll(w.root))
		outside.host("cp", "-a", saved, w.root).ok()
	}
}
