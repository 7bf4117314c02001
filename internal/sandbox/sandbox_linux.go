package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/provgate/provgate/internal/sandbox/pid1"
)

// A Sandbox goes through New, Enter, Run and Close.
type Sandbox struct {
	tail    tail // of the command's output
	stdio   Stdio
	empty   bool
	spec    Spec
	spawned chan struct{} // closed once pid, the descriptors and spawnErr are set
	trace   chan *tracer
	pauses  chan func()

	spawnErr error
	pid      int // of PID 1, as the host sees it
	events   int
	launch   int
	root     rootFolder

	mu      sync.Mutex // one request at a time
	control int
	added   []Mount

	endOnce sync.Once
	ended   chan error // why provgate ended the run

	owners owners
	lookup func() (*peerLookup, error)

	gVisor gVisor
}

// A goroutine that blocks in a system call keeps its processor until the runtime
// notices, which can take 10 ms. A sandbox has four that do little else.
var spareProcessors = sync.OnceFunc(func() { runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 4) })

// New starts a sandbox in the background, so that it is ready by the time its contents are known.
func New(stdio Stdio) *Sandbox { return start(stdio, false) }

// NewEmpty is New without the host's system folders, and with the user that Enter is given.
func NewEmpty(stdio Stdio) *Sandbox { return start(stdio, true) }

func start(stdio Stdio, empty bool) *Sandbox {
	spareProcessors()
	s := &Sandbox{
		stdio: stdio, empty: empty, spawned: make(chan struct{}), trace: make(chan *tracer, 1), ended: make(chan error, 1), control: -1,
		pauses: make(chan func()),
	}
	s.gVisor.sandbox = s
	s.lookup = sync.OnceValues(s.newPeerLookup)
	go func() {
		// Every ptrace call must come from one thread, and that thread waits for
		// its own children only. It is never unlocked, so it ends with the goroutine.
		runtime.LockOSThread()
		s.spawnErr = s.spawn()
		close(s.spawned)
		if s.spawnErr != nil {
			return
		}
		if t := <-s.trace; t != nil {
			t.run()
		} else {
			_, _ = unix.Wait4(s.pid, nil, 0, nil)
		}
	}()
	return s
}

func (s *Sandbox) spawn() error {
	files := make([]uintptr, 0, 6)
	for _, f := range s.stdio {
		if info, err := f.Stat(); err == nil && info.IsDir() {
			return fmt.Errorf("%s is a folder, which would lead out of the sandbox", f.Name())
		}
		files = append(files, f.Fd())
	}
	var ours [3]int
	for i := range ours {
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer unix.Close(pair[1])
		ours[i] = pair[0]
		files = append(files, uintptr(pair[1]))
	}
	s.control = ours[0]
	s.events = ours[1]
	s.launch = ours[2]
	// The kernel then tells us the command's PID as we see it.
	if err := unix.SetsockoptInt(s.launch, unix.SOL_SOCKET, unix.SO_PASSCRED, 1); err != nil {
		return err
	}

	var err error
	s.pid, err = syscall.ForkExec("/proc/self/exe", []string{"provgate-init"}, &syscall.ProcAttr{
		Env: []string{fmt.Sprintf("%s=%d:%d", pid1.Marker, os.Geteuid(), os.Getegid()), "GOMAXPROCS=2"}, Files: files,
		Sys: &syscall.SysProcAttr{
			// Go would make a full fork in order to write the ID maps, and every page
			// touched afterwards would be copied. So PID 1 writes its own.
			Cloneflags:  ownNamespaces | unix.CLONE_VM | unix.CLONE_VFORK,
			AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_SETPCAP, unix.CAP_DAC_OVERRIDE, unix.CAP_KILL, unix.CAP_SETFCAP},
			Setsid:      true,
		},
	})
	if err != nil {
		return lacking(namespaces(err))
	}
	if s.empty {
		return nil
	}
	return pid1.Send(s.control, beginning(Self(), systemMounts()), -1)
}

// An initError is a failure inside PID 1.
type initError struct {
	errno   syscall.Errno
	message string
}

func (e initError) Error() string { return e.message }

func (e initError) Unwrap() error { return e.errno }

// request sends one request, and returns the descriptor in the reply, or -1.
func (s *Sandbox) request(words ...string) (int, error) {
	return s.give(nil, nil, words...)
}

// give is request after a setup batch, with a file for the first message.
func (s *Sandbox) give(file *os.File, batch []byte, words ...string) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return ask(s.control, batch, int(file.Fd()), words...) // a nil file's is -1
}

func ask(socket int, batch []byte, attached int, words ...string) (int, error) {
	err := pid1.Send(socket, pid1.Append(batch, words...), attached)
	if err != nil {
		return -1, fmt.Errorf("the sandbox has gone: %w", err)
	}
	reply, fd, err := pid1.Receive(socket)
	if err == nil && len(reply) != 2 {
		err = unix.EBADMSG
	}
	if err != nil {
		return -1, fmt.Errorf("the sandbox has gone: %w", err)
	}
	if errno, _ := strconv.Atoi(reply[0]); errno != 0 {
		return -1, initError{syscall.Errno(errno), reply[1]}
	}
	return fd, nil
}

