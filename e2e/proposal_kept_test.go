//go:build linux

package e2e

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/provgate/provgate/manifest"
)

const keptProposal = "../testdata/proposals/1/"

// RELEASED=PROGRAM has that provgate write the kept proposal first: see testdata/README.md.
func TestProposalOfTheFirstReleaseIsSignedAndPublished(t *testing.T) {
	w := newWorld(t)
	const registry = "http://npm.acme.test/"
	const policy = `approval { valid_for = "1752000h" }` // 200 years
	w.write(w.home+"/.npmrc", "registry="+registry+"\nproxy="+w.public.URL)
	tarball := registry + "left/-/left-1.0.0.tgz"
	left := w.public.Publish(pkg{Name: "left", Dist: JSON{"tarball": tarball}})
	w.lockWith(nil, JSON{"node_modules/left": left.Locked(JSON{"resolved": tarball})}, left)
	proposal := w.root + "/proposal.json"
	if program := os.Getenv("RELEASED"); program != "" {
		old := w.colleague("old")
		old.write(w.root+"/old.hcl", policy)
		approver := old.host(program, "trust", "key", "ada").ok().stdout
		old.host(program, "trust", "init", w.root+"/old-www", "--approver", strings.TrimSpace(approver)).ok()
		old.host(program, "policy", "apply", w.root+"/old.hcl").ok()
		w.check(os.Remove(old.state + "/keys/online.key"))
		old.host(program, "approve", "--yes", "--proposal", proposal).refused("needs somebody who can publish")
		w.check(os.MkdirAll(keptProposal, 0o755))
		w.check(os.WriteFile(keptProposal+"proposal.json", []byte(w.read(proposal)), 0o644))
		w.check(os.WriteFile(keptProposal+"approver.pub", []byte(approver), 0o644))
	}

	w.write(proposal, readPage(t, keptProposal+"proposal.json"))
	w.pg("trust", "init", w.root+"/www", "--approver", strings.TrimSpace(readPage(t, keptProposal+"approver.pub")),
		"--approver", w.newKey("bo")).ok()
	w.policy(policy+"\nqueue { location = %q }", w.root+"/queue")
	w.pg("trust", "publish", proposal).ok()
	w.loads("left").ok()

	// A proposal can be signed for 30 days, so its own dates must move.
	w.signs(w.forge(proposal, func(m *manifest.Manifest) {
		m.Created = time.Now().UTC()
		m.Expires = m.Created.Add(1752000 * time.Hour).Truncate(time.Second)
	})).ok().says("signed and published")
}
