package view

import (
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/policy"
)

// Variables that describe the terminal and the locale, and hold nothing else.
var harmlessVariables = []string{"TERM", "TERM_PROGRAM", "COLORTERM", "NO_COLOR", "FORCE_COLOR", "LANG", "LANGUAGE", "LC_*", "TZ", "SHELL"}

// placeholder stands in for a credential that the gate adds, since many clients will not start without one.
const placeholder = "added-by-provgate"

func (p *planner) set(variables []string) {
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		p.variables[name] = value
	}
}

// addVariables comes last. What provgate sets outranks a grant, and a credential is never passed.
func (p *planner) addVariables() error {
	p.set(p.Env)
	p.variables["PATH"] = strings.Join(p.view.Path, ":")
	p.variables["PWD"] = p.view.Dir
	for name, host := range p.Policy.Hosts {
		value := os.Getenv(host.Env)
		if value == "" {
			continue
		}
		p.view.Secrets = append(p.view.Secrets, value)
		if slices.ContainsFunc(p.Profile.Endpoints(), func(e policy.Endpoint) bool { return e.CoversHost(name) }) ||
			p.Profile.Grants(policy.Env, host.Env) {
			p.variables[host.Env] = placeholder
		}
	}
	withheld := p.view.Secrets // without those that the loop adds
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if _, taken := p.variables[name]; taken || slices.Contains(withheld, value) {
			continue
		}
		if p.Locale && slices.ContainsFunc(harmlessVariables, func(pattern string) bool { return policy.Glob(pattern, name) }) {
			p.variables[name] = value
		} else if p.Profile.Grants(policy.Env, name) {
			p.variables[name] = value
			p.view.Secrets = append(p.view.Secrets, value)
		}
	}
	if p.Image != nil { // its variables are defaults
		own := maps.Clone(p.variables)
		p.set(p.Image.Env)
		maps.Copy(p.variables, own)
	}
	for _, name := range slices.Sorted(maps.Keys(p.variables)) {
		p.view.Env = append(p.view.Env, name+"="+p.variables[name])
	}
	return nil
}
