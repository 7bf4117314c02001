//go:build linux

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	reg "github.com/provgate/provgate/internal/testregistry"
)

const ownApprovals = "approval {\n reuse = \"lockfile\"\n}\n"

func (w *world) publishMany(prefix, version string, count int) (packages []*pkg) {
	for i := range count {
		packages = append(packages, w.public.Publish(pkg{Name: fmt.Sprintf("%s-%02d", prefix, i), Version: version}))
	}
	return packages
}

func (r result) saysInOrder(wanted ...string) {
	r.w.Helper()
	rest := r.stdout + r.stderr
	for _, part := range wanted {
		_, after, found := strings.Cut(rest, part)
		if !found {
			r.fail("%q is missing, or out of order", part)
		}
		rest = after
	}
}

func TestSignerSeesEveryNameAndNoOtherBranchsChanges(t *testing.T) {
	w := newWorld(t)
	team := newTeam(w, overHTTP)
	w.policy(ownApprovals)
	team.member.refresh().ok()
	proposal := w.root + "/proposal.json"
	sign := func() result {
		team.member.pg("approve", "--yes", "--proposal", proposal).exits(77)
		team.ada.pg("trust", "sign", "--yes", proposal).ok()
		shown := team.bo.pg("trust", "sign", "--yes", proposal).ok()
		w.pg("trust", "publish", proposal).ok()
		return shown
	}
	kept, old := w.publishMany("kept", "1.0.0", 50), w.publishMany("moved", "1.0.0", 11)
	w.lock(slices.Concat(kept, old)...)
	first := sign().says("61 new")
	for _, p := range slices.Concat(kept, old) {
		first.says(p.Name + "@1.0.0")
	}
	w.lock(slices.Concat(kept, old, w.publishMany("theirs", "1.0.0", 2))...)
	sign().says("2 new.")

	added, moved := w.publishMany("added", "1.0.0", 25), w.publishMany("moved", "2.0.0", 11)
	w.lock(slices.Concat(kept, moved, added)...)
	shown := sign().says("25 new, 11 changed.").never("theirs", "kept")
	for _, p := range added {
		shown.says("+ " + p.Name + "@1.0.0  never approved; direct; 30 days old")
	}
	for _, p := range moved {
		shown.says("~ " + p.Name + " 1.0.0 → 2.0.0  this version never approved")
	}
}

