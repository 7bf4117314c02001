package sandbox

import (
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestPollingRestsAfterALostTurn(t *testing.T) {
	var e events
	now := time.Now()
	polls := func(after time.Duration) bool {
		e.forked(now.Add(after))
		return e.pollUntil.After(now.Add(after))
	}
	e.yielded(now, lostTurn/2)
	if !polls(0) {
		t.Error("a short yield has stopped the polling")
	}
	e.yielded(now, lostTurn)
	if polls(lostTurn) {
		t.Error("it polls on a busy machine")
	}
	e.yielded(now, time.Hour) // the whole run was suspended
	if !polls(2 * longestRest) {
		t.Error("it never polls again")
	}
}

func TestArgumentsAtAnExecAreThoseThatTheKernelShows(t *testing.T) {
	runtime.LockOSThread() // only the thread that started it may look at a tracee
	defer runtime.UnlockOSThread()
	variables := []string{"A=1", "B=" + strings.Repeat("b", 1000)}
	for name, c := range map[string]struct {
		args, env []string
		onStack   bool
	}{
		"usual":        {[]string{"true", "a b", "c"}, variables, true},
		"empty":        {[]string{"", "", "x", ""}, variables, true},
		"long":         {[]string{"true", strings.Repeat("x", 3*maxArgs), "last"}, variables, true},
		"most":         {slices.Repeat([]string{"x"}, 61), variables, true},
		"too many":     {slices.Repeat([]string{"x"}, 62), variables, false},
		"no variables": {[]string{"true", "a"}, []string{}, false},
	} {
		command := exec.CommandContext(t.Context(), "true")
		command.Args = c.args
		command.Env = c.env
		command.SysProcAttr = &syscall.SysProcAttr{Ptrace: true}
		if err := command.Start(); err != nil {
			t.Skipf("cannot trace here: %v", err)
		}
		pid := command.Process.Pid
		if _, err := unix.Wait4(pid, nil, 0, nil); err != nil {
			t.Fatal(err)
		}
		if got, want := argumentsOf(pid), splitNul(readProc(pid, "cmdline", maxArgs)); !slices.Equal(got, want) {
			t.Errorf("%s: got %.40q, want %.40q", name, got, want)
		}
		if onStack := argumentsOnStack(pid) != nil; onStack != c.onStack {
			t.Errorf("%s: read from the stack: %t", name, onStack)
		}
		_ = command.Process.Kill()
		_ = command.Wait() // it was killed
	}
}
