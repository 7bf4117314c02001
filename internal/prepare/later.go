package prepare

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/provgate/provgate/internal/compose"
	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/statedir"
)

// patience is how long runs do without a step that was left to the background. Then one of them runs it, and shows any failure.
const patience = 10 * time.Minute

// Later collects the optional steps that a run has gone without, for [Libraries.Complete].
type Later struct {
	requests []treeRequest
	marks    []string
}

// A treeRequest is all that passes from a run to the sealing of a tree.
type treeRequest struct {
	Ecosystem, Dir string
	Scratch        []string
	// Parts are the tree's tools, and then the tree.
	Parts []treePart
}

type treePart struct{ File, Tool, Manifest string }

// markOf names an empty file, which exists from when a variant is left to the background until it is sealed.
func markOf(s *session.Session, variant string) string {
	return filepath.Join(s.Dirs.Lookups(), "later-"+statedir.Name(variant))
}

// postpone reports whether the run goes without a variant that the store lacks, and has it made if nobody has yet.
func (p preparation) postpone(a session.Approval, t *compose.Tree, tools compose.Trees, variant string) bool {
	if p.Later == nil || a.Tool != "" || !mayLeaveProcess() {
		return false
	}
	// The project's own install is keyed on the tree, so it would be done twice.
	if install := a.Ecosystem.Traits().Install; install != nil {
		if step, err := install(t.Lock, t.Composed.Dir(), false); err != nil || step != nil {
			return false
		}
	}
	mark := markOf(p.session, variant)
	if asked, err := os.Stat(mark); err == nil {
		return time.Since(asked.ModTime()).Abs() < patience
	}
	request := treeRequest{Ecosystem: a.Ecosystem.Name(), Dir: a.Dir, Scratch: p.Profile.Scratch}
	for _, tool := range tools {
		request.Parts = append(request.Parts, treePart{tool.Lock.File, tool.Lock.Tool, tool.Manifests[0].Summary().Key})
	}
	request.Parts = append(request.Parts, treePart{File: a.File, Manifest: a.Manifest.Summary().Key})
	p.Later.requests = append(p.Later.requests, request)
	p.Later.marks = append(p.Later.marks, mark)
	return true
}

// mark keeps the next runs from asking for the same.
func (l *Later) mark() {
	for _, mark := range l.marks {
		durable.Remember(mark, nil)
	}
}

// finishTree makes the stages that the next run will look for. It verifies the manifests anew, so a revoked one is not used.
func finishTree(ctx context.Context, s *session.Session, r treeRequest) error {
	eco, err := all.Named(r.Ecosystem)
	if err != nil {
		return err
	}
	var approvals []session.Approval
	for _, part := range r.Parts {
		verified, err := s.Accepted(part.Manifest)
		if err != nil {
			return err
		}
		lock := ecosystem.Lockfile{
			Ecosystem: eco, Root: s.Project.Root, Dir: r.Dir, File: part.File, Tool: part.Tool, Limit: s.Policy.Limits.Document,
		}
		approvals = append(approvals, session.Approval{Lockfile: lock, Manifest: verified})
	}
	trees, err := Trees(ctx, s, approvals, Options{Profile: policy.Profile{Scratch: r.Scratch}, background: true})
	trees.Close()
	return err
}
