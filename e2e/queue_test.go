//go:build linux

package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/queue"
	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
	"github.com/provgate/provgate/manifest"
)

// newQueueTeam is newTeam with a queue. Its approvers work in an empty folder, so they have no checkout.
func newQueueTeam(w *world, location string) *team {
	t := &team{admin: w, ada: w.colleague("ada"), bo: w.colleague("bo"), member: w.colleague("member")}
	t.published, t.shared = overHTTP(w)
	w.pg("trust", "init", t.published, "--approver", t.ada.newKey("ada"), "--approver", t.bo.newKey("bo"), "--threshold", "2",
		"--queue", location).ok().says("must upgrade", "queue")
	t.root = w.firstRoot()
	w.write(w.root+"/desk/README", "")
	t.ada.project = w.root + "/desk"
	t.bo.project = w.root + "/desk"
	for _, person := range []*world{t.ada, t.bo, t.member} {
		t.join(person)
	}
	return t
}

// queued returns the ids that a refusal names.
func (r result) queued() []string {
	r.w.Helper()
	_, rest, _ := strings.Cut(r.refused("waits in the queue as").stderr, "waits in the queue as")
	line, _, _ := strings.Cut(rest, "\n")
	return regexp.MustCompile(`[0-9a-f]{32}`).FindAllString(line, -1)
}

func (w *world) signs(ids ...string) result {
	w.Helper()
	return w.pg(append([]string{"trust", "sign", "--yes"}, ids...)...)
}

type waiting struct {
	ID, Kind, Name, State string
	Signers               []string
	Missing               int
}

func (w *world) pending(count int) []waiting {
	w.Helper()
	var listed struct{ Pending []waiting }
	r := w.pg("trust", "pending", "--json").ok()
	if r.decode(&listed); len(listed.Pending) != count {
		r.fail("want %d entries", count)
	}
	return listed.Pending
}

// signTogether has both approvers sign at the same time.
func (t *team) signTogether(ids ...string) {
	t.admin.Helper()
	var ada, bo result
	var both sync.WaitGroup
	both.Go(func() { ada = t.ada.signs(ids...) })
	both.Go(func() { bo = t.bo.signs(ids...) })
	both.Wait()
	ada.ok()
	bo.ok()
}

func TestQueueTakesOneCommandFromEachPerson(t *testing.T) {
	t.Parallel()
	for name, place := range map[string]func(*world) string{
		"folder": func(w *world) string { return w.root + "/queue" },
		"s3":     func(w *world) string { location, _ := overS3(w); return location },
	} {
		t.Run(name, func(t *testing.T) {
			w := goWorld(t)
			team := newQueueTeam(w, place(w))
			w.lock(w.publish("left"))
			w.goModule(".", w.public.Module(release{Name: "lib.test/left"}), "lib.test/left")
			proposed := team.member.pg("approve", "--yes")
			ids := proposed.queued()
			proposed.says("provgate trust sign " + strings.Join(ids, " ")).never("checkout")
			if again := team.member.run("true").queued(); len(ids) != 2 || !slices.Equal(again, ids) {
				t.Fatalf("two lockfiles were queued as %v, and then as %v", ids, again)
			}
			team.ada.pg("trust", "pending").ok().prints(ids[0], ids[1], `"app"`, "needs 2 more signatures")
			w.pg("trust", "publish").ok().says("skipped "+ids[0], "nothing in the queue is ready")
			team.signTogether(ids...)
			if first := team.member.pending(2)[0]; len(first.Signers) != 2 || first.Missing != 0 {
				t.Errorf("both have signed, and it lists %+v", first)
			}
			team.member.pg("trust", "publish").fails()
			w.pg("trust", "publish").ok().says("published "+ids[0], "published "+ids[1])
			team.member.loads("left").ok()
			team.ada.signs(ids[0]).fails().says("the queue has no")

			revocation := team.ada.pg("revoke", "pkg:npm/left").queued()
			team.ada.pg("revoke", "pkg:npm/left").says(revocation[0])
			w.pg("trust", "publish").ok().says("revoke pkg:npm/left")
			team.member.pending(0)
			team.member.loads("left").refused("revoked")
		})
	}
}

// A scribbler is a stranger who can write to a queue's folder.
type scribbler struct {
	*world
	dir string
}

func (s scribbler) proposal(id string) (opened JSON) {
	s.check(json.Unmarshal([]byte(s.read(s.dir+"/"+id+".proposal.v1")), &opened))
	return opened
}

// refile adds an edited copy of a proposal.
func (s scribbler) refile(id string, edit func(opened JSON)) string {
	opened := s.proposal(id)
	edit(opened)
	content := reg.Encode(opened)
	s.write(s.dir+"/"+queue.ID([]byte(content))+".proposal.v1", content)
	return queue.ID([]byte(content))
}

