//go:build linux

package e2e

import (
	"fmt"
	"sync"
	"testing"
	"time"
)

// The first round starts with no state at all. In the second, one run holds the tree, so it stays warm.
func TestManyRunsBesideCollectionAllSucceed(t *testing.T) {
	w := newWorld(t)
	w.lockTiny()
	w.crowd()
	holder := w.pause(readTiny)
	w.public.Requests()
	w.crowd()
	w.neverAsked(w.public, "/")
	holder.resume().ok().prints(tiny...)
	w.absent("node_modules")
	w.pg("store", "check").ok()
}

// crowd starts 32 runs.
func (w *world) crowd() {
	results := w.besideCollection(32, func(i int) result {
		args := []string{"run", "--approve"}
		if i%4 == 3 {
			args = append(args, "--fresh")
		}
		return w.pg(append(args, "--", "sh", "-ec", fmt.Sprintf("echo own > ~/%d; %s; cat ~/%[1]d", i, readTiny))...)
	})
	for _, r := range results {
		r.ok().prints(tiny...).prints("own")
	}
}

// besideCollection starts commands at once, and collects again and again until they have ended.
func (w *world) besideCollection(count int, command func(i int) result) []result {
	ended := make(chan []result)
	go func() { ended <- together(count, command) }()
	var collections []result
	for {
		collections = append(collections, w.pg(collectAll...))
		select {
		case results := <-ended:
			for _, r := range collections {
				r.ok()
			}
			return results
		// Each pause is longer, so that a slow command does not cost hundreds of them.
		case <-time.After(time.Duration(len(collections)) * 5 * time.Millisecond):
		}
	}
}

func together(count int, command func(i int) result) []result {
	results := make([]result, count)
	var commands sync.WaitGroup
	for i := range results {
		commands.Go(func() { results[i] = command(i) })
	}
	commands.Wait()
	return results
}

func TestSlowOperationGivenManyTimesAtOnceSucceeds(t *testing.T) {
	t.Parallel()
	for _, op := range operations {
		if !op.crowds {
			continue
		}
		t.Run(op.name, func(t *testing.T) {
			w := newWorld(t)
			command, verify := op.prepare(w)
			for _, r := range w.besideCollection(4, func(int) result { return w.perform(op, command) }) {
				r.exits(op.status)
			}
			w.pg("store", "check").ok()
			verify(true)
		})
	}
}

func TestAgentsThatEndTogetherLoseNoWork(t *testing.T) {
	w := gitWorld(t, "for name in 0 1 2 3; do echo $name > README; git stash -q -m mine$name; done")
	var runs []*background
	for i := range 4 {
		runs = append(runs, w.pauseAgent(fmt.Sprintf(
			"git stash drop -q %d; echo work > file%[1]d; git add file%[1]d; git branch topic%[1]d; echo ready; read line || true", i)))
	}
	for _, r := range together(len(runs), func(i int) result { return runs[i].resume() }) {
		r.ok().never("not carried")
	}
	w.onHost("git stash list; git status --short; git branch --list 'topic*'",
		"A  file0", "A  file1", "A  file2", "A  file3", "  topic0", "  topic1", "  topic2", "  topic3")
}

func TestShimsInstalledAndRemovedAtOnceSpoilNoFile(t *testing.T) {
	w := newWorld(t)
	files := w.writeShellFiles()
	for _, r := range together(12, func(i int) result { return w.pg("shims", []string{"install", "remove"}[i%2]) }) {
		r.ok()
	}
	files.intact()
	files.removed()
}
