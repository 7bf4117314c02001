package policy

import (
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/manifest"
)

// A Scope says whom a grant is for. Exceptions for packages and sources hold
// everywhere, because a manifest belongs to no project.
type Scope struct {
	Project string // a folder, or "" for every project
	Profile string
	Chain   string
	// Plugin, if set, takes the place of the project and the profile.
	Plugin string
}

func (s Scope) block() blockName {
	if s.Plugin != "" {
		return blockName{"plugin", s.Plugin}
	}
	return blockName{"profile", s.Profile}
}

func (p *Policy) profileOf(scope Scope) (Profile, error) {
	if scope.Plugin == "" {
		return p.Profile(scope.Profile, scope.Project)
	}
	plugin, found := p.plugins[scope.Plugin]
	if !found {
		return Profile{}, problem.Fail("the signed policy has no plugin %q", scope.Plugin).
			Hint("to add it: %s SOURCE", problem.Command("plugin", "add", scope.Plugin))
	}
	return plugin.Profile, nil
}

var grantKinds = slices.Concat(capabilityKinds,
	[]string{"read", "write", Hide, "syscall", "young", "downgrade", "source", "undated", "files", Unsigned})

// exceptions maps each grant that is about a package to the line that it adds to a package block.
var exceptions = map[string]string{"scripts": "scripts = true", "young": `min_age = "0s"`, "downgrade": "downgrade = true"}

// Allow returns the policy's text with one grant added.
func Allow(text []byte, grant string, scope Scope) ([]byte, error) {
	before, err := Parse("sandbox.hcl", text)
	if err != nil {
		return nil, err
	}
	if _, err := before.profileOf(scope); err != nil {
		return nil, err
	}
	if err := checkBlock(before, grant, scope); err != nil {
		return nil, err
	}
	edited, err := before.add(text, grant, scope)
	if err != nil {
		return nil, err
	}
	after, err := Parse("sandbox.hcl", edited)
	if err != nil {
		return nil, err
	}
	if len(Compare(before, after)) == 0 {
		return text, nil
	}
	return edited, nil
}

// CheckGrant reports a grant that is malformed, whatever the policy. plugin names the one that it is for, if any.
func CheckGrant(grant, plugin string) error {
	_, err := (&Policy{profiles: map[string]Profile{"": {Syscalls: []string{}}}}).add([]byte(`profile "" {}`), grant, Scope{Plugin: plugin})
	return err
}

func (p *Policy) add(text []byte, grant string, scope Scope) ([]byte, error) {
	kind, value := cutKind(grant)
	switch {
	case !utf8.ValidString(grant):
		return nil, problem.Fail("%q is not UTF-8, which a policy must be", grant)
	case exceptions[kind] != "" && value != OwnScripts:
		pattern, err := ParsePattern(value)
		if err == nil {
			err = checkEcosystem(pattern.Ecosystem)
		}
		return appendBlock(text, blockName{"package", pattern.String()}, exceptions[kind]), err
	case kind == "source":
		return addSource(text, value, p.Sources)
	case sourceLists[kind] != "":
		return addToApproval(text, sourceLists[kind], value)
	case kind == Unsigned:
		return addUnsigned(text, value)
	case kind == "digest":
		if _, err := manifest.ParseDigest(value); err != nil || scope.Plugin == "" {
			return nil, problem.Fail("%q does not name a plugin's digest", grant).Hint("write it like --plugin NAME digest:sha256:HEX")
		}
		return BindPlugin(text, scope.Plugin, kind, value)
	case kind == "syscall":
		profile, _ := p.profileOf(scope) // Allow has found it
		if err := checkSyscall(value); err != nil || profile.Syscalls == nil {
			return text, err
		}
		edited, _, err := addToList(text, []blockName{scope.block()}, "syscalls", value)
		return edited, err
	case kind == "scratch":
		edited, _, err := addToList(text, []blockName{scope.block()}, "scratch", value)
		return edited, err
	case kind == Hide:
		hidden, err := parseHidden(value)
		if err != nil {
			return nil, err
		}
		return addGrant(text, scope, "filesystem", hidden.String())
	case kind == "read" || kind == "write":
		parsed, err := ParsePathGrant(grant)
		if err != nil {
			return nil, err
		}
		return addGrant(text, scope, "filesystem", parsed.String())
	case !slices.Contains(capabilityKinds, kind):
		return nil, unknown("grant", kind, grantKinds)
	}
	parsed, err := ParseCapability(grant)
	if err != nil {
		return nil, err
	}
	return addGrant(text, scope, "capabilities", parsed.String())
}

func addGrant(text []byte, scope Scope, key, item string) ([]byte, error) {
	if scope.Chain != "" {
		edited, found, err := addToList(text, []blockName{scope.block(), {"chain", scope.Chain}}, key, item)
		if err == nil && !found {
			err = problem.Fail("%s has no chain %q", scope.block(), scope.Chain)
		}
		return edited, err
	}
	name := blockName{"project", scope.Project, scope.Profile}
	if scope.Project == "" {
		name[1] = everyProject
	}
	if scope.Plugin != "" {
		name = scope.block()
	}
	edited, found, err := addToList(text, []blockName{name}, key, item)
	if err != nil || found {
		return edited, err
	}
	return appendBlock(text, name, fmt.Sprintf("%s = [%s]", key, quote(item))), nil
}