func (s scribbler) link(id, content string) {
	s.write(s.dir+"/"+id+"."+queue.ID([]byte(content))+".link.v1", content)
}

func (s scribbler) editManifest(opened JSON, edit func(*manifest.Manifest)) {
	proposal := opened["proposal"].(map[string]any)
	m, err := manifest.Decode([]byte(proposal["manifest"].(string)))
	s.check(err)
	edit(m)
	encoded, err := m.Encode()
	s.check(err)
	proposal["manifest"] = string(encoded)
}

func carriedFiles(opened JSON) map[string]any {
	return opened["carried"].(map[string]any)["files"].(map[string]any)
}

func TestQueueGrantsNothingAndBlocksNobody(t *testing.T) {
	w := newWorld(t)
	s := scribbler{w, w.root + "/queue"}
	team := newQueueTeam(w, s.dir)
	w.lockWith(JSON{"pnpm": JSON{"patchedDependencies": JSON{"left": ".env"}}}, nil, w.publish("left"))
	w.write(".npmrc", "//npm.acme.test/:_authToken=npm-secret\n//npm.acme.test/:_auth=basic-secret\nfund=false\n")
	w.write(".env", "env-secret")
	w.write("tools/package.json", `{"repository": "https://bot:address-secret@git.acme.test/tools"}`)
	w.write("linked/README", "")
	w.check(os.Symlink("../.env", w.path("linked/package.json")))
	id := team.member.pg("approve", "--yes").queued()[0]

	t.Run("secrets", func(t *testing.T) {
		files := carriedFiles(s.proposal(id))
		for name, encoded := range files {
			if content, _ := base64.StdEncoding.DecodeString(fmt.Sprint(encoded)); strings.Contains(string(content), "secret") {
				t.Errorf("%s was carried as %q", name, content)
			}
		}
		if files[".npmrc"] == nil || files["tools/package.json"] == nil {
			t.Errorf("it carries only %v", files)
		}
	})

	// Carried files are a stranger's.
	carrying := func(name, content string) string {
		return s.refile(id, func(opened JSON) { carriedFiles(opened)[name] = []byte(content) })
	}
	team.ada.signs(carrying("../../../../escaped", "x")).refused("no checkout could have")
	team.ada.signs(carrying(".git/config", "x")).refused("no checkout could have")
	team.ada.signs(s.refile(id, func(opened JSON) { opened["carried"].(map[string]any)["name"] = "../../../out" })).refused("none that a checkout")
	elsewhere := w.registry()
	team.ada.signs(carrying(".npmrc", "registry="+elsewhere.URL)).refused(elsewhere.URL)
	w.neverAsked(elsewhere, "left")
	forged := s.refile(id, func(opened JSON) {
		s.editManifest(opened, func(m *manifest.Manifest) { m.Name = "app\x1b[2J\n  signed by ada" })
	})
	team.ada.signs(forged).refused("is not what this machine finds")

	// An id stands for one content, and only a whole one does.
	team.ada.signs(id[:12]).fails().says("is no id")
	honest := w.read(s.dir + "/" + id + ".proposal.v1")
	w.write(s.dir+"/"+id+".proposal.v1", w.read(s.dir+"/"+carrying("README", "harmless")+".proposal.v1"))
	team.ada.signs(id).refused("not what its id stands for")
	w.write(s.dir+"/"+id+".proposal.v1", honest)

	name := func(i int) string { return fmt.Sprintf("%s/1%031x.proposal.v1", s.dir, i) }
	w.check(os.Symlink(w.home+"/.npmrc", name(0)))
	w.check(syscall.Mkfifo(name(1), 0o666))
	w.write(name(2), "")
	w.check(os.Truncate(name(2), 1<<40))
	for i := 3; i < 300; i++ {
		w.write(name(i), "garbage")
		s.link(id, fmt.Sprint("garbage", i))
	}
	old := s.refile(id, func(opened JSON) {
		s.editManifest(opened, func(m *manifest.Manifest) { m.Created = m.Created.Add(-31 * 24 * time.Hour) })
	})
	team.ada.signs(id).ok().says("1 more approver")
	var adas string
	for _, file := range w.glob(s.dir + "/" + id + ".*.link.v1") {
		if content := w.read(file); strings.Contains(content, "signatures") {
			adas = content
		}
	}
	// Neither a link for other bytes nor another copy of one counts, and a copy with a line break spoils nothing.
	s.link(forged, adas)
	for i := 1; i < 40; i++ {
		s.link(id, adas+strings.Repeat("\n", i))
	}
	team.bo.pg("trust", "pending").ok().prints(id, "needs 1 more signature").never("\x1b", "\n  signed by ada\"", old)
	w.pg("trust", "publish", id).refused("1 more signature")
	team.bo.signs(id).ok().says("needs somebody who can publish")
	w.write(w.root+"/saved/README", "")
	w.host("sh", "-c", "cp ../../queue/"+id+"* ../../saved").ok()
	w.pg("trust", "publish").ok().says("published "+id, "removed ").never("published " + forged)
	w.absent(name(2))
	w.absent(name(3))
	w.absent(s.dir + "/" + old + ".proposal.v1")
	team.member.loads("left").ok()

	// What has been published, or lifted, does not come back.
	revocation := team.ada.pg("revoke", "pkg:npm/left").queued()[0]
	w.host("sh", "-c", "cp ../../queue/"+revocation+"* ../../saved").ok()
	overtaken := team.bo.pg("revoke", "pkg:npm/right").says("only the earlier can be published").queued()[0]
	w.pg("trust", "publish", revocation).ok()
	w.pg("revoke", "--undo", "pkg:npm/left").ok()
	w.host("sh", "-c", "cp ../../saved/* ../../queue").ok()
	w.pg("trust", "publish").ok().says("skipped "+revocation, "skipped "+overtaken, "revoke it again", "nothing in the queue is ready")
	w.absent(s.dir + "/" + id + ".proposal.v1")
	team.member.refresh().ok()
	team.member.loads("left").ok()
}

