package upstream

import (
	"context"
	"os/exec"
	"syscall"
)

const (
	// mostComplaint is how much of git's standard error is kept. A server can have it print without end.
	mostComplaint = 4 << 10
	// memoryLimit is 4 GiB, for git and each of its helpers. A few bytes can stand for a vast file, or billions of them.
	memoryLimit = "ulimit -d 4194304 2>/dev/null\n"
	// lifeline ends the whole session once standard input is closed, which happens even if provgate is killed.
	lifeline = "exec 3<&0 </dev/null\n(read -r _ <&3; kill -KILL 0) >/dev/null 2>&1 &\n"
)

// process returns git, within the bounds that this repository calls for.
func (g *bareGit) process(ctx context.Context, args []string) *exec.Cmd {
	if !g.searched {
		return exec.CommandContext(ctx, "git", args...)
	}
	shell := func(preamble string) *exec.Cmd {
		return exec.CommandContext(ctx, "/bin/sh", append([]string{"-c", preamble + `exec git "$@"`, "sh"}, args...)...)
	}
	if !g.hearsay {
		return shell(memoryLimit) // ssh may need the user's terminal
	}
	// The helper that talks to the server would go on fetching after git itself was ended.
	cmd := shell(memoryLimit + lifeline)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if _, err := cmd.StdinPipe(); err != nil {
		cmd.Err = err
	}
	return cmd
}

// An ending keeps the last of what is written to it.
type ending []byte

func (e *ending) Write(p []byte) (int, error) {
	all := append(*e, p...)
	*e = all[max(len(all)-mostComplaint, 0):]
	return len(p), nil
}
