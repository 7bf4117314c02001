//go:build linux

package e2e

import "testing"

func TestSummaryNamesFilesInAnyFolder(t *testing.T) {
	w := newWorld(t)
	w.write("api/README", "")
	w.write("web/.vscode/settings.json", "{}")
	w.commit()
	w.project += "/api"
	w.sh("touch .envrc ../web/.vscode/tasks.json").ok().says("api/.envrc", "web/.vscode/tasks.json").never("settings.json")
	w.sh("mv ../web ../moved").ok().says("moved/.vscode/tasks.json").never(".envrc")
	w.run("true").ok().never("host might")
}

func TestSummaryFollowsLinks(t *testing.T) {
	w := newWorld(t)
	w.write("config/env", "")
	w.write("config/editor/tasks.json", "")
	w.host("sh", "-ec", "ln -s config/env .envrc; ln -s config/editor .vscode; ln -s . config/editor/loop; ln -s later .mcp.json").ok()
	w.run("true").ok().never("host might")
	w.sh("echo x > config/env; echo x > config/editor/tasks.json; touch later").ok().says(".envrc", ".vscode/tasks.json", ".mcp.json")
}

func TestSummaryIsNotBuriedByManyFiles(t *testing.T) {
	w := newWorld(t)
	w.sh("mkdir .vscode; cd .vscode; seq 1100 | xargs touch tasks.json").ok().says(".vscode/tasks.json", "more", "provgate log")
}

func TestSummarySaysWhereItStoppedLooking(t *testing.T) {
	w := newWorld(t)
	w.sh("mkdir .cursor; cd .cursor; seq 5100 | xargs touch").ok().says("stopped looking", ".cursor")
	w.pg("log").prints("stopped looking in .cursor")
	// No path this long can be opened.
	w.sh(`rm -r .cursor; name=$(printf %0250d 0); mkdir -p deep/$(for i in $(seq 17); do printf $name/; done)`).
		ok().says("stopped looking", "deep/")
}

func TestSummaryIsGivenWhenTheRunIsEnded(t *testing.T) {
	w := newWorld(t)
	w.lock(w.publish("left"))
	run := w.start("run", "--approve", "--", "sh", "-c", "touch .envrc; echo ready; read line")
	w.host("rmdir", "node_modules").ok()
	run.wait().exits(125).says("removed or replaced from outside", "the host might execute", ".envrc")
}
