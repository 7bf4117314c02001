package policy

import (
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/elastic/go-seccomp-bpf/arch"

	"github.com/provgate/provgate/internal/problem"

	"github.com/provgate/provgate/internal/filetree"
)

// The kinds of capability.
const (
	Command    = "command"
	Net        = "net"
	PrivateNet = "private_net" // Net, and the name may resolve to a private address
	HostPort   = "host_port"
	Env        = "env"
	Listen     = "listen"
	// Scripts, with the value OwnScripts, lets the project's own install scripts shape its snapshot.
	Scripts     = "scripts"
	ScriptInput = "script_input" // more files that those scripts may read
	// Git, with the value Branches, gives a run a git folder of its own, whose commits are carried to the project's.
	Git = "git"
)

// OwnScripts is the only value of a Scripts capability. A package's scripts are allowed by its package block.
const OwnScripts = "project"

var (
	chainKinds      = []string{Command, Net, PrivateNet, HostPort}
	capabilityKinds = append(slices.Clone(chainKinds), Env, Listen, Scripts, ScriptInput, Git)
	defaultPorts    = map[string]uint16{"https": 443, "http": 80}
)

// A Capability is one entry of a capabilities list.
type Capability struct {
	Kind     string
	Value    string   // normalised
	Endpoint Endpoint // for Net and PrivateNet
}

func (c Capability) String() string { return c.Kind + ":" + c.Value }

// An Endpoint is where a connection goes. In a grant, Host may start with "*.".
type Endpoint struct {
	Scheme string // https, http or tcp
	Host   string
	Port   uint16
}

// Address returns host:port.
func (e Endpoint) Address() string { return net.JoinHostPort(e.Host, strconv.Itoa(int(e.Port))) }

func (e Endpoint) String() string {
	return e.Scheme + "://" + strings.TrimSuffix(e.Address(), fmt.Sprintf(":%d", defaultPorts[e.Scheme]))
}

// ParseCapability reads "kind: value".
func ParseCapability(s string) (c Capability, err error) {
	c.Kind, c.Value = cutKind(s)
	if !slices.Contains(capabilityKinds, c.Kind) {
		return c, unknown("capability", c.Kind, capabilityKinds)
	}
	if c.Value == "" {
		return c, problem.Fail("%q has nothing after the colon", s).Hint(`write it like "command: git" or "net: https://api.acme.test"`)
	}
	switch c.Kind {
	case Net, PrivateNet:
		c.Endpoint, err = ParseEndpoint(c.Value)
		c.Value = c.Endpoint.String()
		if strings.Contains(c.Endpoint.Host, ":") && c.Endpoint.Host != "::1" {
			err = problem.Fail("%s is an IPv6 address, and the sandbox has only IPv4", c.Endpoint.Host).Hint("grant the host by its name")
		}
	case Listen, HostPort:
		if c.Kind == HostPort || c.Value != "*" {
			var port uint16
			port, err = parsePort(c.Value)
			c.Value = strconv.Itoa(int(port))
		}
	case Env:
		if strings.ContainsAny(c.Value, "= \t") {
			err = problem.Fail("%q is not a variable's name", c.Value).
				Hint(`write "env: CI"; the value comes from the environment of provgate`)
		}
	case Scripts:
		if c.Value != OwnScripts {
			err = problem.Fail("%q is not a capability", s).
				Hint(`write "scripts: project", or allow a package with: package "PURL" { scripts = true }`)
		}
	case Git:
		if c.Value != Branches {
			err = problem.Fail("%q is not a capability", s).Hint(`write "git: branches"`)
		}
	case ScriptInput:
		if c.Value = path.Clean(c.Value); !fs.ValidPath(c.Value) || c.Value == "." {
			err = problem.Fail("%q is not inside the lockfile's folder", c.Value).Hint(`write it like "script_input: db/schema.prisma"`)
		}
	case Command:
		if strings.Contains(c.Value, "/") {
			c.Value, err = parsePath(c.Value)
		} else if strings.ContainsAny(c.Value, " \t") {
			err = problem.Fail("%q is not a program's name", c.Value).Hint("a command grant names a program and cannot limit its arguments")
		}
	}
	return c, err
}

