//go:build linux

package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
)

const needsNoSignature = "needs no signature"

// unasked runs with no consent, so that nothing can be signed.
func (w *world) unasked() result { w.Helper(); return w.pg("run", "--", "true") }

func TestTwoApprovedBranchesMergeAndRunWithNoSignature(t *testing.T) {
	w := newWorld(t)
	team := newTeam(w, overHTTP)
	base, left, right := w.publish("base"), w.publish("left"), w.publish("right")
	w.lock(base, left)
	team.approve(team.ada, team.bo)
	w.lock(base, right)
	team.approve(team.ada, team.bo)

	w.lock(base, left, right)
	ci := w.colleague("ci")
	team.join(ci)
	ci.pg("status").ok().prints("covered   by 2 other approvals")
	ci.loads("left").ok().prints(`"left"`)
	team.member.loads("right").ok().says(needsNoSignature)
	team.member.loads("right").ok().never(needsNoSignature)
	team.member.pg("approve", "--yes").ok().says("was already approved")

	type why struct {
		Packages []struct{ RestsOn struct{ Key string } }
	}
	var ofLeft, ofRight why
	ci.pg("why", "left", "--json").ok().decode(&ofLeft)
	ci.pg("why", "right", "--json").ok().decode(&ofRight)
	holder := ofLeft.Packages[0].RestsOn.Key
	if holder == "" || holder == ofRight.Packages[0].RestsOn.Key {
		t.Fatalf("left rests on %q, and right on %q", holder, ofRight.Packages[0].RestsOn.Key)
	}
	ci.pg("status", "--export", w.root+"/exported").ok()
	if exported := w.read(w.root + "/exported/" + holder + "/manifest.json"); !strings.Contains(exported, "pkg:npm/left@1.0.0") {
		t.Fatal(exported)
	}
	ci.pg("store", "export", w.root+"/bundle.tar").ok()
	island := w.colleague("island")
	island.pg("store", "import", w.root+"/bundle.tar", "--root", team.root).ok()
	island.pg("run", "--offline", "--", "cat", "node_modules/left/index.js", "node_modules/right/index.js").ok()

	w.lock(base, left, right, w.publish("stranger"))
	w.public.Requests()
	ci.unasked().refused("the team has not approved it", "no approval holds stranger@1.0.0")
	w.neverAsked(w.public, "stranger")

	// Whoever signed both has left, so what stood a moment ago has too few signers.
	w.lock(base, left, right)
	cy := w.colleague("cy").newKey("cy")
	w.pg("trust", "rotate", "approver", "--add", cy, "--remove", strings.Fields(team.bo.pg("trust", "key").ok().stdout)[0]).ok()
	ci.refresh().ok()
	ci.unasked().refused("the team has not approved it", "no approval holds base@1.0.0")
}

