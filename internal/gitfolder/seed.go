package gitfolder

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/sandbox"
)

const messageFile = "COMMIT_EDITMSG"

var mergeFiles = []string{"MERGE_HEAD", "MERGE_MODE", "MERGE_MSG"}

// seed fills a fresh folder from the project's repository.
func (f *folder) seed() (err error) {
	turn, err := f.awaitTurn()
	if err != nil {
		return err
	}
	defer turn.Close()
	h := f.host
	f.start = start{Version: startVersion, Hook: h.committing, Merging: filetree.Exists(h.Own + "/MERGE_HEAD")}
	f.start.Stash = h.stash()
	if f.start.Head, err = h.head(); err != nil {
		return err
	}
	if f.start.Refs, _, err = h.refs(); err != nil {
		return err
	}
	files := map[string]string{
		"HEAD":                    f.start.Head + "\n",
		"config":                  h.harmlessConfig(),
		"packed-refs":             packed(f.start.Refs),
		"logs/" + stashRef:        stashLog(f.start.Stash),
		"objects/info/alternates": hostObjects + "\n",
	}
	if isRef(f.start.Head) {
		files["HEAD"] = "ref: " + files["HEAD"]
	}
	borrow := func(dir string, names ...string) {
		for _, name := range names {
			if content, err := readIn(dir, name); err == nil {
				files[name] = string(content)
			}
		}
	}
	borrow(h.Common, "shallow", "info/exclude", "info/attributes")
	borrow(h.Own, append([]string{messageFile, "info/sparse-checkout"}, mergeFiles...)...)
	files["info/exclude"] = h.usersExcludes() + "\n" + files["info/exclude"] + "\n"
	for _, name := range append([]string{"refs/heads", "refs/tags", "logs/refs", "objects/info", "info", "hooks"}, borrowedParts...) {
		if err := os.MkdirAll(filepath.Join(f.git(), name), 0o755); err != nil {
			return err
		}
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(f.git(), name), []byte(content), 0o644); err != nil {
			return err
		}
	}
	return f.seedIndex()
}

func isRef(head string) bool { return strings.HasPrefix(head, "refs/") }

func packed(refs map[string]string) string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		fmt.Fprintln(&text, refs[name], name)
	}
	return text.String()
}

func stashLog(entries []stashed) string {
	var text strings.Builder
	previous := ""
	for _, entry := range slices.Backward(entries) {
		previous = cmp.Or(previous, strings.Repeat("0", len(entry.Commit)))
		fmt.Fprintf(&text, "%s %s provgate <> 1 +0000\t%s\n", previous, entry.Commit, entry.Message)
		previous = entry.Commit
	}
	return text.String()
}

func (f *folder) seedIndex() (err error) {
	own := f.host.withIndex(f.git() + "/index")
	// The copy keeps the file's time, by which git tells the entries that it has to look at again.
	if isRealFile(f.host.index) {
		if err := filetree.CopyFile(own.index, f.host.index); err != nil {
			return err
		}
	}
	if shared, _ := fs.Glob(os.DirFS(own.Own), "sharedindex.*"); len(shared) > 0 {
		if _, err := own.git("update-index", "--no-split-index"); err != nil {
			return err
		}
	}
	if f.start.Index, err = own.git("write-tree"); err != nil {
		if unmerged, _ := own.git("ls-files", "--unmerged"); unmerged != "" {
			return errUnmerged
		}
	}
	return err
}

// settle learns from a run's mounts which paths it cannot change, and which it does not see as they are.
func (f *folder) settle(mounts []sandbox.Mount) error {
	var covered []string
	guarded := f.absentGuards()
	for _, m := range mounts {
		name, inside := strings.CutPrefix(m.Target, f.host.WorkTree+"/")
		covers := m.Kind == sandbox.Cover || m.Kind == sandbox.Memory
		if !inside || m.Writable {
			continue
		}
		if covers {
			covered = append(covered, name)
		}
		if covers || m.Kind == sandbox.InPlace {
			guarded = append(guarded, name)
		}
	}
	if err := f.host.checkNoneStaged(covered, mounts); err != nil {
		return err
	}
	filtered, err := f.host.filtered()
	if err != nil {
		return err
	}
	f.start.Guarded = slices.Compact(slices.Sorted(slices.Values(slices.Concat(guarded, filtered, f.start.Guarded))))
	if !f.used {
		if err := f.overlook(covered); err != nil {
			return err
		}
		f.start.Stamp = f.stamp()
	}
	f.used = true
	return f.writeStart()
}

// absentGuards names what the host's git would execute once a checkout has made it. No mount guards what is not there.
func (f *folder) absentGuards() (names []string) {
	s := f.session
	for _, path := range s.Project.Git(s.Dirs.Lookups()).Watched {
		name, inside := strings.CutPrefix(filepath.Clean(path), s.Project.Root+"/")
		if inside && !isRealFile(path) {
			names = append(names, name)
		}
	}
	names = append(names, ".husky")
	return slices.DeleteFunc(names, func(name string) bool { return opens(s, f.profile, name) })
}

// overlook keeps git from taking a cover for the file beneath it.
func (f *folder) overlook(covered []string) error {
	if len(covered) == 0 {
		return nil
	}
	own := f.host.withIndex(f.git() + "/index")
	tracked, err := own.git(append([]string{"--literal-pathspecs", "ls-files", "-z", "--"}, covered...)...)
	if err == nil && tracked != "" {
		_, err = own.feed(strings.NewReader(tracked), "update-index", "--no-split-index", "--skip-worktree", "-z", "--stdin")
	}
	excludes, readErr := os.ReadFile(f.git() + "/info/exclude")
	escape := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, " ", `\ `, "\n", "?", "\r", "?").Replace
	for _, name := range covered {
		excludes = fmt.Appendf(excludes, "/%s\n", escape(name))
	}
	return errors.Join(err, readErr, os.WriteFile(f.git()+"/info/exclude", excludes, 0o644))
}