// ParseEndpoint reads scheme://host[:port].
func ParseEndpoint(s string) (e Endpoint, err error) {
	scheme, rest, _ := strings.Cut(s, "://")
	e.Scheme = strings.ToLower(scheme)
	if e.Port = defaultPorts[e.Scheme]; e.Port == 0 && e.Scheme != "tcp" {
		return e, problem.Fail("%q does not start with https://, http:// or tcp://", s).
			Hint(`write it like "net: https://api.acme.test" or "net: tcp://db.acme.test:5432"`)
	}
	host := strings.TrimSuffix(rest, "/")
	if strings.ContainsAny(host, "/?#@") {
		return e, problem.Fail("%q has more than a host and a port", s).
			Hint("a grant opens a whole host: leave out the path and any credentials")
	}
	if name, port, splitErr := net.SplitHostPort(host); splitErr == nil {
		if e.Port, err = parsePort(port); err != nil {
			return e, err
		}
		host = name
	}
	if e.Port == 0 {
		return e, problem.Fail("%q has no port", s).Hint("write it like tcp://%s:5432", host)
	}
	e.Host, err = parseHost(strings.Trim(host, "[]"))
	return e, err
}

func parseHost(s string) (string, error) {
	host := strings.TrimSuffix(strings.ToLower(s), ".")
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.Unmap().String(), nil
	}
	if strings.ContainsAny(host, " \t") {
		return "", problem.Fail("the host %q has a space in it", s).Hint("give each host an entry of its own")
	}
	for label := range strings.SplitSeq(strings.TrimPrefix(host, "*."), ".") {
		if label == "" || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			return "", problem.Fail("%q is not a host name", s).
				Hint(`use ASCII letters, digits, hyphens and dots; "*.acme.test" covers subdomains`)
		}
	}
	return host, nil
}

func parsePort(s string) (uint16, error) {
	port, err := strconv.ParseUint(s, 10, 16)
	if err != nil || port == 0 {
		return 0, problem.Fail("%q is not a port", s).Hint("use a number from 1 to 65535")
	}
	return uint16(port), nil
}

// A PathGrant is one entry of a filesystem list. Path may hold globs.
type PathGrant struct {
	Write bool
	Path  string
	// inherited marks a grant that was written for another profile, and so shows nothing that this one hides.
	inherited bool
}

func (g PathGrant) String() string {
	if g.Write {
		return "write:" + g.Path
	}
	return "read:" + g.Path
}

// ParsePathGrant reads "read:PATH" or "write:PATH".
func ParsePathGrant(s string) (g PathGrant, err error) {
	access, value := cutKind(s)
	if access != "read" && access != "write" {
		return g, problem.Fail("%q does not start with read: or write:", s).Hint(`write it like "read:/etc/acme.yaml"`)
	}
	g.Write = access == "write"
	g.Path, err = parsePath(value)
	return g, err
}

func parsePath(s string) (string, error) {
	if s == "~" || strings.HasPrefix(s, "~/") {
		s = homeVariable + s[1:]
	}
	first, _, _ := strings.Cut(s, "/")
	if s == "" || (first != "" && first != projectVariable && first != homeVariable) {
		return "", problem.Fail("%q is a relative path", s).Hint("start it with /, ~/ or ${project}/")
	}
	if filetree.Climbs(s) {
		return "", problem.Fail("the path %q has .. in it", s).Hint("name the folder itself")
	}
	return path.Clean(s), nil
}

// Expand fills in the variable that a policy path may start with.
func Expand(policyPath, project, home string) string {
	if rest, ok := strings.CutPrefix(policyPath, projectVariable); ok {
		return project + rest
	}
	if rest, ok := strings.CutPrefix(policyPath, homeVariable); ok {
		return home + rest
	}
	return policyPath
}

// A policy serves both architectures, so a name needs to exist on only one.
func checkSyscall(name string) error {
	_, onAMD64 := arch.X86_64.SyscallNames[name]
	_, onARM64 := arch.AARCH64.SyscallNames[name]
	if !onAMD64 && !onARM64 {
		return problem.Fail("unknown system call %q", name).Hint("use the kernel's names, as in: man 2 syscalls")
	}
	return nil
}

// cutKind splits a grant at its first colon. The kind may be in any case.
func cutKind(grant string) (kind, value string) {
	kind, value, _ = strings.Cut(grant, ":")
	return strings.ToLower(strings.TrimSpace(kind)), strings.TrimSpace(value)
}
