package sandbox

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/provgate/provgate/internal/problem"
)

// Landlock's first version forbids every rename between folders.
const minLandlockABI = 2

const dockerCure = "in Docker, start the container with --security-opt seccomp=unconfined --security-opt apparmor=unconfined " +
	"--security-opt systempaths=unconfined"

type missingFeature struct{ Finding }

func (m missingFeature) Error() string { return "this host lacks " + m.Feature + ": " + m.Detail }

func lacking(f Finding) error { return problem.Fail("%w", missingFeature{f}).Hint("%s", f.Cure) }

func sysctl(name string) string {
	value, _ := os.ReadFile("/proc/sys/" + strings.ReplaceAll(name, ".", "/")) // most hosts lack most of these
	return strings.TrimSpace(string(value))
}

func namespaces(err error) Finding {
	f := Finding{Feature: "user namespaces", Required: true, OK: err == nil}
	switch {
	case err == nil:
		return f
	case errors.Is(err, unix.ENOSPC):
		f.Cure = "sudo sysctl -w user.max_user_namespaces=15000, and likewise any other user.max_*_namespaces that is 0"
	case sysctl("kernel.unprivileged_userns_clone") == "0":
		f.Cure = "sudo sysctl -w kernel.unprivileged_userns_clone=1"
	case sysctl("kernel.apparmor_restrict_unprivileged_userns") == "1":
		f.Cure = appArmorCure()
	default:
		f.Cure = "a seccomp filter or a chroot forbids them, as inside another provgate; " + dockerCure
	}
	f.Detail = "they cannot be used (" + err.Error() + ")"
	return f
}

func appArmorCure() string {
	self, _ := os.Executable()
	return fmt.Sprintf(`Ubuntu's AppArmor restricts them; put this in /etc/apparmor.d/provgate and run sudo apparmor_parser -r on it: `+
		`abi <abi/4.0>, profile provgate %q flags=(unconfined) { userns, }`, self)
}

func mountCalls(err error) Finding {
	f := Finding{Feature: "the mount API", Required: true, OK: err == nil}
	if err != nil {
		f.Detail = err.Error()
		f.Cure = "use Linux 5.19 or later; gVisor and WSL 1 do not have it"
	}
	return f
}

func procMount(err error) Finding {
	f := Finding{Feature: "a private /proc", Required: true, OK: err == nil}
	if err != nil {
		f.Detail = "parts of /proc are masked here, so the kernel allows no new one"
		f.Cure = dockerCure
	}
	return f
}

func landlockABI() int {
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	return int(abi)
}

func landlock(abi int) Finding {
	f := Finding{Feature: "Landlock", Required: true, OK: abi >= minLandlockABI, Detail: fmt.Sprintf("ABI %d", abi)}
	if !f.OK {
		f.Detail += fmt.Sprintf(", and %d is needed", minLandlockABI)
		f.Cure = "use Linux 5.19 or later, with landlock in the lsm= boot parameter"
	}
	return f
}

func hostSockets(abi int) Finding {
	f := Finding{Feature: "Landlock's control of Unix sockets", OK: abi >= 9}
	if !f.OK {
		f.Detail = "a command can connect to a host socket that lies inside the project or a granted folder"
		f.Cure = "keep sockets out of those folders, or use a kernel with Landlock ABI 9"
	}
	return f
}

func tracing(err error) Finding {
	f := Finding{Feature: "ptrace and seccomp", Required: true, OK: err == nil}
	if err != nil {
		f.Detail = "the command cannot be followed (" + err.Error() + ")"
		f.Cure = "kernel.yama.ptrace_scope must be below 3, and provgate cannot itself run under strace -f; " + dockerCure
	}
	return f
}

func explainMountFailure(err error, mounts []Mount) error {
	message := err.Error()
	switch {
	case slices.ContainsFunc(mounts, func(m Mount) bool { return m.Kind == Overlay && strings.HasPrefix(message, "mounting "+m.Target+":") }):
		return errors.Join(ErrNoOverlay, err)
	case errors.Is(err, unix.ENOSYS):
		return lacking(mountCalls(err))
	case strings.HasPrefix(message, "making the sandbox's root"): // AppArmor allows the namespace but nothing in it
		return lacking(namespaces(err))
	case strings.HasPrefix(message, "mounting /proc:"):
		return lacking(procMount(err))
	case errors.Is(err, unix.ELOOP):
		path, _, _ := strings.Cut(message, ": ")
		return problem.Fail("%s: it is, or lies behind, a symbolic link", path).
			Hint("if an earlier run made that link in its private home, use --fresh, or clear it: provgate store gc --unused-for 0s")
	}
	return err
}

// Gaps names the protections that this kernel cannot give.
func Gaps() (gaps []string) {
	if f := hostSockets(landlockABI()); !f.OK {
		gaps = append(gaps, f.Detail)
	}
	return gaps
}

// Diagnose starts a real sandbox and reports on each feature that it needs.
func Diagnose() []Finding {
	attributed := false
	err := rehearse(Spec{Chain: idle{}}, func(s *Sandbox) (err error) {
		attributed, err = canAttribute(s)
		return err
	})
	abi := landlockABI()
	findings := []Finding{namespaces(nil), landlock(abi), mountCalls(nil), procMount(nil), tracing(nil)}
	var missing missingFeature
	if err != nil && !errors.As(err, &missing) {
		findings = append(findings, Finding{Feature: "a working sandbox", Required: true, Detail: err.Error()})
	}
	for i, f := range findings {
		if f.Feature == missing.Feature {
			// What comes after it could not be tried.
			return append(findings[:i:i], missing.Finding)
		}
	}
	attribution := Finding{Feature: "socket diagnostics", OK: attributed}
	if !attributed {
		attribution.Detail = "connections cannot be traced to programs, so network grants are refused"
		attribution.Cure = "sudo modprobe tcp_diag"
	}
	return append(findings, hostSockets(abi), attribution, Finding{
		Feature: "a hard memory cap",
		Detail:  "a profile's memory limit is measured every " + memoryInterval.String() + ", so a run can exceed it for that long",
		Cure:    "for a hard cap, start provgate under: systemd-run --user --scope -p MemoryMax=SIZE",
	})
}

// rehearse builds a sandbox and runs a program that does not exist. That exec fails, but only after every wall is up.
// It then hands the sandbox to inspect, before closing it.
func rehearse(spec Spec, inspect func(*Sandbox) error) error {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	s := New(Stdio{null, null, null})
	defer s.Close()
	spec.Args = []string{"/absent"}
	spec.Dir = "/"
	if err := s.Enter(spec); err != nil {
		return err
	}
	if _, err := s.Run(); err != nil || inspect == nil {
		return err
	}
	return inspect(s)
}

// canAttribute reports whether the kernel tells which socket made a connection.
func canAttribute(s *Sandbox) (bool, error) {
	address := netip.MustParseAddrPort("127.0.0.1:7")
	listener, err := s.Listen(address)
	if err != nil {
		return false, err
	}
	defer listener.Close()
	conn, err := s.Dial(address)
	if err != nil {
		return false, err
	}
	defer conn.Close()
	lookup, err := s.lookup()
	if err == nil {
		_, err = lookup.cookie(conn.LocalAddr().(*net.TCPAddr).AddrPort(), address)
	}
	return err == nil, nil
}

// idle is a chain that allows everything and notes nothing.
type idle struct{}

func (idle) Permits(Program) bool       { return true }
func (idle) Exec(Program) (Chain, bool) { return idle{}, false }
func (idle) Exit(int)                   {}
func (idle) Connect(netip.AddrPort)     {}
func (idle) DeniedCall(string)          {}
