package prepare

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/provgate/provgate/internal/compose"
	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/home"
	"github.com/provgate/provgate/internal/job"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/project"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/statedir"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/internal/view"
	"github.com/provgate/provgate/manifest"
)

// A Run is what a project's own installation shares with the command that it comes before. It has no further right.
type Run struct {
	Profile   policy.Profile
	Home      job.Home
	Image     *compose.Image
	Approvals []session.Approval
	// Retry repeats an installation that has failed, though its inputs are the same.
	Retry bool
	// Rehash checks the result of an earlier one, and repeats that if it is damaged.
	Rehash bool
	// Strict makes anything that an installation is refused the end of the run.
	Strict bool
}

// An attempt is what is remembered of a project's last installation.
type attempt struct {
	// Inputs digests all that it was known to depend on.
	Inputs manifest.Digest `json:"inputs"`
	// Variant names its result in the store. It is random, so that no other checkout or profile can come to mount that.
	Variant string `json:"variant"`
	// Outputs are some of the files that it wrote in the project. If one goes, as with git clean, it is repeated.
	Outputs []string `json:"outputs"`
	Failure string   `json:"failure"`
	// Grants digests the rights that it had. A failure is tried again with others.
	Grants manifest.Digest `json:"grants"`
}

// mostOutputs bounds what each start looks for.
const mostOutputs = 128

// Install does to the project itself what its tools do after they have installed its packages, such as compiling an extension.
//
// That step runs in the real project, and on a copy of the tree, which is then sealed. If it fails, the tree stays as it
// was and notes the step as skipped: many commands do not need it. A step with no Args cannot be done in a sandbox, which is said once.
func Install(s *session.Session, trees compose.Trees, run Run) error {
	for _, t := range trees {
		if t.Lock.Ecosystem.Traits().Install == nil || t.Lock.Tool != "" {
			continue
		}
		// Here they need no grant.
		t.Skipped = slices.DeleteFunc(t.Skipped, func(skip compose.Skip) bool { return skip.Subject == policy.OwnScripts })
		if t.Lock.Need == ecosystem.Unneeded {
			continue
		}
		i := installation{session: s, Run: run, trees: trees, tree: t, base: t.Snapshot}
		if err := i.findOrMake(); err != nil {
			return err
		}
	}
	return nil
}

type installation struct {
	Run
	session *session.Session
	trees   compose.Trees
	tree    *compose.Tree
	// base is the tree's stage before this one.
	base *treestore.Snapshot
}

// plan returns the step, if there is one, and a digest of all that it is known to depend on.
func (i installation) plan() (*ecosystem.Step, manifest.Digest, error) {
	t := i.tree
	step, err := t.Lock.Ecosystem.Traits().Install(t.Lock, t.Composed.Dir(), t.OwnScriptsSealed)
	if err != nil || step == nil {
		return nil, "", err
	}
	if len(step.Args) == 0 {
		return step, manifest.Sum([]byte(step.What)), nil
	}
	checkout, err := home.Identify(i.session.Project.Root)
	if err != nil {
		return nil, "", err
	}
	named, err := ecosystem.ReadInputs(t.Lock.Dir, i.Profile.Values(policy.ScriptInput), i.session.Policy.Limits.Document)
	variant := checkout + compose.SealedVariant(i.base, *step) + i.trees.ToolsOf(t.Lock).Digests() + compose.DescribeFiles(named)
	if i.Image != nil {
		variant += string(i.Image.Digest())
	}
	return step, manifest.Sum([]byte(variant)), err
}

