//go:build linux

package e2e

import (
	"strings"
	"testing"
)

func TestLogShowsTheTreeInThreeViews(t *testing.T) {
	w := newWorld(t)
	w.lock(w.publish("left"))
	const hostile = "<script>document.title='ran'</script>\x1b[2J"
	w.run("sh", "-c", `/bin/echo "$0" > /dev/null; probe get https://api.acme.test > /dev/null; exit 3`, hostile).exits(3).never("\x1b")

	w.pg("log").ok().prints("exit 3", "app, 1 package", "snapshot sha256:", "├─ /bin/echo", "└─ probe get", "✗ refused https://api.acme.test", `\x1b[2J`).never("\x1b")
	var run struct {
		Version, Status int
		ID              string
		Processes       []struct{ ID, Parent int }
		Events          []struct {
			Kind    string
			Process int
		}
	}
	w.pg("log", "--json").ok().decode(&run)
	if run.Version != 1 || run.Status != 3 || len(run.Processes) != 3 || run.Processes[2].Parent != 1 || run.Events[0].Kind != "refusal" || run.Events[0].Process != 3 {
		t.Fatalf("%+v", run)
	}
	w.run("true").ok()
	w.write(w.root+"/run.html", w.pg("log", run.ID, "--html").ok().stdout)
	page := w.chromium("file://" + w.root + "/run.html")
	if !strings.Contains(page, "&lt;script&gt;") || strings.Contains(page, "<script") || !strings.Contains(page, "provgate allow net:https://api.acme.test") {
		t.Fatal(page)
	}
}

func TestLogFindsTheRunsThatUsedAVersion(t *testing.T) {
	w := newWorld(t)
	w.lock(w.publish("@acme/left"))
	w.run("echo", "old").ok()
	w.lock(w.public.Publish(pkg{Name: "@acme/left", Version: "2.0.0"}))
	w.run("echo", "new").ok()
	w.pg("log", "--package", "pkg:npm/%40acme/left@1.0.0").ok().prints("echo old").never("echo new")
	w.pg("log", "--package", "pkg:npm/@acme/*").ok().prints("echo old", "echo new")
	w.pg("log", "--package", "pkg:npm/right").ok().says("no logged run")
}

func TestLogHoldsNoSecrets(t *testing.T) {
	w := newWorld(t)
	w.env = append(w.env, "ACME=granted-secret")
	w.pg("allow", "env:ACME").ok()
	w.write("script", `/bin/true "x${ACME}x" -H "Authorization: Bearer typed-secret" --api-key flag-secret https://me:url-secret@a.test/?access_token=query-secret`)
	w.run("sh", "script").ok()
	log := w.read(w.glob(w.state + "/logs/*")[0])
	if strings.Contains(log, "-secret") || strings.Count(log, "[hidden]") != 5 {
		t.Fatal(log)
	}
}
