package job

import (
	"fmt"
	"strconv"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/manifest"
)

// Check refuses a Spec that its own profile forbids, or that the runtime cannot enforce. Run does so too, but by then
// packages have been approved and fetched. If the profile runs under gVisor, the result is the pinned runsc.
func Check(s *session.Session, spec Spec) (*sandbox.Runsc, error) {
	profile := spec.Profile
	if rule, cure := spec.needsTracing(); rule != "" && profile.Runtime != "" {
		return nil, problem.Refuse("the run: runsc cannot enforce %s of %q. That takes tracing, and gVisor hides its processes", rule,
			profile.Name).
			Hint("%s with provgate policy edit, or run without runsc", cure)
	}
	if spec.Untraced && (profile.LimitsPrograms() || profile.Processes > 0) {
		return nil, problem.Refuse("--untraced: profile %q limits commands, chains or processes, and that takes tracing", profile.Name).
			Hint("debug under a profile with \"command: *\" and no chain blocks")
	}
	for _, port := range spec.Ports {
		if number := strconv.Itoa(int(port)); !profile.Grants(policy.Listen, number) {
			return nil, spec.denied(fmt.Sprintf("--port %d", port), &policy.Denial{}, policy.Listen+":"+number)
		}
	}
	if profile.Runtime == "" || spec.Runsc != nil {
		return spec.Runsc, nil
	}
	runsc, err := sandbox.OpenRunsc()
	if err != nil {
		return nil, err
	}
	if err := checkPin(s.Policy.Runsc, runsc); err != nil {
		runsc.Close()
		return nil, err
	}
	return runsc, nil
}

// needsTracing names a rule of the profile that only the supervisor enforces, if there is one.
func (spec *Spec) needsTracing() (rule, cure string) {
	switch {
	case len(spec.Profile.Chains) > 0:
		return `the chain "` + spec.Profile.Chains[0].Pattern + `"`, "remove the chain blocks"
	case spec.Profile.LimitsPrograms() && !spec.FirstProgramOnly:
		return `the limited "command:" grants`, `grant "command: *"`
	case spec.Profile.Processes > 0:
		return "the limit on processes", "remove that limit"
	}
	return "", ""
}

// denied words a refusal by the profile or a chain block, with the command that would lift it.
func (spec *Spec) denied(subject string, by *policy.Denial, grant string) error {
	if spec.Sees.StandIn != "" {
		return problem.Refuse("%s: nothing is granted while packages are installed or built", subject)
	}
	rule, command := spec.grantor()
	if by.Chain != "" {
		rule = fmt.Sprintf("chain %q", by.Chain)
		command = append(command, "--chain", by.Chain)
	}
	return problem.Refuse("%s: %s does not grant it", subject, rule).Hint("to allow it: %s", problem.Command(append(command, grant)...))
}

// grantor names the block that holds the job's grants, and the start of the command that adds one.
func (spec *Spec) grantor() (rule string, command []string) {
	if spec.Plugin != "" {
		return fmt.Sprintf("plugin %q", spec.Plugin), []string{"allow", "--plugin", spec.Plugin}
	}
	command = []string{"allow"}
	if spec.Profile.Name != policy.DefaultProfile {
		command = append(command, "--profile", spec.Profile.Name)
	}
	return fmt.Sprintf("profile %q", spec.Profile.Name), command
}

func checkPin(pins policy.Runsc, runsc *sandbox.Runsc) error {
	switch {
	case pins.Pins(manifest.Digest(runsc.Digest)):
		return nil
	case pins.Pinned():
		return problem.Refuse("%s: it is %s, which is not the runsc that the policy pins", runsc.Path, runsc.Digest).
			Hint(`if you trust it, run provgate policy edit and list it in the runtime "runsc" block: digest = [..., %q]`, runsc.Digest)
	}
	return problem.Refuse("%s: it is %s, and the policy pins no runsc", runsc.Path, runsc.Digest).
		Hint(`if you trust it, run provgate policy edit and add: runtime "runsc" { digest = %q }`, runsc.Digest)
}

// DiagnoseRunsc says whether --runtime runsc would work. Even this runs no binary that is not pinned.
func DiagnoseRunsc(o session.Options) sandbox.Finding {
	return sandbox.DiagnoseRunsc(func(runsc *sandbox.Runsc) error {
		o.Offline = true
		s, err := session.Look(o)
		if err != nil {
			return err
		}
		return checkPin(s.Policy.Runsc, runsc)
	})
}