func TestReviewShowsWhatIsNotApprovedRiskiestFirst(t *testing.T) {
	w := newWorld(t)
	release := func(name, version, publisher string, fields JSON) *pkg {
		return w.public.Publish(pkg{Name: name, Version: version, Fields: fields, ListedFields: JSON{"_npmUser": JSON{"name": publisher}}})
	}
	git := func(args ...string) {
		w.host("git", append([]string{"-c", "user.name=a", "-c", "user.email=a@acme.test"}, args...)...).ok()
	}
	kept, left := w.publish("kept"), release("left", "1.0.0", "ada", JSON{"license": "MIT"})
	w.lock(kept, left)
	w.pg("review").ok().prints("unapproved", "+ left@1.0.0  never approved; direct; 30 days old; published by ada; licence MIT")
	w.pg("trust", "status").ok().prints("no trust repository yet")
	git("init", "-q", "-b", "main")
	git("add", ".")
	git("commit", "-qm", "base")

	w.write(w.root+"/osv/GHSA-1.json", `{"id": "GHSA-1", "summary": "it leaks", "database_specific": {"severity": "HIGH"},
		"affected": [{"package": {"ecosystem": "npm", "name": "leaky"}, "versions": ["1.0.0"]}]}`)
	w.policy("approval {\n reuse = \"packages\"\n min_age = \"3d\"\n}\nadvisories {\n osv = %q\n}\n", w.root+"/osv")
	w.pg("approve", "--yes").ok()
	w.pg("review").ok().prints("approved, with nothing to review")
	shared := w.publish("shared")
	other := *w
	other.project = w.root + "/other"
	other.lockWith(JSON{"name": "other"}, nil, shared)
	other.pg("approve", "--yes").ok()

	deep := release("deep", "1.0.0", "bo", JSON{"scripts": JSON{"postinstall": "echo `@all` | <b>"}})
	right := release("right", "1.0.0", "bo", JSON{"dependencies": JSON{"deep": "1.0.0"}, "license": JSON{"type": "ISC"}})
	forged := w.public.Publish(pkg{Name: "forged", TarballFields: JSON{"_npmUser": JSON{"name": "ada"}, "license": "0BSD"}})
	change := []*pkg{kept, shared, release("left", "2.0.0", "mallory", JSON{"license": "BUSL-1.1"}), right, forged, w.publish("leaky")}
	entries := JSON{"node_modules/deep": deep.Locked()}
	young := w.public.Publish(pkg{Name: "young", Age: time.Hour})
	w.lockWith(nil, entries, append(change, young)...)

	// Nothing that the repository configures may run.
	w.write(".gitattributes", "* filter=spy diff=spy\n")
	for _, key := range []string{"filter.spy.smudge", "filter.spy.clean", "diff.spy.textconv", "core.fsmonitor", "core.pager"} {
		git("config", key, "touch "+w.path("ran")+"; cat")
	}
	w.check(os.Rename(w.state+"/trust/keys", w.root+"/away"))
	w.pg("review", "--base", "main").ok().never("kept").saysInOrder("package-lock.json: refused", "6 new, 1 changed; 6 not approved, 1 approved already",
		"! young@1.0.0 is refused", "! leaky@1.0.0 has the advisory GHSA-1 (high): it leaks",
		"! left@2.0.0 has another publisher: mallory, where 1.0.0 had ada", "! deep@1.0.0 has an install script",
		"! left@2.0.0 has another licence: BUSL-1.1, where 1.0.0 had MIT", "+ young@", "+ leaky@", "~ left 1.0.0 → 2.0.0",
		"+ deep@1.0.0  never approved; via right@1.0.0", "publisher unknown; licence 0BSD", "published by bo; licence ISC",
		"+ shared@1.0.0  approved already")
	w.pg("review", "--base", "main", "--markdown").ok().prints("**Refused:** `young@1.0.0`", "Approved: `shared@1.0.0`",
		"`has an install script (postinstall: echo \\x60@all\\x60 | <b>); it will not run`")
	var report struct {
		Review struct {
			Lockfiles []struct {
				Change struct {
					Review []struct{ Package, Reason string }
				}
			}
		}
	}
	w.pg("review", "--json").ok().decode(&report)
	if listed := report.Review.Lockfiles[0].Change.Review; len(listed) != 6 || listed[0].Package != "young@1.0.0" || listed[0].Reason == "" {
		t.Errorf("without a base it lists %v", listed)
	}
	w.pg("review", "--base=--output="+w.path("ran")).exits(125).says("is no git ref")
	w.pg("review", "--base", "absent").exits(125).says("knows no commit")
	w.absent("ran")
	w.check(os.Rename(w.root+"/away", w.state+"/trust/keys"))

	stranger := w.registry()
	remote := stranger.Publish(pkg{Name: "remote"})
	stranger.Put("/remote.tgz", remote.Tarball)
	remote.URL = stranger.URL + "/remote.tgz"
	w.lockWith(JSON{"dependencies": JSON{"remote": remote.URL, "right": "1.0.0", "forged": "1.0.0"}}, JSON{
		"node_modules/deep": deep.Locked(), "node_modules/remote": remote.Locked(), "node_modules/forged": forged.Locked(JSON{"integrity": kept.Integrity}),
	}, right)
	w.pg("review").ok().prints("takes consent to contact", "forged@1.0.0 is refused", "the lockfile pins", "published by bo")
	w.neverAsked(stranger, "remote")
	w.pg("review", "--yes").ok().prints("comes from " + remote.URL).never("takes consent")

	w.lockWith(nil, entries, change...)
	w.pg("approve", "--yes").ok().says("4 new, 1 changed", "has another publisher: mallory", "via right@1.0.0").never("shared", "kept")
	w.pg("review", "--base", "main").ok().prints("0 not approved, 6 approved already", "has another publisher: mallory")
}

