//go:build linux

package e2e

import (
	"os"
	"strings"
	"testing"
)

func TestReferenceVerifierAcceptsAnApproval(t *testing.T) {
	w := newWorld(t)
	w.lock(w.publish("left"))
	w.pg("approve", "--yes").ok()
	w.pg("status", "--export", "approval").ok()
	w.inTotoVerify("approval").ok()
	w.host("sh", "-c", `grep -q "$(sha256sum < approval/manifest.json | cut -c-64)" approval/approve.*.link`).ok()

	link := w.glob(w.path("approval/approve.*.link"))[0]
	w.write(link, strings.Replace(w.read(link), `"sha256":"`, `"sha256":"00`, 1))
	w.inTotoVerify("approval").exits(1).says("ThresholdVerificationError")
}

func TestTamperingWithAnyTrustFileStopsAWarmRun(t *testing.T) {
	w := newWorld(t)
	w.lock(w.publish("left"))
	w.run("true").ok()
	repository := w.state + "/trust/repository/"
	for _, pattern := range []string{
		"metadata/1.root.json", "metadata/timestamp.json", "metadata/2.snapshot.json", "metadata/1.targets.json", "metadata/1.revocations.json",
		"metadata/1.manifests.json", "metadata/2.bin-*.json", "targets/*.sandbox.hcl", "targets/*.root.layout", "targets/*.revocations.json", "targets/manifests/*",
	} {
		file := w.glob(repository + pattern)[0]
		original := w.read(file)
		w.write(file, strings.NewReplacer(`"expires":"2`, `"expires":"3`, "24h", "0s", `"version":1`, `"version": 1`, "left", "evil").Replace(original))
		w.run("touch", "ran").refused("it is not what was signed")
		w.check(os.Remove(file))
		w.run("touch", "ran").exits(125).says("cannot read the trust file")
		w.absent("ran")
		w.write(file, original)
		w.run("true").ok()
	}
}

func TestRolledBackPolicyStopsTheRun(t *testing.T) {
	w := newWorld(t)
	w.pg("allow", "env:CLOUD_KEY").ok()
	timestamp := w.state + "/trust/repository/metadata/timestamp.json"
	generous := w.read(timestamp)
	w.policy("")
	w.write(timestamp, generous)
	w.run("touch", "ran").refused("rolled back")
	w.absent("ran")
}

func TestExpiredApprovalNeedsANewOne(t *testing.T) {
	w := newWorld(t)
	w.policy(`approval { valid_for = "2s" }`)
	w.lock(w.publish("left"))
	w.pg("approve", "--yes")
	w.eventually("the approval to expire", func() bool { return w.pg("run", "--", "true").status == 77 })
	w.pg("status").refused("the approval expired")
	w.policy("")
	w.run("true").ok()
}

func TestKeysAreDistinctWhenSigning(t *testing.T) {
	w := newWorld(t)
	w.run("true").ok()
	keys := w.state + "/trust/keys/"
	for _, other := range []string{"approver", "artifact", "online", "root"} {
		w.write(keys+"policy.key", w.read(keys+other+".key"))
		w.pg("allow", "env:CLOUD_KEY").refused("not this repository's policy key")
	}
}
