package job

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/project"
	"github.com/provgate/provgate/internal/runlog"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/manifest"
)

// noteSkips logs the scripts that the snapshots lack, and reports whether the user has yet to hear of just these.
func (j *job) noteSkips(private string) (news bool) {
	var subjects []byte
	for _, t := range j.Sees.Trees {
		for _, skipped := range t.Skipped {
			j.log.Note(runlog.Skip, nil, skipped.Subject, skipped.Reason)
			subjects = fmt.Appendln(subjects, skipped.Subject)
		}
	}
	path := filepath.Join(private, "skipped")
	told, _ := os.ReadFile(path)
	if news = !bytes.Equal(told, subjects); news {
		durable.Remember(path, subjects)
	}
	return news
}

func (j *job) header() runlog.Run {
	header := runlog.Run{
		Project: j.session.Project.Root, Profile: j.Profile.Name, Command: j.Args,
		Policy: string(manifest.Sum(j.session.Repo.Policy())), Gaps: sandbox.Gaps(),
	}
	if j.Runsc != nil {
		header.Runtime = policy.RuntimeRunsc + " " + j.Runsc.Digest
		header.Gaps = []string{
			"runsc: no process tree, denied calls are not named, and the gate hands out no packages",
			"runsc: no Landlock on files, which the mounts alone guard",
		}
		if j.Sees.Trees.Scripted() {
			header.Gaps = append(header.Gaps, "runsc: a snapshot was built by an installer in the ordinary sandbox")
		}
	} else if j.Untraced {
		header.Gaps = append(header.Gaps, "untraced: no process tree, and the gate hands out no packages")
	}
	for _, a := range j.Gate.Approved {
		used := logged(a.Manifest)
		for _, t := range j.Sees.Trees {
			if slices.Contains(t.Manifests, a.Manifest) {
				used.Snapshot = string(t.Digest())
			}
		}
		header.Manifests = append(header.Manifests, used)
	}
	if j.Sees.Image != nil {
		used := logged(j.Sees.Image.Manifest)
		used.Snapshot = string(j.Sees.Image.Digest())
		header.Manifests = append(header.Manifests, used)
	}
	return header
}

func (j *job) noteChanges(watch *project.Watch) {
	changed, unseen := watch.Changes()
	for _, name := range append(changed, j.view.Unmounted()...) {
		j.log.Note(runlog.Change, nil, name, nil)
	}
	for _, name := range unseen {
		j.log.Note(runlog.Unseen, nil, name, nil)
	}
}

func logged(m *manifest.Verified) runlog.Manifest {
	summary := m.Summary()
	return runlog.Manifest{Name: summary.Name, Key: summary.Key, Digest: string(m.Digest()), Packages: summary.Count}
}
