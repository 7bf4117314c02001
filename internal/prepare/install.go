package prepare

import (
	"crypto/rand"
	"encoding/json"
	"errors"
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
}

// mostOutputs bounds what each start looks for.
const mostOutputs = 32

// Install does to the project itself what its tools do after they have installed its packages, such as compiling an extension.
//
// That step runs in the real project, and on a copy of the tree, which is then sealed. If it fails, the tree stays as it
// was and notes the step as skipped: many commands do not need it.
func Install(s *session.Session, trees compose.Trees, run Run) error {
	for _, t := range trees {
		install := t.Lock.Ecosystem.Traits().Install
		if install == nil || t.Lock.Tool != "" || t.Lock.Need == ecosystem.Unneeded {
			continue
		}
		step, err := install(t.Lock, t.Composed.Dir(), t.OwnScriptsSealed)
		if err == nil && step != nil {
			err = installation{session: s, Run: run, trees: trees, tree: t, step: *step}.findOrMake()
		}
		if err != nil {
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
	step    ecosystem.Step
}

func (i installation) findOrMake() error {
	checkout, err := home.Identify(i.session.Project.Root)
	if err != nil {
		return err
	}
	variant := checkout + compose.SealedVariant(i.tree.Snapshot, i.step) + i.trees.ToolsOf(i.tree.Lock).Digests()
	if i.Image != nil {
		variant += string(i.Image.Digest())
	}
	inputs := manifest.Sum([]byte(variant))
	// Two installations at once would write the same files.
	dir := filepath.Join(i.session.Dirs.Lookups(), "install-"+statedir.Name(i.tree.Lock.Ecosystem.Name()+i.tree.Lock.Dir+"\x00"+i.Profile.Name))
	lock, err := durable.LockDir(dir, durable.Exclusive)
	if err != nil {
		return err
	}
	defer lock.Close()
	note := filepath.Join(dir, "attempt.json")
	var last attempt
	if encoded, err := os.ReadFile(note); err == nil && json.Unmarshal(encoded, &last) == nil && last.Inputs == inputs && i.stands(last) {
		if err := i.use(last); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	next, err := i.make(inputs)
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(next)
	durable.Remember(note, encoded)
	return err
}

func (i installation) stands(a attempt) bool {
	if a.Failure != "" {
		return !i.Retry
	}
	return !slices.ContainsFunc(a.Outputs, func(name string) bool { return !filetree.Exists(filepath.Join(i.tree.Lock.Dir, name)) })
}

func (i installation) use(a attempt) error {
	if a.Failure == "" {
		return i.tree.Advance(i.session.Store.Find(i.tree.Manifests[0], a.Variant))
	}
	reason := problem.Fail("%s", a.Failure).Hint("to try it again and see why, run with --approve")
	i.tree.Skipped = append(i.tree.Skipped, compose.Skip{Subject: policy.OwnScripts, Reason: reason})
	return nil
}

func (i installation) make(inputs manifest.Digest) (attempt, error) {
	s := i.session
	made := attempt{Inputs: inputs, Variant: "installed " + rand.Text()}
	w, err := job.NewWorkshop(s, i.tree.Lock.Dir)
	if err != nil {
		return made, err
	}
	defer w.Close()
	base := i.tree.Snapshot
	if err := filetree.Copy(w.StandIn, base.Dir(), nil); err != nil {
		return made, err
	}
	written := project.NoteFiles(i.tree.Lock.Dir)
	if err := i.run(w); errors.Is(err, job.ErrStepFailed) {
		s.UI.Notice("going on without it: %v", err)
		for _, hint := range problem.Hints(err) {
			s.UI.Notice("hint: %s", hint)
		}
		made.Failure = err.Error()
		return made, nil
	} else if err != nil {
		return made, err
	}
	made.Outputs = written(mostOutputs)
	return made, i.tree.Advance(s.Store.Compose(i.tree.Manifests[0], made.Variant, func(tree *treestore.Draft) error {
		err := tree.Adopt(w.StandIn, base)
		i.tree.Lock.Ecosystem.Traits().AddScratch(tree, i.Profile.Scratch)
		return err
	}))
}

// run lets the step change the copy of the tree that lies in the workshop.
func (i installation) run(w *job.Workshop) error {
	i.tree.Copy = w.StandIn
	defer func() { i.tree.Copy = "" }()
	_, err := w.StepIn(i.step, nil, job.Spec{
		Profile: i.Profile,
		Sees:    view.Contents{Trees: i.trees, Image: i.Image},
		Home:    i.Home,
		Gate:    job.Gate{Approved: i.Approvals, Serves: job.OwnPackages},
		Scripts: job.AllowedScripts,
	})
	return err
}