func TestApprovedPackagesCannotBeRecombined(t *testing.T) {
	w := newWorld(t)
	left := w.public.Publish(pkg{Name: "left", Fields: JSON{"bin": "./index.js"}})
	right, forked := w.publish("right"), w.publish("forked")
	asFork := JSON{"dependencies": JSON{"left": "1", "right": "1", "fork": "npm:forked@1"}}
	w.lockWith(asFork, JSON{"node_modules/fork": forked.Locked(JSON{"name": "forked"})}, left, right)
	w.run("true").ok()

	w.lockWith(JSON{"dependencies": JSON{"fork": "npm:forked@1"}}, JSON{"node_modules/fork": forked.Locked(JSON{"name": "forked"})})
	w.unasked().ok().says(needsNoSignature)
	w.lockWith(JSON{"dependencies": JSON{"left": "1"}}, JSON{"node_modules/fork": forked.Locked(JSON{"name": "forked"})}, left)
	w.unasked().refused("no package.json declares that alias")
	w.lockWith(JSON{"dependencies": JSON{"left": "npm:right@1"}}, JSON{"node_modules/left": right.Locked(JSON{"name": "right"})})
	w.unasked().refused("it is not approved")
	w.lock(forked)
	w.unasked().refused("it is not approved")

	// Each of these would put right in the place of something else, by the lockfile alone.
	for _, entries := range []JSON{
		{"node_modules/left": JSON{"link": true, "resolved": "node_modules/right"}},
		{"node_modules/right": right.Locked(JSON{"bin": JSON{"tsc": "index.js"}})},
		{"node_modules/right": right.Locked(JSON{"resolved": left.URL})},
	} {
		w.lockWith(nil, entries, left, right)
		w.unasked().refused("it is not approved")
	}

	w.lockWith(nil, JSON{"node_modules/left": left.Locked(JSON{"integrity": right.Integrity})}, left)
	w.unasked().refused("it is not approved")

	// The same bytes, from another source.
	other := w.registry()
	if other.Publish(pkg{Name: "left", Fields: left.Fields}).Integrity != left.Integrity {
		t.Fatal("the twin has other bytes")
	}
	w.lock(left)
	settings := w.read(w.home + "/.npmrc")
	w.write(w.home+"/.npmrc", "registry="+other.URL+"\n")
	w.unasked().refused("it was approved from")
	w.write(w.home+"/.npmrc", settings)
	w.unasked().ok().says(needsNoSignature)
}

func TestACoverFallsWithWhatItRestsOn(t *testing.T) {
	w := newWorld(t)
	left, right, bad := w.publish("left"), w.publish("right"), w.publish("bad")
	keyOf := func() string {
		var status struct{ Lockfiles []struct{ Key string } }
		w.pg("status", "--json").ok().decode(&status)
		return status.Lockfiles[0].Key
	}
	w.lock(left, right, bad)
	w.run("true").ok()
	first := keyOf()
	w.lock(left, bad)
	w.unasked().ok()

	w.pg("revoke", "pkg:npm/bad").ok()
	w.unasked().refused("was revoked")
	w.lock(right, bad)
	w.unasked().refused("was revoked")
	w.lock(left, right)
	w.unasked().ok().says(needsNoSignature)
	w.pg("approve", "--own", "--yes").ok().says("approved app")
	second := keyOf()

	w.lock(left)
	w.unasked().ok()
	w.pg("revoke", "manifest:"+first).ok()
	w.unasked().ok()
	w.pg("revoke", "manifest:"+second).ok()
	w.unasked().refused("it is not approved")
	w.pg("revoke", "--undo", "manifest:"+first).ok()
	w.unasked().ok()

	w.policy("approval {\n min_age = \"1h\"\n}\n")
	w.unasked().refused("it is not approved")

	w.policy("approval {\n reuse = \"packages\"\n valid_for = \"6s\"\n}\n")
	brief := w.publish("brief")
	w.lock(left, brief)
	w.run("true").ok()
	w.lock(brief)
	w.unasked().ok()
	time.Sleep(6 * time.Second)
	w.unasked().refused("it is not approved")
}

func TestOnlyProjectsCoverUnlessThePolicySaysSo(t *testing.T) {
	w := newWorld(t)
	left := w.publish("left")
	w.pg("approve", "--yes", "--manifest", "tool", "--", "npm", "cache", "add", "left").ok()
	w.lock(left)
	w.unasked().refused("it is not approved")
	w.policy("approval {\n reuse = \"packages\"\n reuse_from = [\"projects\", \"tools\"]\n}\n")
	w.unasked().ok().says(needsNoSignature)
	w.policy("approval {\n reuse = \"packages\"\n}\n")
	w.unasked().refused("it is not approved")
}