func TestQueuedRequestIsSignedLikeAProposal(t *testing.T) {
	w := goWorld(t)
	team := newQueueTeam(w, w.root+"/queue")
	w.public.Module(release{Name: "lib.test/left"})
	request := queue.Request{PURL: "pkg:golang/lib.test/left@v1.0.0", Client: "ci", Asked: time.Now()}
	w.write(w.root+"/queue/"+request.ID()+".request.v1", reg.Encode(request))
	team.ada.pg("trust", "pending").ok().prints(request.ID(), `asked for by "ci"`)
	team.member.signs(request.ID()).refused("approver key")
	team.ada.signs(request.ID()).ok().says("1 more approver")
	team.bo.signs(request.ID()).ok().says("needs somebody who can publish")
	team.bo.pending(1)
	w.pg("trust", "publish").ok().says("published ", "lib.test/left")
	if left, _ := os.ReadDir(w.root + "/queue"); len(left) > 0 {
		t.Errorf("the queue still has %v", left)
	}
}

func TestQueueAtAMirrorPublishesByItself(t *testing.T) {
	w := newWorld(t)
	address := "127.0.0.1:" + freePort(w)
	team := newQueueTeam(w, "http://"+address)
	w.write(w.root+"/tokens", "team "+mirrorToken+" ask\n")
	replicaServe(w, "serve", "--all", "--listen", address, "--token-file", w.root+"/tokens", "--queue", w.root+"/queue")
	w.lock(w.publish("left"))
	// A proposal that cannot be queued is not lost.
	team.member.pg("approve", "--yes").refused("could not be queued", "$PROVGATE_TOKEN", "pass the proposal on")
	for _, person := range []*world{team.ada, team.bo, team.member} {
		person.env = append(person.env, "PROVGATE_TOKEN="+mirrorToken)
	}
	team.signTogether(team.member.pg("approve", "--yes").queued()...)
	w.eventually("the mirror publishes", func() bool {
		left, _ := os.ReadDir(w.root + "/queue")
		return len(left) == 0
	})
	team.member.loads("left").ok()
}

func TestApproverNeedsNoCheckoutOfAWorkspace(t *testing.T) {
	t.Parallel()
	signed := func(w *world, command ...string) {
		team := newQueueTeam(w, w.root+"/queue")
		proposed := team.member.pg(append([]string{"approve", "--yes", "--"}, command...)...).never("checkout")
		team.ada.signs(proposed.queued()...).ok().says("1 more approver")
	}
	t.Run("npm", func(t *testing.T) {
		testenv.Need(t, "npm")
		w := newWorld(t)
		w.publish("left")
		w.publish("right")
		w.workspace(JSON{"left": "^1"}, JSON{"right": "1"}, "true")
		signed(w, "npm", "install")
	})
	t.Run("uv", func(t *testing.T) {
		w := pythonWorld(t)
		w.publishWheels("left")
		w.write("pyproject.toml", "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.9'\ndependencies = ['left']\n")
		w.write("src/app/__init__.py", "")
		signed(w, "uv", "lock")
	})
	t.Run("cargo", func(t *testing.T) {
		w, _ := cargoWorld(t, "left = '1'")
		w.public.Crate(release{Name: "left"})
		signed(w, "cargo", "fetch")
	})
}
