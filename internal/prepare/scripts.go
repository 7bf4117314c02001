package prepare

import (
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/compose"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
)

// chooseScripts returns the steps that run what the policy allows, and notes the rest as skipped.
// The packages' scripts are a step of their own, so that they never see the project's files.
func (p preparation) chooseScripts(t *compose.Tree) (steps []ecosystem.Step, err error) {
	eco, has := t.Lock.Ecosystem.(ecosystem.Scripts)
	if !has {
		return nil, nil
	}
	scripted, err := compose.Scripted(t.Composed)
	if err != nil {
		return nil, err
	}
	var allowed, names []string
	for _, purl := range scripted {
		if p.session.Policy.AllowsScripts(purl) {
			allowed = append(allowed, purl)
			names = append(names, policy.Identify(purl).Name)
		} else {
			t.Skipped = append(t.Skipped, compose.SkipOf(purl))
		}
	}
	if builder, has := eco.(ecosystem.FromSource); has {
		if step := builder.BuildSources(allowed); step != nil {
			steps = append(steps, *step)
		}
	}
	if len(allowed) > 0 {
		step := eco.Rebuild(t.Lock, slices.Compact(names))
		step.Variant += " " + strings.Join(allowed, " ")
		steps = append(steps, step)
	}
	own, err := eco.OwnScripts(t.Lock.Dir)
	if err != nil || own == nil {
		return steps, err
	}
	if !p.Profile.Grants(policy.Scripts, policy.OwnScripts) {
		reason := problem.Fail("the project's own %s script did not run", strings.Join(own.Names, " and "))
		t.Skipped = append(t.Skipped, compose.Skip{Subject: policy.OwnScripts, Reason: reason.Allow(policy.Scripts + ":" + policy.OwnScripts)})
		return steps, nil
	}
	t.OwnScriptsSealed = true
	own.Step.Inputs, err = ecosystem.ReadInputs(t.Lock.Dir, append(own.Inputs, p.Profile.Values(policy.ScriptInput)...),
		p.session.Policy.Limits.Document)
	return append(steps, own.Step), err
}
