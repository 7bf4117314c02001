package approve

import (
	"slices"

	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/manifest"
)

// judge holds a package to the revocations and the policy. Its source and its bytes have been checked by now.
func (c *Checker) judge(pkg manifest.Package) error {
	err := c.Repo.Check(pkg)
	if !c.Suspect || !problem.Refused(err) {
		return err
	}
	// Check stops at its first reason, and the report should have the others.
	_ = c.spare(c.Policy.Judge(pkg, c.now))
	_ = c.spare(c.Policy.JudgeAge(pkg, c.now))
	return c.spare(err)
}

// spare notes a verdict on a suspect in place of returning it.
func (c *Checker) spare(verdict error) error {
	if !c.Suspect || verdict == nil {
		return verdict
	}
	c.objections.Store(verdict.Error(), true)
	return nil
}

// Objections returns why an approval would not have let through what this checker did.
func (c *Checker) Objections() (reasons []string) {
	for reason := range c.objections.Range {
		reasons = append(reasons, reason.(string))
	}
	slices.Sort(reasons)
	return reasons
}
