package approve

import (
	"cmp"
	"slices"

	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/manifest"
)

// judge holds a package to the revocations and the policy. Its source and its bytes have been checked by now.
func (i *inspector) judge(pkg manifest.Package) error {
	if i.Remade != nil {
		return cmp.Or(i.Remade.judge(pkg), i.Repo.Revoked(pkg))
	}
	err := i.Repo.Check(pkg)
	if !i.Suspect || !problem.Refused(err) {
		return err
	}
	// Check stops at its first reason, and the report should have the others.
	_ = i.spare(i.Policy.Judge(pkg, i.now))
	_ = i.spare(i.Policy.JudgeAge(pkg, i.now))
	return i.spare(err)
}

// spare notes a verdict on a suspect in place of returning it.
func (i *inspector) spare(verdict error) error {
	if !i.Suspect || verdict == nil {
		return verdict
	}
	i.objections.Store(verdict.Error(), true)
	return nil
}

// Objections returns why an approval would not have let through what this checker did.
func (c *Checker) Objections() (reasons []string) {
	for reason := range c.inspector.objections.Range {
		reasons = append(reasons, reason.(string))
	}
	slices.Sort(reasons)
	return reasons
}
