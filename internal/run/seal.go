package run

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/runlog"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
	"github.com/provgate/provgate/snapshots"
	"github.com/provgate/provgate/tufrepo"
)

// downloadsFile lists, beside a sealed tree's mounted folders, the digest and address of each download that went into it.
const downloadsFile = ".downloads"

// scripts are the allowed install scripts of one snapshot.
type scripts struct {
	*session.Session
	approval  session.Approval
	base      *snapshots.Snapshot
	packages  []string
	own       *ecosystem.OwnScripts
	inputs    map[string]input
	downloads []string
}

// seal returns what the scripts make of the snapshot, running them only if the store does not have that.
// The scripts see nothing that the variant does not name, but the system's programs.
func (s *scripts) seal(rehash bool) (*snapshots.Snapshot, error) {
	variant := fmt.Sprint("sealed ", s.base.Digest(), " ", s.packages, " ", s.approval.Ecosystem.Toolchain(), " ", s.own != nil)
	for _, name := range slices.Sorted(maps.Keys(s.inputs)) {
		variant += fmt.Sprintf(" %q %o %s", name, s.inputs[name].mode, manifest.Sum(s.inputs[name].content))
	}
	sealed, err := s.Store.Find(s.approval.Manifest, variant)
	if err == nil && rehash {
		sealed, err = s.Store.Rehash(sealed, s.Damaged)
	}
	if err == nil {
		if err = s.checkDownloads(sealed); err != nil {
			_ = sealed.Close()
		}
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return sealed, err
	}

	work, discard, err := throwaway(s.Session)
	if err != nil {
		return nil, err
	}
	defer discard()
	standIn := filepath.Join(work, "project")
	dir := filepath.Join(standIn, s.Project.Relative(s.approval.Dir))
	if err := errors.Join(os.MkdirAll(dir, 0o755), filetree.Copy(dir, s.base.Dir(), nil)); err != nil {
		return nil, err
	}
	if err := s.runAll(work, standIn); err != nil {
		return nil, err
	}
	if !linkFree(standIn, s.Project.Relative(s.approval.Dir)) {
		return nil, problem.Refuse("the install scripts' result: they replaced the project's folder")
	}
	return s.Store.Compose(s.approval.Manifest, variant, func(tree *snapshots.Tree) error {
		tree.Write(downloadsFile, []byte(strings.Join(s.downloads, "")))
		return tree.Adopt(dir, s.base)
	})
}

// runAll gives the packages' scripts a sandbox of their own, so that they never see the project's files.
func (s *scripts) runAll(work, standIn string) error {
	if len(s.packages) > 0 {
		var names []string
		for _, purl := range s.packages {
			names = append(names, policy.Identify(purl).Name)
		}
		if err := s.run(work, standIn, "the install scripts of "+text.Few(slices.Compact(names), 5), s.approval.Ecosystem.Rebuild()); err != nil {
			return err
		}
	}
	if s.own == nil {
		return nil
	}
	root, err := os.OpenRoot(standIn)
	if err != nil {
		return err
	}
	defer root.Close()
	dir := s.Project.Relative(s.approval.Dir)
	for name, in := range s.inputs {
		name = path.Join(dir, name)
		if err := errors.Join(root.MkdirAll(path.Dir(name), 0o755), root.RemoveAll(name), root.WriteFile(name, in.content, in.mode)); err != nil {
			return err
		}
	}
	if err := s.run(work, standIn, "the project's own "+strings.Join(s.own.Steps, " and ")+" script", s.own.Command); err != nil {
		return problem.Fail("%w", err).Hint("it sees only its input files; to add one: provgate allow script_input:PATH")
	}
	s.noticeDiscarded(root.FS(), dir)
	return nil
}

