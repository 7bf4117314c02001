//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

// clones counts the times that the service has been asked for a repository's refs, since it was last asked.
func (f hosting) clones() int {
	return len(slices.DeleteFunc(f.Requests(), func(path string) bool { return !strings.HasSuffix(path, "/info/refs") }))
}

func TestRebuildAllGoesOnWhereItStopped(t *testing.T) {
	w := newWorld(t)
	f := w.hosting()
	member := func(name string) pkg {
		return f.release("acme/parts", "packages/"+name, pkg{Name: name, Version: "1.0.0"}, "git tag "+name+"@1.0.0")
	}
	left := w.public.Publish(member("left"))
	right := w.public.Publish(member("right"))
	evil := w.public.Publish(backdoored(member("evil")))
	lost := w.publish("lost")
	w.write("go.mod", "module app.test/m\n")
	w.write("go.sum", "")

	w.lock(left, right)
	w.pg("approve", "--yes").ok()
	var runs [2]result
	var both sync.WaitGroup
	for i := range runs {
		both.Go(func() { runs[i] = w.pg("rebuild", "--all") })
	}
	both.Wait()
	for _, run := range runs {
		run.ok().prints("2 equivalent", "left out", "golang packages cannot be rebuilt")
	}
	if built := strings.Count(runs[0].stderr+runs[1].stderr, "equivalent: "); built != 2 {
		t.Errorf("two runs at once made %d builds of 2 packages", built)
	}
	w.pg("why", "left").ok().never("rebuilt")
	w.pg("approve", "--yes").ok()
	w.pg("why", "left").ok().prints("pinned, rebuilt", hostingAddress+"acme/parts")

	w.lock(left, right, lost)
	w.pg("rebuild", "--all").exits(125).prints("names no repository", "known by its link")

	w.lock(left, right, lost, evil)
	f.Requests()
	killed := w.command("provgate", "rebuild", "--all")
	w.check(killed.Start())
	w.eventually("the repository to be fetched", func() bool { return f.clones() > 0 })
	w.check(killed.Process.Kill())
	killed.Wait()
	w.pg("rebuild", "--all").exits(77).prints("index.js", "1 could not build, 1 different").says("different: pkg:npm/evil@1.0.0")

	f.Requests()
	var report struct {
		Rebuilds struct {
			Packages []struct{ PURL, Verdict, KnownBy string }
		}
	}
	w.pg("rebuild", "--all", "--json").exits(77).decode(&report)
	if first := report.Rebuilds.Packages[0]; first.PURL != "pkg:npm/evil@1.0.0" || first.KnownBy != "earlier run" || f.clones() > 0 {
		t.Errorf("a verdict was reached twice: %v", report)
	}

	w.pg("rebuild", "pkg:npm/left@1.0.0", "--print-recipe").ok()
	forOne := f.clones()
	w.check(os.RemoveAll(filepath.Join(w.state, "links")))
	w.pg("rebuild", "--all", "--retry").exits(77).never("known by")
	if clones := f.clones(); clones != forOne {
		t.Errorf("three packages of one repository asked for its refs %d times, and one asks %d times", clones, forOne)
	}
}

func TestRebuildAllTakesNoPackagesWord(t *testing.T) {
	w := newWorld(t)
	f := w.hosting()
	quitter := pkg{Name: "quitter", Version: "1.0.0", Fields: JSON{"scripts": JSON{"prepack": "exit 143"}}}
	quitter = backdoored(f.release("acme/quitter", ".", quitter, "git tag v1.0.0"))
	f.release("acme/left", ".", pkg{Name: "left", Version: "1.0.0"}, "")
	stray := f.release("acme/left", ".", pkg{Name: "left", Version: "1.0.1"}, "git update-ref refs/pull/1/head HEAD; git reset -q --hard HEAD^")
	stray.TarballFields = JSON{"gitHead": nil}
	stray.Fields["gitHead"] = strings.TrimSpace(w.host("git", "-C", f.dir+"/acme/left.git", "rev-parse", "refs/pull/1/head").ok().stdout)
	w.lock(w.public.Publish(quitter), w.public.Publish(stray))
	// The second run goes by the link.
	for range 2 {
		w.pg("rebuild", "--all").exits(125).prints("1 equivalent, 1 could not build", "may be a fork's").never(hostingAddress + "acme/left")
	}
}

func TestRebuildAllGoesOnWithoutTheQueue(t *testing.T) {
	w := newWorld(t)
	w.lock(w.public.Publish(w.hosting().release("acme/left", ".", pkg{Name: "left", Version: "1.0.0"}, "git tag v1.0.0")))
	w.policy("queue {\nlocation = %q\n}\n", w.root+"/shared/queue")
	w.write(w.root+"/shared", "a file, where the queue's folder should be")
	w.pg("rebuild", "--all").exits(125).prints("1 equivalent", "not sent").says("1 signed rebuild could not be sent", "not a directory")
	var report struct {
		Errors   []struct{ Refused bool }
		Rebuilds struct{ Packages []struct{ Unsent bool } }
	}
	w.pg("rebuild", "--all", "--json").exits(125).prints(`"knownBy": "link"`).decode(&report)
	if len(report.Errors) != 1 || len(report.Rebuilds.Packages) != 1 || !report.Rebuilds.Packages[0].Unsent {
		t.Errorf("it reports %+v", report)
	}

	w.check(os.Remove(w.root + "/shared"))
	w.pg("rebuild", "--all").ok().prints("known by its link").never("not sent")
	if sent, _ := filepath.Glob(w.root + "/shared/queue/rebuild.*"); len(sent) == 0 {
		t.Error("the match has not reached the queue")
	}
}
