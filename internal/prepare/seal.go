package prepare

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/compose"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/job"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/internal/trust"
)

// finish takes a composed tree through its ecosystem's step, unless that can wait.
func (p preparation) finish(a session.Approval, t *compose.Tree, tools compose.Trees, step ecosystem.Step) error {
	if !step.Optional {
		return t.Advance(p.seal(a, t.Snapshot, tools, job.NoScripts, step))
	}
	variant := sealedVariant(t.Snapshot, tools, step)
	if err := t.Advance(p.findSealed(a, variant)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if p.postpone(a, t, tools, variant) {
		return nil
	}
	if p.background {
		// In the project, this sandbox would take the place of the user's last run in provgate log.
		p.session = p.session.In(libraryDir, libraryDir)
		a.Root = libraryDir
		a.Dir = libraryDir
		tools = nil
	}
	if err := t.Advance(p.makeSealed(a, t.Snapshot, tools, job.NoScripts, variant, step)); err != nil {
		return err
	}
	_ = os.Remove(markOf(p.session, variant)) // there is none unless a run has gone without it
	return nil
}

func sealedVariant(base *treestore.Snapshot, tools compose.Trees, steps ...ecosystem.Step) string {
	return compose.SealedVariant(base, steps...) + tools.Digests()
}

// seal returns what steps make of a snapshot, and runs them only if the store does not have that.
func (p preparation) seal(
	a session.Approval, base *treestore.Snapshot, tools compose.Trees, scripts job.Scripts, steps ...ecosystem.Step,
) (*treestore.Snapshot, error) {
	variant := sealedVariant(base, tools, steps...)
	sealed, err := p.findSealed(a, variant)
	if !errors.Is(err, fs.ErrNotExist) {
		return sealed, err
	}
	return p.makeSealed(a, base, tools, scripts, variant, steps...)
}

func (p preparation) findSealed(a session.Approval, variant string) (*treestore.Snapshot, error) {
	sealed, err := p.composer.Find(a.Manifest, variant)
	if err == nil {
		if err = p.checkDownloads(sealed); err != nil {
			_ = sealed.Close()
		}
	}
	return sealed, err
}

func (p preparation) makeSealed(
	a session.Approval, base *treestore.Snapshot, tools compose.Trees, scripts job.Scripts, variant string, steps ...ecosystem.Step,
) (*treestore.Snapshot, error) {
	w, err := job.NewWorkshop(p.session, a.Dir)
	if err != nil {
		return nil, err
	}
	defer w.Close()
	w.Tools = tools
	w.Home = job.Home{Folder: filepath.Join(w.Work, "private")}
	dir := w.Inside(a.Dir)
	if err := errors.Join(os.MkdirAll(dir, 0o755), filetree.Copy(dir, base.Dir(), nil)); err != nil {
		return nil, err
	}
	gate := job.Gate{Approved: []session.Approval{a}, Serves: job.OwnPackages, Downloads: scripts != job.NoScripts}
	var downloads []string
	for _, step := range steps {
		outcome, err := w.Step(step, gate, scripts, nil)
		if err != nil {
			return nil, err
		}
		downloads = append(downloads, outcome.Downloads...)
	}
	if !w.Intact() {
		return nil, problem.Refuse("the result of %s: it replaced the project's folder", steps[0].What)
	}
	if inputs := steps[len(steps)-1].Inputs; scripts != job.NoScripts && len(inputs) > 0 {
		noticeDiscarded(p.session.UI, dir, base, inputs)
	}
	slices.Sort(downloads)
	return p.session.Store.Compose(a.Manifest, variant, func(tree *treestore.Draft) error {
		tree.Write(downloadsFile, 0o644, []byte(strings.Join(downloads, "")))
		err := tree.Adopt(dir, base)
		if err == nil && scripts != job.NoScripts {
			err = adoptHomeCache(tree, w.Home.Folder)
		}
		a.Ecosystem.Traits().AddScratch(tree, p.Profile.Scratch) // a tool may have tidied them away
		return err
	})
}

// downloadsFile lists, beside a sealed tree's mounted folders, the digest and address of each download that went into it.
const downloadsFile = ".downloads"

// noticeDiscarded names what the project's script wrote outside the mounted folders.
func noticeDiscarded(ui session.UI, dir string, base *treestore.Snapshot, inputs map[string]ecosystem.File) {
	var discarded []string
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || slices.Contains(base.Mounts(), name) {
			return fs.SkipDir
		}
		if _, isInput := inputs[name]; !entry.IsDir() && !isInput && !filetree.Exists(filepath.Join(base.Dir(), name)) {
			discarded = append(discarded, name)
		}
		return nil
	})
	if len(discarded) > 0 {
		ui.Notice("only installed packages are sealed, so %s was not kept; to have it, run the script with provgate run", text.Few(discarded, 3))
	}
}

// checkDownloads lets a revocation reach the trees that were built from a download. If one was pinned anew, so is the tree built.
func (p preparation) checkDownloads(sealed *treestore.Snapshot) error {
	list, err := os.ReadFile(filepath.Join(sealed.Dir(), downloadsFile))
	for line := range strings.Lines(string(list)) {
		digest, address, _ := strings.Cut(strings.TrimSpace(line), " ")
		_, pinned, err := p.session.Download(address)
		if errors.Is(err, trust.ErrNotFound) || (err == nil && string(pinned.Digest) != digest) {
			return fs.ErrNotExist
		}
		if err != nil {
			return err
		}
	}
	return err
}