func TestReviewReadsLicencesFromArchives(t *testing.T) {
	w, _ := cargoWorld(t, "crab = '1'")
	w.env = append(w.env, "GOPROXY="+w.public.URL+reg.Proxy, "PIP_INDEX_URL="+w.public.URL+reg.Simple)
	w.preferSystemPython()
	metadata := "Metadata-Version: 2.4\nName: snake\nVersion: 1.0.0\nAuthor: Py\nLicense-Expression: PSF-2.0\n"
	w.write("requirements.txt", hashed(w.public.Wheel(release{Name: "snake", Files: map[string]string{"snake-1.0.0.dist-info/METADATA": metadata}})))
	sums := w.public.Module(release{Name: "lib.test/gopher", Files: map[string]string{"LICENSE.md": "\r\nZlib License\r\nmore"}})
	w.goModule(".", sums, "lib.test/gopher")
	w.public.Crate(release{Name: "crab", Files: map[string]string{
		"Cargo.toml": "[package]\nname = 'crab'\nversion = '1.0.0'\nlicense = 'MIT OR Apache-2.0'\nauthors = ['Ferris']\n",
	}})
	w.host("cargo", "generate-lockfile").ok()
	w.pg("review").ok().never("refused").prints("names as its author Py; licence PSF-2.0", "licence LICENSE.md: Zlib License\n",
		"+ crab@1.0.0  never approved; direct", "names as its author Ferris; licence MIT OR Apache-2.0")
}

func TestApproversHaveNamesAndOneSpelling(t *testing.T) {
	w := newWorld(t)
	others := w.colleague("others")
	ada, bo, cy, di := w.newKey("ada"), others.newKey("b"), others.newKey("c"), others.newKey("d")
	w.write("bo.pub", bo+" ada\n")
	w.write("(1).pub", "\ufeff"+cy+" Cy Ørsted\r\n")
	location, url := overHTTP(w)
	w.pg("trust", "init", location, "--approver", "ada (ed25519:x)="+di).exits(2).says("cannot be an approver's name")
	w.pg("trust", "init", location, "--approver", ada, "--approver", "bo.pub", "--approver", "(1).pub").ok().
		prints("ada ("+ada+")", "bo ("+bo+")", "Cy Ørsted ("+cy+")")
	w.pg("trust", "name", "Di="+di).exits(125).says("is no approver key")
	w.pg("trust", "name", "ADA="+bo).exits(125).says("is taken by " + ada)
	w.pg("trust", "rotate", "approver", "--add", "Bo="+di).exits(125).says("is taken by " + bo)
	w.pg("trust", "status").ok().never(di)
	w.pg("trust", "rotate", "approver", "--add", "Di="+di).ok().prints("Di (" + di + ")")
	w.pg("trust", "name", "Ada Byron="+ada).ok().prints("bo (" + bo + ")")
	w.lock(w.publish("left"))
	w.pg("approve", "--yes").ok()

	others.pg("trust", "follow", url, "--root", w.firstRoot()).ok()
	others.pg("why", "left").ok().prints("by Ada Byron (" + ada + ")")
	others.pg("status").ok().prints("by Ada Byron (" + ada + ")")
	others.pg("trust", "follow", location, "--root", w.firstRoot()).ok()
	others.pg("trust", "name", "--key", w.state+"/keys/online.key", "Eve="+bo).refused("policy key")

	for _, file := range w.glob(location + "/targets/*.approver-names.json") {
		w.write(file, strings.ReplaceAll(w.read(file), "Ada Byron", "Eve Byron"))
	}
	w.colleague("late").pg("trust", "follow", url, "--root", w.firstRoot()).ok().prints(ada).never("Eve")
}
