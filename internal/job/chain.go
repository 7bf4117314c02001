package job

import (
	"cmp"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/runlog"
	"github.com/provgate/provgate/internal/sandbox"
)

// A chain is a program with the rights that its ancestors left it. It answers
// both the sandbox's supervisor and the gate, and never changes.
type chain struct {
	job    *job
	rights policy.Rights
	// starts judges programs. It is rights, except that env, as a script's interpreter, finishes the exec that its parent began.
	starts  policy.Rights
	process *runlog.Process
	// activity is the strongest on the way here, and tool is set for the package manager itself.
	activity ecosystem.Activity
	tool     *tool
	// registries names the ecosystem of the nearest tool, if its projects can name any registry that they like.
	registries string
	follower   Follower
	// unknown marks a connection that could not be traced to a program.
	unknown bool
}

func (c *chain) note(kind, subject string, reason error) {
	c.job.log.Note(kind, c.process, subject, reason)
}

// Permits implements sandbox.Chain.
func (c *chain) Permits(p sandbox.Program) bool {
	for i, file := range p.Files {
		denial := c.starts.Start(func(grant string) bool { return slices.Contains(c.job.programs[grant], file) })
		if denial == nil {
			continue
		}
		name := cmp.Or(p.Path, p.Executable)
		if i > 0 {
			name = p.Interpreter
		}
		grant := name
		if !path.IsAbs(name) || strings.HasPrefix(name, "/proc/") {
			grant = p.Executable
		}
		c.note(runlog.Refusal, name, c.job.denied("to start "+name, denial, policy.Command+":"+grant))
		return false
	}
	return true
}

// Exec implements sandbox.Chain. Activities go by arguments, which the caller chooses: so an activity only ever takes rights away.
func (c *chain) Exec(p sandbox.Program) (sandbox.Chain, bool) {
	next := &chain{job: c.job, activity: c.activity, registries: c.registries, rights: c.rights.Narrow(p.Executable, p.Path, p.Args[0])}
	next.starts = next.rights
	if p.Interpreter != "" && len(p.Files) == 1 {
		next.starts = c.rights
	}
	next.process = c.job.log.Exec(c.process, p.Args, next.rights.Chains())
	if c.job.Observer != nil {
		c.job.Observer.Started(c.process, next.process, p)
	}
	if c.follower != nil {
		next.follower = c.follower.Started(p, c.job.home)
	}
	if c.tool != nil {
		if scripts, has := c.tool.eco.(ecosystem.Scripts); has {
			if script, is := scripts.Script(p.Surroundings()); is && !c.job.mayRun(script) {
				next.note(runlog.Skip, script.PURL, c.job.skipReason(script))
				return next, true
			}
		}
	}
	for _, eco := range all.Ecosystems {
		activity, typed := eco.Activity(p.Args)
		if activity == ecosystem.Bystander {
			continue
		}
		next.activity = max(next.activity, activity)
		next.tool = &tool{eco: eco, typed: typed, activity: activity}
		if eco.Traits().Recorded {
			next.registries = eco.Name()
		}
	}
	if c.attend(next, p) {
		next.tool = nil
		return next, true
	}
	if next.tool != nil && next.tool.writesTree(c.job) {
		c.job.addLayers(next.tool.eco)
	}
	return next, false
}

// Exit implements sandbox.Chain.
func (c *chain) Exit(status int) {
	c.job.gate.Exited(c, status)
	c.job.log.Exit(c.process, status)
	if c.job.Observer != nil {
		c.job.Observer.Exited(c.process, status)
	}
	if c.tool == nil || c.activity < ecosystem.Fetcher || status == 0 {
		return
	}
	for _, ask := range c.tool.unsatisfied() {
		var reason error = problem.Refuse("%s: no approved version of it fits", ask).Hint("to approve one: %s", c.Remedy(c.tool.eco, ask))
		if recorder := c.job.Gate.Recorded[c.tool.eco]; recorder != nil {
			reason = recorder.explain(ask)
		}
		if reason != nil {
			c.RefusedPackage(ask.String(), reason)
		}
	}
}

// Connect implements sandbox.Chain.
func (c *chain) Connect(to netip.AddrPort) { c.job.gate.Missed(c, to) }

// DeniedCall implements sandbox.Chain.
func (c *chain) DeniedCall(name string) {
	rule, command := c.job.grantor()
	c.note(runlog.Refusal, name, problem.Refuse("the system call %s: the syscalls of %s do not list it", name, rule).
		Hint("to allow it: %s", problem.Command(append(command, "syscall:"+name)...)))
}

// withoutGrants returns why this chain has no network but the gate's packages, if that is so.
func (c *chain) withoutGrants(subject string) error {
	switch {
	case c.job.Observer != nil:
		return problem.Refuse("%s: a package under analysis has no network", subject)
	case c.unknown:
		return problem.Refuse("%s: the connection could not be traced to a program", subject).Hint("provgate doctor says whether this host can")
	case c.activity == ecosystem.Installer:
		return problem.Refuse("%s: an installer and what it starts get approved packages, and no other network", subject)
	}
	return nil
}

// Reach implements gate.Caller.
func (c *chain) Reach(to policy.Endpoint) (private bool, err error) {
	if err := c.withoutGrants(to.String()); err != nil {
		return false, err
	}
	denial, private := c.rights.Reach(to)
	if denial == nil {
		return private, nil
	}
	err = c.job.denied(to.String(), denial, policy.Net+":"+to.String())
	if c.registries == "" {
		return false, err
	}
	return false, problem.Fail("%w", err).Hint("if it is a registry, give it its names instead: %s",
		problem.Command("allow", "source:"+c.registries+":NAMES*="+to.String()+"/PATH"))
}

// HostPort implements gate.Caller.
func (c *chain) HostPort(port uint16) error {
	subject := fmt.Sprintf("port %d of the host", port)
	if err := c.withoutGrants(subject); err != nil {
		return err
	}
	if denial := c.rights.HostPort(port); denial != nil {
		return c.job.denied(subject, denial, fmt.Sprintf("%s:%d", policy.HostPort, port))
	}
	return nil
}

// Fetched implements gate.Caller.
func (c *chain) Fetched(purl string) {
	c.note(runlog.Fetch, purl, nil)
	if c.tool != nil {
		c.tool.waiting.Delete(policy.Identify(purl).Name)
	}
}

// Remedy implements gate.Caller.
func (c *chain) Remedy(eco ecosystem.Ecosystem, ask ecosystem.Ask) string {
	want := ecosystem.Want{Ask: ask, Lockfile: ecosystem.Nearest(c.job.lockfiles, eco, "").File}
	if c.tool != nil && c.tool.eco == eco && c.activity >= ecosystem.Fetcher {
		want.Typed = c.tool.typed
		want.Activity = c.activity
	}
	if eco.Traits().Recorded && c.job.Sees.StandIn == "" {
		want.Typed = c.job.Args // what such a tool fetches depends on all that came before it
	}
	return eco.Remedy(want)
}

// Listed implements gate.Caller.
func (c *chain) Listed(name string) {
	if c.tool != nil {
		c.tool.waiting.Store(name, true)
	}
}

// Connected implements gate.Caller.
func (c *chain) Connected(to string) { c.note(runlog.Connect, to, nil) }

// RefusedConnection implements gate.Caller.
func (c *chain) RefusedConnection(to string, reason error) {
	if c.job.Observer != nil {
		c.job.Observer.Tried(to, c.process)
	}
	// What an installer itself connects for is a package, at whatever address.
	c.note(runlog.Refusal, to, reason)
	if c.tool != nil && c.activity == ecosystem.Installer {
		c.job.packageFailed(reason)
	}
}

// RefusedPackage implements gate.Caller.
func (c *chain) RefusedPackage(subject string, reason error) {
	c.note(runlog.Refusal, subject, reason)
	if c.activity >= ecosystem.Fetcher || c.unknown || c.job.Untraced {
		c.job.packageFailed(reason)
	}
}