func (s *scripts) run(work, standIn, what string, command ecosystem.Command) error {
	s.UI.Notice("running %s, once and confined", what)
	null, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	defer null.Close()
	output, err := os.CreateTemp(work, "output-")
	if err != nil {
		return err
	}
	defer output.Close()
	j := grantlessJob(s.Session, "install scripts", standIn, sandbox.Stdio{null, output, output})
	j.args, j.env, j.dir, j.approvals, j.sealing = command.Args, command.Env, s.approval.Dir, []session.Approval{s.approval}, true
	outcome, err := j.execute()
	if err != nil {
		return err
	}
	j.downloads.Range(func(line, _ any) bool {
		s.downloads = append(s.downloads, line.(string))
		return true
	})
	slices.Sort(s.downloads)
	refusals := outcome.Log.Of(runlog.Refusal)
	if outcome.Status == 0 {
		for _, e := range refusals {
			s.UI.Notice("%s; the script went on without it", e.Reason)
		}
		return nil
	}

	for _, line := range lastLines(output) {
		s.UI.Notice("| %s", line)
	}
	failure := problem.Fail("%s failed with status %d", what, outcome.Status)
	if len(refusals) > 0 {
		failure = problem.Refuse("what %s asked for, and that failed with status %d", what, outcome.Status)
	}
	for _, e := range refusals[:min(len(refusals), 3)] {
		for _, line := range append([]string{e.Reason}, e.Hints...) {
			failure = failure.Hint("%s", line)
		}
	}
	return failure.Hint("nothing was sealed; to see what ran: provgate log %s", outcome.Log.ID)
}

func lastLines(output *os.File) []string {
	const most, window = 20, 4 << 10
	size, _ := output.Seek(0, io.SeekEnd)
	tail, _ := io.ReadAll(io.NewSectionReader(output, max(size-window, 0), window)) // the failure is reported either way
	lines := strings.Split(string(bytes.TrimSpace(tail)), "\n")
	return lines[max(len(lines)-most, 0):]
}

// noticeDiscarded names what the project's script wrote outside the mounted folders.
func (s *scripts) noticeDiscarded(standIn fs.FS, dir string) {
	var discarded []string
	_ = fs.WalkDir(standIn, dir, func(name string, entry fs.DirEntry, err error) error {
		relative, _ := filepath.Rel(dir, name)
		if err != nil || slices.Contains(s.base.Mounts(), relative) {
			return fs.SkipDir
		}
		if _, isInput := s.inputs[relative]; !entry.IsDir() && !isInput && !exists(filepath.Join(s.base.Dir(), relative)) {
			discarded = append(discarded, relative)
		}
		return nil
	})
	if len(discarded) > 0 {
		s.UI.Notice("only installed packages are sealed, so %s was not kept; to have it, run the script with provgate run", text.Few(discarded, 3))
	}
}

// checkDownloads lets a revocation reach the trees that were built from a download. If one was pinned anew, so is the tree built.
func (s *scripts) checkDownloads(sealed *snapshots.Snapshot) error {
	list, err := os.ReadFile(filepath.Join(sealed.Dir(), downloadsFile))
	for line := range strings.Lines(string(list)) {
		digest, address, _ := strings.Cut(strings.TrimSpace(line), " ")
		_, pinned, err := s.Download(address)
		if errors.Is(err, tufrepo.ErrNotFound) || (err == nil && string(pinned.Digest) != digest) {
			return fs.ErrNotExist
		}
		if err != nil {
			return err
		}
	}
	return err
}

// download serves an install script what has been approved for its address.
func (j *job) download(ctx context.Context, address string) (string, *os.File, error) {
	verified, pinned, err := j.Download(address)
	if errors.Is(err, tufrepo.ErrNotFound) {
		if err = upstream.ErrNotFound; j.sealing {
			err = problem.Refuse("the download of %s: it is not pinned", address).Hint("to pin it: %s", problem.Command("approve", "--download", address))
		}
	}
	if err == nil {
		err = j.stillAccepted()(verified, pinned)
	}
	if err != nil {
		return "", nil, err
	}
	blob, err := j.Downloader().Open(ctx, verified, pinned)
	if err == nil {
		j.downloads.Store(string(pinned.Digest)+" "+address+"\n", true)
	}
	return pinned.PURL, blob, err
}
