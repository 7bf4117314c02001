package job

import (
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/compose"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/internal/view"
)

// An Attendant acts outside a sandbox for the programs in it, as when one would add a package.
type Attendant interface {
	// Attend sees each program before it runs. If it has dealt with it, the program exits at once with that status.
	Attend(*Held) (status int, dealt bool)
}

// A Held is a program that waits for the Attendant. All that it says of itself is its own choice.
type Held struct {
	Args []string
	// Ecosystem is nil unless it is a package manager. Typed is then the command as a user would give it.
	Ecosystem ecosystem.Ecosystem
	Typed     []string
	// Within is the strongest activity among the programs that led to it.
	Within ecosystem.Activity

	program sandbox.Program
	chain   *chain
}

// attend reports whether the program is to be skipped.
func (c *chain) attend(next *chain, p sandbox.Program) bool {
	// What is left of a long command may mean another package.
	if c.job.Attendant == nil || p.IsCut() {
		return false
	}
	held := &Held{Args: p.Args, Within: c.activity, program: p, chain: next}
	if next.tool != nil {
		held.Ecosystem = next.tool.eco
		held.Typed = next.tool.typed
	}
	status, dealt := c.job.Attendant.Attend(held)
	p.ExitWith(status)
	return dealt
}

// Dir is its current folder.
func (h *Held) Dir() string {
	_, dir := h.program.Surroundings()
	return dir
}

// Freeze stops the whole sandbox and takes the terminal from it, until do returns.
func (h *Held) Freeze(do func()) { h.program.Freeze(do) }

// Warn writes a line where the program's own errors go.
func (h *Held) Warn(line string) { h.program.Say("provgate: " + text.Line(line) + "\n") }

// Fail tells the program's caller why it does not run, and returns its status.
func (h *Held) Fail(reason error) int {
	h.Warn("error: " + reason.Error())
	for _, hint := range problem.Hints(reason) {
		h.Warn("hint: " + hint)
	}
	if !problem.Refused(reason) {
		return problem.StatusFailed
	}
	h.chain.RefusedPackage(strings.Join(h.Args, " "), reason)
	return problem.StatusRefused
}

// Use makes the sandbox's packages these: its gate serves the approvals, and the trees cover those that it had.
// The trees must stay open until the job has ended.
func (h *Held) Use(approvals []session.Approval, trees compose.Trees) error {
	j := h.chain.job
	if err := j.supply.replace(approvals); err != nil {
		return err
	}
	j.packageStatus.Store(0) // what was refused has been settled
	mounts, unfinished, err := j.view.Swap(trees)
	if unfinished {
		j.session.UI.Notice("the project has a tool or an environment that this sandbox was started without; to get it on PATH, start another")
	}
	if err != nil || len(mounts) == 0 {
		return err
	}
	j.layered = slices.DeleteFunc(j.layered, func(eco ecosystem.Ecosystem) bool {
		return slices.ContainsFunc(j.view.Packages, func(m view.Mounted) bool {
			return m.Ecosystem == eco && slices.ContainsFunc(mounts, func(added sandbox.Mount) bool { return added.Target == m.Target })
		})
	})
	return j.Box.AddMounts(mounts)
}