// Enter builds the sandbox's root and loopback. Nothing runs yet.
func (s *Sandbox) Enter(spec Spec) error {
	<-s.spawned
	if s.spawnErr != nil {
		return s.spawnErr
	}
	abi := landlockABI()
	if abi < minLandlockABI {
		return lacking(landlock(abi))
	}
	if spec.Chain == nil && spec.Processes > 0 {
		return errors.New("the limit on processes cannot be enforced without tracing")
	}
	var runsc *os.File
	s.spec = spec
	if spec.Runsc != nil {
		forRunsc, err := bundle(s.stdio)
		if err != nil {
			return err
		}
		runsc = spec.Runsc.sealed
		spec.Args = runscCommand
		spec.Env = nil
		spec.Mounts = slices.Concat(spec.Mounts, forRunsc)
	}
	var batch []byte
	if s.empty && spec.System {
		batch = beginning(spec.User, systemMounts())
	} else if s.empty {
		batch = beginning(spec.User, hostMounts(kernelFolders))
	}
	mounts := slices.Clone(spec.Mounts)
	slices.SortStableFunc(mounts, func(a, b Mount) int { return cmp.Compare(strings.Count(a.Target, "/"), strings.Count(b.Target, "/")) })
	batch = appendMounts(batch, mounts)
	batch = appendCommand(batch, spec)
	if runsc != nil {
		// A descriptor arrives with the first message of what is sent with it.
		if err := pid1.Send(s.control, batch, -1); err != nil {
			return err
		}
		batch = pid1.Append(nil, pid1.GVisor)
	}
	if _, err := s.give(runsc, batch, pid1.Enter, hostname, strconv.Itoa(abi)); err != nil {
		return explainMountFailure(err, mounts)
	}
	var err error
	if s.root.File, err = os.OpenFile(procPath(s.pid, "root"), unix.O_PATH, 0); err != nil {
		return lacking(tracing(err))
	}
	return s.raiseLoopback()
}

func appendCommand(batch []byte, spec Spec) []byte {
	batch = pid1.Append(batch, append([]string{pid1.Arg}, spec.Args...)...)
	return pid1.Append(batch, append([]string{pid1.Env}, spec.Env...)...)
}

// appendMounts puts many in one message, since reading each by itself takes PID 1 as long as a part of mounting it.
func appendMounts(batch []byte, mounts []Mount) []byte {
	const most = 64 << 10
	var several []byte
	for i, m := range mounts {
		several = m.appendTo(several)
		if len(several) > most || i == len(mounts)-1 {
			batch = pid1.Append(batch, pid1.Several, string(several))
			several = several[:0]
		}
	}
	return batch
}

func (m Mount) access() string {
	if m.Writable {
		return pid1.Writable
	}
	return pid1.ReadOnly
}

func (m Mount) appendTo(batch []byte) []byte {
	access := m.access()
	switch m.Kind {
	case InPlace:
		return pid1.Append(batch, pid1.InPlace, m.Target, access)
	case Memory:
		return pid1.Append(batch, pid1.Fresh, m.Target, access, "tmpfs", "mode=755")
	case Overlay:
		return pid1.Append(batch, pid1.Fresh, m.Target, access, "overlay",
			"userxattr", "lowerdir="+m.Under, "upperdir="+m.Source, "workdir="+OverlayWork(m.Source))
	case File:
		return pid1.Append(batch, pid1.File, m.Target, m.Source)
	case Cover:
		return pid1.Append(batch, pid1.Cover, m.Target, m.Source)
	case Symlink:
		return pid1.Append(batch, pid1.Symlink, m.Target, m.Source)
	default:
		return pid1.Append(batch, pid1.Bind, m.Target, access, m.Source)
	}
}

// beginning is what PID 1 is told first: the user, the system's mounts, /proc and /dev.
func beginning(user User, system []Mount) []byte {
	batch := pid1.Append(nil, fmt.Sprint(user.UID), fmt.Sprint(user.GID))
	batch = appendMounts(batch, system)
	// Read-only and hidden, or one process could write another's memory through it.
	batch = pid1.Append(batch, pid1.Fresh, "/proc", pid1.ReadOnly, "proc", "hidepid=ptraceable")
	batch = pid1.Append(batch, pid1.Fresh, "/dev/pts", pid1.Device, "devpts", "ptmxmode=0666", "mode=0620")
	batch = pid1.Append(batch, pid1.Fresh, "/dev/shm", pid1.Writable, "tmpfs", "mode=1777")
	for _, device := range []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"} {
		batch = pid1.Append(batch, pid1.Bind, device, pid1.Device, device)
	}
	for link, target := range map[string]string{
		"ptmx": "pts/ptmx", "fd": "/proc/self/fd", "stdin": "/proc/self/fd/0", "stdout": "/proc/self/fd/1", "stderr": "/proc/self/fd/2",
	} {
		batch = pid1.Append(batch, pid1.Symlink, "/dev/"+link, target)
	}
	return batch
}

// AddLayer covers target with a writable folder in memory, which fill gets to
// fill before any process in the sandbox can see it. Calls must not overlap.
func (s *Sandbox) AddLayer(target string, fill func(dir string) error) error {
	fd, err := s.request(pid1.NewLayer)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err := fill("/proc/self/fd/" + strconv.Itoa(fd)); err != nil {
		return err
	}
	_, err = s.request(pid1.AddLayer, target)
	return err
}

// End kills everything in the sandbox, and makes Run return the reason.
func (s *Sandbox) End(reason error) {
	s.endOnce.Do(func() {
		s.ended <- reason
		_, _ = s.request(pid1.KillAll) // it fails only if nothing is left
	})
}

// Close ends the sandbox. The kernel clears the namespaces away in the background.
func (s *Sandbox) Close() {
	<-s.spawned
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.control < 0 {
		return
	}
	close(s.trace)
	for _, fd := range []int{s.control, s.events, s.launch} {
		_ = unix.Close(fd)
	}
	s.control = -1
	s.gVisor.close()
	_ = s.root.Close() // it may be nil
}

func procPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }
