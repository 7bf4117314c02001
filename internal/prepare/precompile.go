package prepare

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/provgate/provgate/internal/compose"
	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/job"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/internal/view"
)

const (
	// libraryRules changes with the way in which a library is sealed, so that old ones are not reused.
	libraryRules = 1
	// libraryDir is the project of a sandbox that compiles in the background. It is on no host.
	libraryDir     = ecosystem.FilesDir + "/library"
	precompileTime = time.Hour
)

// A backlog is what a run leaves to the background.
type backlog struct {
	Trees     []treeRequest
	Libraries []libraryRequest
}

// A libraryRequest is all that passes from a run to the sealing of a library. It holds names, and no path or content.
type libraryRequest struct {
	Ecosystem string
	// Tool and Manifest name a toolchain that provgate brings. Without them it is the user's own.
	Tool, Manifest  string
	Settings, Parts []string
}

// A toolchain is one whose files no project can have written.
type toolchain struct {
	// driver is its program's path in a sandbox.
	driver, identity string
	tool, manifest   string
}

func (t toolchain) variant(settings []string) string {
	return fmt.Sprintf("library %d %q %q %q", libraryRules, t.driver, t.identity, settings)
}

// toolchainsOf returns those among the trees, and then the user's own.
func toolchainsOf(s *session.Session, eco ecosystem.Ecosystem, trees compose.Trees) (found []toolchain) {
	for _, t := range trees {
		if t.Lock.Tool != "" && t.Lock.Ecosystem == eco {
			driver := filepath.Join(t.Use().First[0], t.Lock.Tool)
			found = append(found, toolchain{driver, string(t.Digest()), t.Lock.Tool, t.Manifests[0].Summary().Key})
		}
	}
	if driver, identity := eco.(ecosystem.Library).InstalledDriver(); driver != "" && !s.Project.Holds(driver) {
		found = append(found, toolchain{driver: driver, identity: identity})
	}
	return found
}

// mayLeaveProcess is false in a CI job, which may be about to pack up provgate's folders, or to delete them.
func mayLeaveProcess() bool {
	return os.Getenv("CI") == "" && os.Getenv("PROVGATE_BACKGROUND") != "off"
}

// Complete has what the run compiled added to the sealed libraries, and the steps that it went without sealed too.
// That takes long, so it is left to a process that nobody waits for.
func (l *Libraries) Complete(later *Later) {
	left := backlog{later.requests, l.requests()}
	if len(left.Trees)+len(left.Libraries) == 0 || !mayLeaveProcess() {
		return
	}
	later.mark()
	encoded, _ := json.Marshal(left) // plain values
	// If this fails, the next project compiles the libraries and asks again, and a run that is out of patience seals the trees.
	_ = startIdle("--offline", "-C", l.session.Project.Root, "store", "precompile", string(encoded))
}

// Precompile is the process that [Libraries.Complete] starts. Such processes take turns.
func Precompile(ctx context.Context, s *session.Session, encoded string) error {
	var left backlog
	if err := json.Unmarshal([]byte(encoded), &left); err != nil {
		return err
	}
	if s.Repo == nil {
		return problem.Fail("there is no trust repository")
	}
	turn, err := durable.LockDir(filepath.Join(s.Dirs.Lookups(), "libraries"), durable.Exclusive)
	if err != nil {
		return err
	}
	defer turn.Close()
	for _, request := range left.Trees {
		err = errors.Join(err, finishTree(ctx, s, request))
	}
	for _, request := range left.Libraries {
		err = errors.Join(err, precompile(ctx, s, request))
	}
	return err
}

// precompile finds the toolchain anew. So one that has been revoked or replaced since the run is not used.
func precompile(ctx context.Context, s *session.Session, r libraryRequest) error {
	eco, err := all.Named(r.Ecosystem)
	if err != nil {
		return err
	}
	library, has := eco.(ecosystem.Library)
	if !has {
		return problem.Fail("%s has no library to compile", eco.Name())
	}
	apart := s.In(libraryDir, libraryDir)
	apart.Path = []string{"/usr/bin", "/bin"}
	sees := view.Contents{}
	if r.Tool != "" {
		lock := ecosystem.Lockfile{Ecosystem: eco, Root: libraryDir, Dir: libraryDir, Tool: r.Tool}
		verified, err := s.Accepted(r.Manifest)
		if err != nil {
			return err
		}
		if sees.Trees, err = Trees(ctx, apart, []session.Approval{{Lockfile: lock, Manifest: verified}}, Options{}); err != nil {
			return err
		}
		defer sees.Trees.Close()
	}
	toolchains := toolchainsOf(s, eco, sees.Trees)
	if len(toolchains) == 0 || toolchains[0].tool != r.Tool {
		return problem.Fail("the toolchain is gone")
	}
	chosen := toolchains[0]
	earlier, err := s.Store.FindUnpinned(chosen.variant(r.Settings))
	if err == nil {
		defer earlier.Close()
		held := partsOf(earlier)
		if !slices.ContainsFunc(r.Parts, func(part string) bool { return !slices.Contains(held, part) }) {
			return nil // the process before this one has added them
		}
		r.Parts = slices.Concat(held, r.Parts)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	step := library.Precompile(chosen.driver, r.Settings, r.Parts)
	if r.Tool == "" {
		step.Toolchains = []string{filepath.Join(chosen.driver, "../..")}
	}
	return sealLibrary(apart, step, sees, earlier, chosen.variant(r.Settings))
}

// sealLibrary runs a step that sees a toolchain and the earlier library, if there is one, and nothing of any project.
func sealLibrary(s *session.Session, step ecosystem.Step, sees view.Contents, earlier *treestore.Snapshot, variant string) error {
	w, err := job.NewWorkshop(s, libraryDir)
	if err != nil {
		return err
	}
	defer w.Close()
	root, err := os.OpenRoot(w.StandIn)
	if err != nil {
		return err
	}
	defer root.Close()
	for name, file := range step.Inputs {
		err = errors.Join(err, root.WriteFile(name, file.Content, file.Mode))
	}
	if earlier != nil {
		err = errors.Join(err, copyCache(root, ecosystem.LibraryCache, earlier))
	}
	if err != nil {
		return err
	}
	profile := job.AnyProgram("precompiling")
	profile.Time = precompileTime
	sees.StandIn = w.StandIn
	if _, err := w.StepIn(step, nil, job.Spec{Profile: profile, Sees: sees}); err != nil {
		return err
	}
	sealed, err := s.Store.ComposeUnpinned(variant, func(tree *treestore.Draft) error { return describeLibrary(tree, root, earlier) })
	if err != nil {
		return err
	}
	return sealed.Close()
}

// describeLibrary takes what a step has left in root. The files of the earlier library are shared with it, and not stored again.
func describeLibrary(tree *treestore.Draft, root *os.Root, earlier *treestore.Snapshot) error {
	if earlier != nil {
		err := fs.WalkDir(os.DirFS(earlier.Dir()), ecosystem.LibraryCache, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			return root.RemoveAll(name)
		})
		if err := errors.Join(err, tree.Include(earlier)); err != nil {
			return err
		}
	}
	parts, err := root.ReadFile(ecosystem.LibraryParts)
	if err != nil {
		return err
	}
	tree.Write(ecosystem.LibraryParts, 0o644, parts)
	// A name with a dot is one of the tool's own notes, such as when it last tidied this cache.
	isResult := func(name string) bool { return !strings.Contains(name, ".") }
	return tree.AdoptFolder(ecosystem.LibraryCache, filepath.Join(root.Name(), ecosystem.LibraryCache), isResult)
}
