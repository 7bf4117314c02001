//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/testenv"
)

// A team shares one checkout. Each person has a state folder of their own.
type team struct {
	admin, ada, bo, member *world
	// published is where the admin writes, and shared where the others read.
	published, shared, root string
}

func (w *world) colleague(name string) *world {
	other := *w
	other.state = w.root + "/" + name
	other.env = append(slices.Clone(w.env), "PROVGATE_HOME="+other.state)
	return &other
}

func (w *world) newKey(args ...string) string {
	w.Helper()
	return strings.TrimSpace(w.pg(append([]string{"trust", "key"}, args...)...).ok().prints("ed25519:").stdout)
}

func (w *world) firstRoot() string {
	w.Helper()
	var status struct{ Trust struct{ Root string } }
	w.pg("trust", "status", "--json").ok().decode(&status)
	return status.Trust.Root
}

func overHTTP(w *world) (published, shared string) {
	server := httptest.NewServer(http.FileServer(http.Dir(w.root + "/www")))
	w.Cleanup(server.Close)
	return w.root + "/www", server.URL
}

func overS3(w *world) (published, shared string) {
	store := newObjectStore(w.T)
	w.env = append(w.env, store.env...)
	return store.location("trust"), store.location("trust")
}

func eachTransport(t *testing.T, test func(*world, func(*world) (string, string))) {
	t.Parallel()
	t.Run("http", func(t *testing.T) { test(newWorld(t), overHTTP) })
	t.Run("s3", func(t *testing.T) { test(newWorld(t), overS3) })
}

// newTeam has two approvers, both of whom must sign. Its root key is kept apart, in usb/.
func newTeam(w *world, transport func(*world) (string, string)) *team {
	t := &team{admin: w}
	t.published, t.shared = transport(w)
	t.ada, t.bo, t.member = w.colleague("ada"), w.colleague("bo"), w.colleague("member")
	w.pg("trust", "init", t.published, "--approver", t.ada.newKey("ada"), "--approver", t.bo.newKey("bo"), "--threshold", "2",
		"--root-key", w.newKey(w.root+"/usb/root"), "--key", w.root+"/usb/root.key").ok()
	t.root = w.firstRoot()
	for _, person := range []*world{t.ada, t.bo, t.member} {
		t.join(person)
	}
	return t
}

func (t *team) join(person *world) {
	person.Helper()
	person.pg("trust", "follow", t.shared, "--root", t.root).ok()
}

func (w *world) refresh() result { w.Helper(); return w.pg("trust", "follow") }

func (w *world) loads(name string) result {
	w.Helper()
	return w.pg("run", "--", "cat", "node_modules/"+name+"/package.json")
}

// approve takes the project's lockfile from the member's proposal to publication.
func (t *team) approve(signers ...*world) {
	t.admin.Helper()
	proposal := t.admin.root + "/proposal.json"
	t.member.pg("approve", "--yes", "--proposal", proposal).says("2 more approvers")
	for _, signer := range signers {
		t.admin.pg("trust", "publish", proposal).refused("too few approvers")
		signer.refresh().ok()
		signer.pg("trust", "sign", "--yes", proposal).ok()
	}
	t.admin.pg("trust", "publish", proposal).ok()
	t.member.refresh().ok()
}

