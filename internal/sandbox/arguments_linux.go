package sandbox

import (
	"encoding/binary"
	"strings"
)

// maxArgs bounds how much of a command line is read.
const maxArgs = 4096

// IsCut reports whether the program may have more arguments than Args.
func (p Program) IsCut() bool { return len(strings.Join(p.Args, " ")) >= maxArgs-1 }

// argumentsOf returns the command line of a process that is stopped at its exec.
func argumentsOf(pid int) []string {
	line := argumentsOnStack(pid)
	if line == nil {
		line = readProc(pid, "cmdline", maxArgs)
	}
	return splitNul(line)
}

// argumentsOnStack reads the bytes that /proc/PID/cmdline shows, without the cost of making that folder for a new process.
// The kernel has just laid them out, and no instruction has run. It returns nil for any case but the usual one.
func argumentsOnStack(pid int) []byte {
	const word, mostWords = 8, 64
	call, err := stoppedCall(pid)
	if err != nil || call.arch != uint32(architecture.ID) {
		return nil
	}
	// The stack starts with the number of arguments, their addresses, a zero, and the addresses of the variables.
	stack := readMemory(pid, call.stack, mostWords*word)
	if len(stack) < mostWords*word {
		return nil
	}
	count := binary.NativeEndian.Uint64(stack)
	if count == 0 || count >= mostWords-2 {
		return nil
	}
	// The first variable lies right after the last argument.
	start := binary.NativeEndian.Uint64(stack[word:])
	end := binary.NativeEndian.Uint64(stack[(count+2)*word:])
	if end <= start {
		return nil
	}
	size := int(min(end-start, maxArgs))
	if line := readMemory(pid, start, size); len(line) == size {
		return line
	}
	return nil
}

func splitNul(data []byte) []string {
	return strings.Split(strings.TrimSuffix(string(data), "\x00"), "\x00")
}
