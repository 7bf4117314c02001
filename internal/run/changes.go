package run

import (
	"slices"
	"sync"

	"github.com/provgate/provgate/internal/project"
	"github.com/provgate/provgate/internal/runlog"
	"github.com/provgate/provgate/internal/sandbox"
)

// startWatch looks at the project while the sandbox is being built. The command must
// not start before wait has returned. The watch is nil if it cannot write to the project.
func (v *view) startWatch() (wait func() *project.Watch) {
	root := v.Project.Root
	if holder, _ := v.shownAs(root); !holder.Writable && !v.showsWritableIn(root) {
		return func() *project.Watch { return nil }
	}
	sealed := v.sealed()
	wait = sync.OnceValue(func() *project.Watch { return v.Project.Watch(v.Dirs.Lookups(), v.watched, sealed) })
	go wait()
	return wait
}

func (v *view) showsWritableIn(dir string) bool {
	return slices.ContainsFunc(v.shown, func(m sandbox.Mount) bool { return m.Writable && sandbox.Within(m.Target, dir) })
}

func (j *job) noteChanges(watch *project.Watch) {
	if watch == nil {
		return
	}
	changed, unseen := watch.Changes()
	for _, name := range changed {
		j.log.Note(runlog.Change, nil, name, nil)
	}
	for _, name := range unseen {
		j.log.Note(runlog.Unseen, nil, name, nil)
	}
}