func TestTeamApprovesRunsRevokesAndRotates(t *testing.T) {
	eachTransport(t, func(w *world, transport func(*world) (string, string)) {
		team := newTeam(w, transport)
		member, proposal := team.member, w.root+"/revocation.json"
		w.lock(w.publish("left"))
		member.loads("left").refused("not approved")
		member.run("true").refused("2 more approvers")
		member.pg("allow", "net:https://api.test").refused("policy key")
		member.pg("revoke", "pkg:npm/left").refused("approver key")
		team.approve(team.ada, team.bo)
		member.loads("left").ok().prints(`"left"`)

		team.ada.pg("revoke", "--proposal", proposal, "pkg:npm/left").says("needs somebody who can publish")
		w.pg("trust", "publish", proposal).ok()
		member.refresh().ok()
		member.loads("left").refused("revoked")

		w.lock(w.publish("right"))
		team.approve(team.ada, team.bo)
		member.loads("right").ok()
		cy := w.colleague("cy")
		bo := strings.Fields(team.bo.pg("trust", "key").ok().stdout)[0]
		w.pg("trust", "rotate", "approver", "--add", cy.newKey("cy"), "--remove", bo).ok()
		member.refresh().ok()
		member.loads("right").refused("the team has not approved it")
		team.join(cy)
		team.approve(team.ada, cy)
		member.loads("right").ok()
		team.bo.refresh().ok()
		team.bo.pg("revoke", "pkg:npm/right").refused("approver key")

		usb := w.root + "/usb/root.key"
		for _, role := range []string{"online", "policy", "artifact", "root"} {
			var status struct {
				Trust struct {
					Roles map[string]struct{ Keys []string }
				}
			}
			w.pg("trust", "status", "--json").ok().decode(&status)
			old := status.Trust.Roles[role].Keys[0]
			rotate := []string{"trust", "rotate", role, "--add", w.newKey("next-" + role), "--remove", old}
			os.Remove(w.state + "/keys/" + role + ".key") // it is lost; the root's is elsewhere
			if role != "artifact" {
				w.pg(rotate...).refused("root key")
			}
			w.pg(append(rotate, "--key", usb)...).ok()
			member.refresh().ok().never(old)
			member.loads("right").ok()
		}
		late := w.colleague("late")
		team.join(late)
		late.loads("right").ok()
	})
}

func TestTeamPolicyReachesMembersAndNoneCanSignIt(t *testing.T) {
	w := newWorld(t)
	team := newTeam(w, overHTTP)
	w.policy("trust {\n refresh = \"1ms\"\n}\n")
	team.member.refresh().ok()
	w.pg("revoke", "pkg:npm/left").ok()
	w.lock(w.publish("left"))
	team.member.pg("approve", "--yes").refused("revoked")
	team.member.pg("policy", "apply", w.root+"/sandbox.hcl").refused("policy key")
	team.member.pg("trust", "follow", "--stop").ok()
	team.member.run("true").ok()
}

func TestFollowerRefusesAnotherRootARollbackAndAFreeze(t *testing.T) {
	w := newWorld(t)
	team := newTeam(w, overHTTP)
	w.colleague("misled").pg("trust", "follow", team.shared, "--root", "sha256:"+strings.Repeat("0", 64)).refused("first root")

	timestamp := team.published + "/metadata/timestamp.json"
	old := w.read(timestamp)
	w.pg("revoke", "pkg:npm/left").ok()
	team.member.refresh().ok()
	current := w.read(timestamp)
	w.write(timestamp, old)
	team.member.refresh().refused("rolled back")
	w.write(timestamp, current)

	w.policy("trust {\n refresh = \"1ms\"\n}\n")
	team.member.refresh().ok()
	w.redate(team.published, w.state+"/keys/online.key", -time.Hour)
	team.member.pg("run", "--", "true").fails().says("expired", "trust renew")
	w.pg("trust", "renew").ok()
	team.member.pg("run", "--", "true").ok()
}

func TestMemberWorksOnWhileTheRepositoryIsDown(t *testing.T) {
	w := newWorld(t)
	server := httptest.NewServer(http.FileServer(http.Dir(w.root + "/www")))
	defer server.Close()
	team := newTeam(w, func(*world) (string, string) { return w.root + "/www", server.URL })
	w.policy("trust {\n refresh = \"1ms\"\n}\n")
	w.lock(w.publish("left"))
	team.approve(team.ada, team.bo)
	team.member.loads("left").ok()
	server.Close()
	team.member.loads("left").ok().says("as last seen")
}

func TestStatusWarnsBeforeAnythingExpires(t *testing.T) {
	w := newWorld(t)
	w.pg("trust", "init", w.root+"/www").ok().says("must upgrade").never("expires on")
	w.redate(w.root+"/www", w.state+"/keys/online.key", 24*time.Hour)
	w.refresh().ok()
	w.pg("trust", "status").ok().says("warning: ", "trust renew")
}

