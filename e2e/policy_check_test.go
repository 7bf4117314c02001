//go:build linux

package e2e

import (
	"testing"
	"time"
)

func TestPolicyCheckSeesBlocksThatWereOnlyMoved(t *testing.T) {
	const exception = "package \"pkg:npm/left\" { min_age = \"0s\" }\n"
	const rule = "package \"pkg:npm/*\" { min_age = \"7d\" }\n"
	w := newWorld(t)
	w.policy(exception + rule)
	w.lock(w.public.Publish(pkg{Name: "left", Age: time.Hour}))
	w.run("true").refused("min_age is 7d")

	w.write("sandbox.hcl", rule+exception)
	w.pg("policy", "check", "sandbox.hcl").ok().says("widened:  min_age for pkg:npm/left overrides the longer one for pkg:npm/*")
	w.pg("policy", "apply", "sandbox.hcl").ok()
	w.run("true").ok()
}
