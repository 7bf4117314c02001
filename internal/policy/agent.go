package policy

import (
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/problem"
)

// AgentProfile is for coding agents and strangers' code. A policy that does not define it has a built-in one.
const AgentProfile = "agent"

// Branches is the only value of a Git capability.
const Branches = "branches"

// secretNames are those of the files that the built-in agent profile hides, in any folder of the project.
var secretNames = strings.Fields(`.env* *.pem *.key *.p12 *.pfx *.jks *.keystore id_rsa id_dsa id_ecdsa id_ed25519 .netrc .git-credentials`)

// builtInAgent is derived from the default profile, so that naming it escapes none of a team's restrictions.
func builtInAgent(p *Policy, dir string) (agent Profile, found bool) {
	usual, err := p.Profile(DefaultProfile, dir)
	if err != nil {
		return agent, false
	}
	agent = usual
	agent.Name = AgentProfile
	agent.Capabilities = slices.DeleteFunc(slices.Clone(usual.Capabilities), func(c Capability) bool {
		return !slices.Contains([]string{Command, Listen, Scripts, ScriptInput}, c.Kind)
	})
	writable := slices.Contains(usual.Filesystem, PathGrant{Write: true, Path: projectVariable})
	if writable {
		agent.Capabilities = append(agent.Capabilities, Capability{Kind: Git, Value: Branches})
	}
	agent.Filesystem = nil
	for _, grant := range usual.Filesystem {
		// A writable path in the project may be there to open what git executes.
		if grant.Path == projectVariable || (strings.HasPrefix(grant.Path, projectVariable+"/") && !grant.Write) {
			grant.inherited = true
			agent.Filesystem = append(agent.Filesystem, grant)
		}
	}
	agent.Hidden = slices.Clone(usual.Hidden)
	for _, name := range secretNames {
		agent.Hidden = append(agent.Hidden, Hidden{Path: projectVariable + "/**/" + name, sparesExamples: true})
	}
	return agent, true
}

// checkBlock refuses a grant that belongs in a profile's own block, if the profile is the built-in one and has none.
func checkBlock(p *Policy, grant string, scope Scope) error {
	kind, _ := cutKind(grant)
	_, defined := p.profiles[scope.Profile]
	if defined || scope.Plugin != "" || (kind != "syscall" && kind != "scratch" && scope.Chain == "") {
		return nil
	}
	return problem.Fail("profile %q takes its chains, system calls and scratch folders from profile %q", scope.Profile, DefaultProfile).
		Hint("leave out --profile")
}