func TestApproverSignsOnlyWhatTheirOwnCheckoutGives(t *testing.T) {
	w := newWorld(t)
	team := newTeam(w, overHTTP)
	proposal := w.root + "/proposal.json"
	left, other := w.publish("left"), w.publish("other")
	w.lock(left)
	team.member.pg("approve", "--yes", "--proposal", proposal)
	honest := w.read(proposal)
	team.member.pg("trust", "sign", "--yes", proposal).refused("approver key")

	w.write(proposal, strings.ReplaceAll(honest, "left-1.0.0.tgz", "other-1.0.0.tgz"))
	team.ada.pg("trust", "sign", "--yes", proposal).refused("proposal")
	w.write(proposal, honest)
	w.lock(other)
	team.ada.pg("trust", "sign", "--yes", proposal).refused("no lockfile here")
	w.lock(left)
	team.ada.pg("trust", "sign", "--yes", proposal).ok()
	team.ada.pg("trust", "sign", "--yes", proposal).ok().says("1 more approver")
	w.pg("trust", "publish", proposal).refused("too few approvers")
}

func TestConcurrentPublishersLoseNoApproval(t *testing.T) {
	eachTransport(t, func(w *world, transport func(*world) (string, string)) {
		published, shared := transport(w)
		w.pg("trust", "init", published).ok()
		root, results := w.firstRoot(), make([]result, 6)
		var publishers []*world
		for i := range results {
			p := w.colleague(fmt.Sprint("publisher", i))
			p.project = fmt.Sprint(w.home, "/app", i)
			p.env = append(p.env, "PROVGATE_KEYS="+w.state+"/keys/approver.key,"+w.state+"/keys/online.key")
			p.lock(w.publish(fmt.Sprint("part", i)))
			p.pg("trust", "follow", published, "--root", root).ok()
			publishers = append(publishers, p)
		}
		var all sync.WaitGroup
		for i, p := range publishers {
			all.Go(func() { results[i] = p.pg("approve", "--yes") })
		}
		all.Wait()
		member := w.colleague("member")
		member.pg("trust", "follow", shared, "--root", root).ok()
		for i, p := range publishers {
			results[i].ok()
			member.project = p.project
			member.loads(fmt.Sprint("part", i)).ok()
		}
	})
}

func TestKeysMayBeEncryptedOrInAKeyService(t *testing.T) {
	w := newWorld(t)
	plain := slices.Clone(w.env)
	w.env = append(w.env, "PROVGATE_KEY_PASSPHRASE=open sesame")
	w.pg("trust", "init", w.root+"/www", "--threshold", "2",
		"--approver", w.newKey("--encrypt", "locked"), "--approver", w.newKey("--kms", "test://approver", "remote")).ok()
	w.lock(w.publish("left"))
	right := w.env
	w.env = append(plain, "PROVGATE_KEY_PASSPHRASE=wrong")
	w.run("true").fails().says("passphrase")
	w.env = right
	w.sh("echo ${PROVGATE_KEY_PASSPHRASE-unset}").ok().prints("unset")
	w.env = plain
	w.loads("left").ok()
}

const pythonClient = `
import pathlib, sys, tempfile
from tuf.ngclient import Updater
url, root = sys.argv[1], pathlib.Path(sys.argv[2]).read_bytes()
client = Updater(tempfile.mkdtemp(dir="."), url + "/metadata/", tempfile.mkdtemp(dir="."), url + "/targets/", bootstrap=root)
for name in sys.argv[3:]:
    print(pathlib.Path(client.download_target(client.get_targetinfo(name))).read_text())
`

func TestReferenceClientReadsATeamsRepository(t *testing.T) {
	testenv.Need(t, "python-tuf")
	w := newWorld(t)
	team := newTeam(w, overHTTP)
	w.lock(w.publish("left"))
	team.approve(team.ada, team.bo)
	w.pg("revoke", "pkg:npm/gone").ok()
	w.pg("trust", "rotate", "online", "--add", w.newKey("second"), "--key", w.root+"/usb/root.key").ok()
	_, stored, _ := strings.Cut(w.glob(team.published + "/targets/manifests/*")[0][len(team.published):], ".")
	w.host("python-tuf", "-c", pythonClient, team.shared, team.published+"/metadata/1.root.json", "sandbox.hcl", "root.layout", "revocations.json", "manifests/"+stored).
		ok().prints("pkg:npm/left", "pkg:npm/gone")
}