func TestAManagersLockfileIsCoveredUnderApprovedNamesOnly(t *testing.T) {
	w := newWorld(t)
	w.publish("left")
	w.publish("right")
	relock := func(dependencies JSON) {
		w.write("package.json", reg.Encode(JSON{"name": "app", "dependencies": dependencies}))
		w.host("sh", "-c", "rm -f bun.lock; bun install --lockfile-only").ok()
	}
	testenv.Need(t, "bun")
	relock(JSON{"left": "1", "renamed": "npm:right@1"})
	w.run("true").ok()
	relock(JSON{"renamed": "npm:right@1"})
	w.pg("run", "--", "cat", "node_modules/renamed/package.json").ok().says(needsNoSignature)
	relock(JSON{"left": "npm:right@1"})
	w.unasked().refused("it is not approved")

	// What a lockfile says of another platform's package must not pass for a declaration.
	relock(JSON{"left": "1", "other": "npm:right@1"})
	w.write("package.json", reg.Encode(JSON{"name": "app", "dependencies": JSON{"left": "1", "other": "1"}}))
	w.write("bun.lock", strings.Replace(w.read("bun.lock"), "{}", `{"os": ["other:npm:right@"]}`, 1))
	w.unasked().refused("no package.json declares that alias")
}

func TestRemovingAPackageTakesNoSignature(t *testing.T) {
	w := newWorld(t)
	team := newTeam(w, overHTTP)
	w.lock(w.publish("left"), w.publish("right"))
	team.approve(team.ada, team.bo)
	team.member.pg("approve", "--yes", "--", "npm", "uninstall", "right").ok().says(needsNoSignature)
	team.member.loads("right").exits(1)
}

func TestOtherEcosystemsAreCovered(t *testing.T) {
	t.Parallel()
	t.Run("go", func(t *testing.T) {
		w := goWorld(t)
		left, right := w.public.Module(release{Name: "lib.test/left"}), w.public.Module(release{Name: "lib.test/right"})
		w.goModule(".", left+right, "lib.test/left", "lib.test/right")
		w.pg("approve", "--yes").ok()
		w.goModule(".", right, "lib.test/right")
		w.pg("run", "--", "go", "list", "-deps", ".").ok().says(needsNoSignature)
	})
	t.Run("cargo", func(t *testing.T) {
		w, _ := cargoWorld(t, "left = '1'\nright = '1'")
		w.public.Crate(release{Name: "left"})
		w.public.Crate(release{Name: "right"})
		w.host("cargo", "generate-lockfile").ok()
		w.pg("approve", "--yes").ok()
		w.cargoProject("right = '1'", "")
		w.host("cargo", "generate-lockfile").ok()
		w.pg("run", "--", "cargo", "tree", "--locked").ok().says(needsNoSignature)
	})
	t.Run("python", func(t *testing.T) {
		w := pythonWorld(t)
		left, right := w.public.Wheel(release{Name: "left"}), w.public.Wheel(release{Name: "right"})
		w.write("requirements.txt", hashed(left, right))
		w.pg("approve", "--yes").ok()
		w.write("requirements.txt", hashed(right))
		w.pg("run", "--", "python", "-c", "import right").ok().says(needsNoSignature)

		// Its resolver is offered only what is approved.
		w.public.Wheel(release{Name: "top", Needs: []string{"below"}})
		w.public.Wheel(release{Name: "below"})
		w.write("requirements.txt", "top==1.0.0\nleft==1.0.0\n")
		w.pg("approve", "--yes").ok()
		w.public.Wheel(release{Name: "below", Version: "2.0.0"})
		w.write("requirements.txt", "top==1.0.0\n")
		w.pg("run", "--", "python", "-c", listDistributions).ok().says(needsNoSignature).prints("below==1.0.0")
		w.write("requirements.txt", "top==1.0.0\nsecret==1.0.0\n")
		w.public.Requests()
		w.pg("run", "--", "python", "-c", "").refused("it is not approved")
		w.neverAsked(w.public, "secret")
		w.write("requirements.txt", "top\n")
		w.pg("run", "--", "python", "-c", "").refused("it is not approved")
	})
}