func (i installation) findOrMake() error {
	step, inputs, err := i.plan()
	if err != nil || step == nil {
		return err
	}
	place := i.tree.Lock.Ecosystem.Name() + i.tree.Lock.Dir + "\x00" + i.Profile.Name
	dir := filepath.Join(i.session.Dirs.Lookups(), "install-"+statedir.Name(place))
	// Two installations at once would write the same files.
	lock, err := durable.LockDir(dir, durable.Exclusive)
	if err != nil {
		return err
	}
	defer lock.Close()
	note := filepath.Join(dir, "attempt.json")
	var last attempt
	encoded, _ := os.ReadFile(note) // there is none before the first
	if json.Unmarshal(encoded, &last) == nil && last.Inputs != inputs {
		// The one that held the lock may have written some of them.
		if step, inputs, err = i.plan(); err != nil || step == nil {
			return err
		}
	}
	if last.Inputs == inputs && i.stands(last) {
		if err := i.use(last); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	// One that is cut short leaves the project's files half written.
	_ = os.Remove(note)
	next, err := i.make(*step)
	if err != nil {
		return err
	}
	// Only now, since a step may write files that count among its inputs.
	if _, next.Inputs, err = i.plan(); err != nil {
		return err
	}
	encoded, err = json.Marshal(next)
	durable.Remember(note, encoded)
	return err
}

func (i installation) grants() manifest.Digest {
	return manifest.Sum(fmt.Append(nil, i.Profile.Capabilities))
}

func (i installation) stands(a attempt) bool {
	if a.Failure != "" {
		return !i.Retry && a.Grants == i.grants()
	}
	return !slices.ContainsFunc(a.Outputs, func(name string) bool { return !filetree.Exists(filepath.Join(i.tree.Lock.Dir, name)) })
}

func (i installation) use(a attempt) error {
	switch {
	case a.Failure != "":
		reason := problem.Fail("%s", a.Failure).Hint("to try it again and see why, run with --approve")
		i.tree.Skipped = append(i.tree.Skipped, compose.Skip{Subject: policy.OwnScripts, Reason: reason})
	case a.Variant != "":
		return i.tree.Advance(newPreparation(i.session, Options{Rehash: i.Rehash}).composer.Find(i.tree.Manifests[0], a.Variant))
	}
	return nil
}

func (i installation) make(step ecosystem.Step) (attempt, error) {
	s := i.session
	if len(step.Args) == 0 {
		s.UI.Notice("left out %s", step.What)
		return attempt{}, nil
	}
	w, err := job.NewWorkshop(s, i.tree.Lock.Dir)
	if err != nil {
		return attempt{}, err
	}
	defer w.Close()
	if err := filetree.Copy(w.StandIn, i.base.Dir(), nil); err != nil {
		return attempt{}, err
	}
	written := project.NoteFiles(i.tree.Lock.Dir)
	if err := i.run(w, step); errors.Is(err, job.ErrStepFailed) && (!i.Strict || !problem.Refused(err)) {
		s.UI.Notice("going on without it: %v", err)
		for _, hint := range problem.Hints(err) {
			s.UI.Notice("hint: %s", hint)
		}
		failed := attempt{Failure: err.Error(), Grants: i.grants()}
		return failed, i.use(failed)
	} else if err != nil {
		return attempt{}, err
	}
	made := attempt{Variant: "installed " + rand.Text(), Outputs: written(mostOutputs)}
	return made, i.tree.Advance(s.Store.Compose(i.tree.Manifests[0], made.Variant, func(tree *treestore.Draft) error {
		err := tree.Adopt(w.StandIn, i.base)
		i.tree.Lock.Ecosystem.Traits().AddScratch(tree, i.Profile.Scratch)
		return err
	}))
}

// run lets the step change the copy of the tree that lies in the workshop.
func (i installation) run(w *job.Workshop, step ecosystem.Step) error {
	// In its own folder, this tree and its tools are the nearest.
	writable := *i.tree
	writable.Copy = w.StandIn
	others := slices.DeleteFunc(slices.Clone(i.trees), func(t *compose.Tree) bool { return t == i.tree })
	_, err := w.StepIn(step, nil, job.Spec{
		Profile: i.Profile,
		Sees:    view.Contents{Trees: slices.Concat(others, i.trees.ToolsOf(i.tree.Lock), compose.Trees{&writable}), Image: i.Image},
		Home:    i.Home,
		Gate:    job.Gate{Approved: i.Approvals, Serves: job.OwnPackages},
		Scripts: job.AllowedScripts,
		Strict:  i.Strict,
	})
	return err
}
