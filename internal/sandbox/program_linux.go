package sandbox

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A rootFolder is the sandbox's root, opened from outside. It tells which file a path means to the programs inside.
type rootFolder struct{ *os.File }

// running describes the program that a process has just loaded. Its files are identified only if they will be judged.
func (r rootFolder) running(pid int, judged bool) Program {
	p := Program{PID: pid, Args: argumentsOf(pid)}
	if !judged {
		return p
	}
	p.Executable = p.Loaded()
	p.Path = execPath(pid)
	var stat unix.Stat_t
	if unix.Stat(procPath(pid, "exe"), &stat) != nil {
		p.Files = []FileID{{}}
		return p
	}
	loaded := FileID{stat.Dev, stat.Ino}
	p.Files = []FileID{loaded}
	// For a script, the kernel loads the interpreter. A path that is gone by now
	// hides nothing that the interpreter could not have been given as an argument.
	if script, err := r.openAs(pid, unix.AT_FDCWD, p.Path); err == nil {
		defer script.Close()
		if id := identify(script); id != loaded {
			p.Files = r.scriptFiles(id, loaded)
			p.Interpreter = p.Executable
		}
	}
	return p
}

// requested describes the program that a thread asks for. A search of PATH tries many that do not exist.
func (r rootFolder) requested(tid int, call systemCall) (p Program, exists bool) {
	dir := unix.AT_FDCWD
	address := call.args[0]
	if call.number == unix.SYS_EXECVEAT {
		dir = int(int32(call.args[0]))
		address = call.args[1]
	}
	p = Program{PID: tid, Path: readString(tid, address)}
	f, err := r.openAs(tid, dir, p.Path)
	if err != nil {
		return p, false
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return p, false
	}
	p.Executable, _ = os.Readlink(reopened(f))
	p.Files = []FileID{identify(f)}
	p.Interpreter = interpreterOf(f)
	if interpreter, err := r.openAs(tid, unix.AT_FDCWD, p.Interpreter); err == nil {
		defer interpreter.Close()
		p.Files = r.scriptFiles(p.Files[0], identify(interpreter))
	}
	return p, true
}

// scriptFiles leaves out env, which only finds the real interpreter: that exec is judged in its turn.
func (r rootFolder) scriptFiles(script, interpreter FileID) []FileID {
	if env, err := r.open("/usr/bin/env"); err == nil {
		defer env.Close()
		if identify(env) == interpreter {
			return []FileID{script}
		}
	}
	return []FileID{script, interpreter}
}

func interpreterOf(f *os.File) string {
	script, err := os.Open(reopened(f))
	if err != nil {
		return ""
	}
	defer script.Close()
	head := make([]byte, 256)
	n, _ := script.Read(head)
	line, _, _ := bytes.Cut(head[:n], []byte("\n"))
	if rest, ok := bytes.CutPrefix(line, []byte("#!")); ok {
		for word := range bytes.FieldsSeq(rest) {
			return string(word)
		}
	}
	return ""
}

// openAs opens what a path means to a thread, for identification only.
func (r rootFolder) openAs(tid, dir int, name string) (*os.File, error) {
	base := "cwd"
	if dir != unix.AT_FDCWD {
		base = "fd/" + strconv.Itoa(dir)
	} else if name == "" {
		return nil, os.ErrNotExist
	}
	// "self" means nothing to provgate, which is outside the PID namespace.
	own := strings.TrimPrefix(strings.Replace(name, "/dev/fd/", "/proc/self/fd/", 1), "/proc/self/")
	if _, err := strconv.Atoi(strings.TrimPrefix(own, "fd/")); own != name && (own == "exe" || err == nil) {
		base = own
		name = ""
	}
	if name == "" {
		return os.OpenFile(procPath(tid, base), unix.O_PATH, 0)
	}
	if !path.IsAbs(name) {
		folder, err := os.Readlink(procPath(tid, base))
		if err != nil {
			return nil, err
		}
		name = folder + "/" + name
	}
	return r.open(name)
}

// open follows links as they resolve inside the sandbox.
func (r rootFolder) open(name string) (*os.File, error) {
	for {
		fd, err := unix.Openat2(int(r.Fd()), name, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT})
		if err == nil {
			return os.NewFile(uintptr(fd), name), nil
		}
		if !errors.Is(err, unix.EAGAIN) { // a rename raced with ".."
			return nil, err
		}
	}
}

// Glob returns the paths in the sandbox that match a pattern, which has wildcards only in its last part.
func (s *Sandbox) Glob(pattern string) (paths []string) {
	dir, base := path.Split(pattern)
	f, err := s.root.open(pattern)
	if err == nil {
		_ = f.Close()
		return []string{pattern}
	}
	if !strings.ContainsAny(base, "*?[") {
		return nil
	}
	if f, err = s.root.open(dir); err != nil {
		return nil
	}
	defer f.Close()
	entries, _ := os.ReadDir(reopened(f))
	for _, entry := range entries {
		if matches, _ := path.Match(base, entry.Name()); matches {
			paths = append(paths, dir+entry.Name())
		}
	}
	return paths
}

// Identify returns the identity of the file at a path in the sandbox. It fails
// unless both the path's folder and the file are read-only there: otherwise the
// command could make the path mean another program.
func (s *Sandbox) Identify(name string) (id FileID, real string, err error) {
	for _, part := range []string{path.Dir(name), name} {
		f, err := s.root.open(part)
		if err != nil {
			return id, "", err
		}
		var stat unix.Statfs_t
		err = unix.Fstatfs(int(f.Fd()), &stat)
		id = identify(f)
		real, _ = os.Readlink(reopened(f))
		_ = f.Close()
		if err != nil || stat.Flags&unix.ST_RDONLY == 0 {
			return FileID{}, "", ErrWritable
		}
	}
	return id, real, nil
}

func identify(f *os.File) FileID {
	var stat unix.Stat_t
	if unix.Fstat(int(f.Fd()), &stat) != nil {
		return FileID{}
	}
	return FileID{stat.Dev, stat.Ino}
}

func reopened(f *os.File) string { return "/proc/self/fd/" + strconv.Itoa(int(f.Fd())) }

// execPath returns the path that was given to execve, from the auxiliary vector.
func execPath(pid int) string {
	const execFn = 31
	for vector := readProc(pid, "auxv", 1024); len(vector) >= 16; vector = vector[16:] {
		if binary.NativeEndian.Uint64(vector) == execFn {
			return readString(pid, binary.NativeEndian.Uint64(vector[8:]))
		}
	}
	return ""
}

func readString(tid int, address uint64) string {
	text, _, _ := bytes.Cut(readMemory(tid, address, unix.PathMax), []byte{0})
	return string(text)
}

// readProc is one open, read and close: it can run at every exec.
func readProc(pid int, name string, limit int) []byte {
	fd, err := unix.Open(procPath(pid, name), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	buffer := make([]byte, limit)
	n, _ := unix.Read(fd, buffer)
	return buffer[:max(n, 0)]
}

// Surroundings returns the environment and folder of a program, while Chain.Exec holds it.
func (p Program) Surroundings() (env []string, dir string) {
	raw, _ := os.ReadFile(procPath(p.PID, "environ"))
	dir, _ = os.Readlink(procPath(p.PID, "cwd"))
	return splitNul(raw), dir
}

// Loaded returns the path in the sandbox of the file that the kernel runs, while Chain.Exec holds the program.
func (p Program) Loaded() string {
	name, _ := os.Readlink(procPath(p.PID, "exe"))
	return name
}
