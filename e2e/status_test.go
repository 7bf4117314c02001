//go:build linux

package e2e

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// A watchedTeam publishes on a web server that counts its requests. The admin has every key.
type watchedTeam struct {
	admin, member *world
	url           string
	requests      atomic.Int64
}

func newWatchedTeam(w *world) *watchedTeam {
	team := &watchedTeam{admin: w, member: w.colleague("member")}
	files := http.FileServer(http.Dir(w.root + "/www"))
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		team.requests.Add(1)
		files.ServeHTTP(rw, r)
	}))
	w.Cleanup(server.Close)
	team.url = server.URL
	w.pg("trust", "init", w.root+"/www").ok()
	return team
}

func (t *watchedTeam) join() {
	t.admin.Helper()
	t.member.pg("trust", "follow", t.url, "--root", t.admin.firstRoot()).ok()
}

// status runs the member's status, and fails if the team's server or the registry hears of it.
func (t *watchedTeam) status(args ...string) result {
	t.admin.Helper()
	t.requests.Store(0)
	t.admin.public.Requests()
	r := t.member.pg(append([]string{"status"}, args...)...)
	if made := int(t.requests.Load()) + len(t.admin.public.Requests()); made > 0 {
		r.fail("it made %d requests", made)
	}
	return r.never("--offline")
}

func TestStatusSaysWhatItCannotKnowWithoutAsking(t *testing.T) {
	w := newWorld(t)
	team := newWatchedTeam(w)
	team.join()
	team.status().ok().prints("no lockfile")

	w.lock(w.publish("left"))
	team.status("--json").exits(125).prints(`"state": "unknown"`)
	team.status().exits(125).prints("package-lock.json: unknown").says("has not been fetched").followHint("to ask the team")
	refusal := team.status().exits(77).prints("package-lock.json: unapproved").says("when it was last asked")

	w.pg("approve", "--yes").ok()
	team.status().exits(77).prints("package-lock.json: unapproved")
	refusal.followHint("to ask the team")
	team.status().ok().prints("package-lock.json: approved")
}

// This is all that a CI job need do to learn whether a branch is approved.
func TestStatusAnswersRightAfterFollowing(t *testing.T) {
	w := newWorld(t)
	team := newWatchedTeam(w)
	w.lock(w.publish("left"))
	w.pg("approve", "--yes").ok()
	team.join()
	team.status("--export", "approval").ok().prints("package-lock.json: approved")
}

func TestStatusLeavesARefreshThatIsDueToOthers(t *testing.T) {
	w := newWorld(t)
	team := newWatchedTeam(w)
	w.policy(`trust { refresh = "1ms" }`)
	w.lock(w.publish("left"))
	w.pg("approve", "--yes").ok()
	team.join()
	team.member.loads("left").ok()

	w.pg("revoke", "pkg:npm/left").ok()
	team.status().ok().prints("package-lock.json: approved").says("as last seen")
	team.member.loads("left").refused("revoked")
	team.status().refused("revoked")
}

func TestStatusDoesNotBlameTheTeamForACopyThatExpired(t *testing.T) {
	w := newWorld(t)
	team := newWatchedTeam(w)
	team.join()
	w.redate(team.member.state+"/team/repository", w.state+"/keys/online.key", -time.Hour)
	w.pg("trust", "renew").ok()
	team.status().exits(125).says("expired").never("holding back").followHint("to ask the team")
	team.status().ok()
}

func TestCommandsThatOnlyLookCreateNoRepository(t *testing.T) {
	w := newWorld(t)
	w.lock(w.publish("left"))
	w.write("sandbox.hcl", "")
	w.write("ci.pub", w.colleague("ci").pg("trust", "status", "--pem", "artifact").ok().stdout)
	for command, status := range map[string]int{
		"trust status": 0, "trust status --json": 0, "trust status --pem nobody": 2, "trust key": 0,
		"status": 77, "why left": 77, "sbom": 77, "log --list": 0, "revoke --list": 0, "plugin list": 0,
		"policy show": 0, "policy check": 0, "policy check sandbox.hcl": 0,
		"verify README": 77, "verify README --key ci.pub": 77,
		"store check": 0, "store gc": 0, "serve --print-config npm": 0, "doctor": 0,
	} {
		t.Run(command, func(t *testing.T) {
			fresh := w.colleague(strings.ReplaceAll(command, " ", "_"))
			fresh.T = t
			fresh.pg(strings.Fields(command)...).exits(status)
			fresh.absent(fresh.state + "/trust")
		})
	}
}

func TestAskingForAPublicKeyMakesOneThatLasts(t *testing.T) {
	w := newWorld(t)
	w.pg("trust", "status").ok().prints("no trust repository yet")
	key := w.pg("trust", "status", "--pem", "artifact").ok().prints("BEGIN PUBLIC KEY").says("created").stdout
	w.pg("trust", "status", "--pem", "artifact").ok().prints(key).never("created")
}
