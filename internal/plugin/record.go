package plugin

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/manifest"
)

const (
	formatVersion = 1
	recordFile    = "plugin.json"
)

// A record is what has been added under a name. It is only a request: a run takes its facts from signed manifests.
type record struct {
	// Source is a release's purl, an archive's digest, or an image's pinned reference.
	Source string `json:"source"`
	// Signers and Wishes are what the user was shown, for the next upgrade to be compared with.
	Signers []string `json:"signers"`
	Wishes  []string `json:"wishes"`
}

// addedDir returns a plugin's folder or, for no name, the one that holds them all.
func addedDir(s *session.Session, name string) string {
	return filepath.Join(s.Dirs.Plugins(), "added", name)
}

// keptArchive outlives the store, which is a cache and could not fetch the file again.
func keptArchive(s *session.Session, name string, digest manifest.Digest) string {
	return filepath.Join(addedDir(s, name), digest.Hex())
}

func readRecord(s *session.Session, name string) (r record, err error) {
	raw, err := os.ReadFile(filepath.Join(addedDir(s, name), recordFile))
	if errors.Is(err, fs.ErrNotExist) {
		return r, notAdded(name)
	}
	if err == nil {
		err = durable.Format(s.Dirs.Plugins(), formatVersion)
	}
	if err == nil && json.Unmarshal(raw, &r) != nil {
		err = problem.Fail("the record of plugin %q is damaged", name).Hint("%s", addAgain(name))
	}
	return r, err
}

func notAdded(name string) error {
	return problem.Fail("no plugin has been added as %q", name).Hint("to see those that have: provgate plugin list")
}

func addAgain(name string) string {
	return "to add it again: " + problem.Command("plugin", "add", name) + " SOURCE"
}

// writeRecord takes over the staged archive, if there is one. The record changes last, so a crash leaves the earlier plugin whole.
func writeRecord(s *session.Session, name string, r record, staged string) error {
	dir := addedDir(s, name)
	lock, err := durable.LockDir(dir, durable.Exclusive)
	if err != nil {
		return err
	}
	defer lock.Close()
	kept := ""
	if staged != "" {
		kept = keptArchive(s, name, manifest.Digest(r.Source))
		if err := keep(kept, staged); err != nil {
			return err
		}
	}
	raw, _ := json.Marshal(r) // plain strings
	if err := durable.WriteFile(filepath.Join(dir, recordFile), raw, 0o600); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if file := filepath.Join(dir, entry.Name()); file != kept && entry.Name() != recordFile {
			_ = os.Remove(file) // an earlier release, which only takes room
		}
	}
	return err
}

// Remove forgets a plugin and deletes its private home. Its block and its approvals stay.
func Remove(s *session.Session, name string) error {
	dir := addedDir(s, name)
	if _, err := os.Stat(dir); err != nil {
		return notAdded(name)
	}
	if err := durable.Format(s.Dirs.Plugins(), formatVersion); err != nil {
		return err
	}
	if block, found := s.Policy.Plugin(name); found {
		home := s.Dirs.Home(homeOwner(block))
		lock, err := durable.LockDir(home, durable.Exclusive|durable.NoWait)
		if err != nil {
			return problem.Fail("plugin %q may be running: %w", name, err).Hint("stop what started it, and try again")
		}
		if err := errors.Join(durable.RemoveAll(home), lock.Close()); err != nil {
			return err
		}
	}
	return durable.RemoveAll(dir)
}

// A Listed plugin is one that has been added, as today's policy sees it.
type Listed struct {
	Name    string   `json:"name"`
	Source  string   `json:"source"`
	BoundTo []string `json:"boundTo"`
	Grants  []string `json:"grants"`
	Signers []string `json:"signers"`
	Wishes  []string `json:"wishes"`
	// Problem says why it would not run.
	Problem string `json:"reason,omitempty"`
}

// List returns the plugins that have been added, by name.
func List(s *session.Session) (plugins []Listed) {
	records, _ := fs.Glob(os.DirFS(addedDir(s, "")), "*/"+recordFile) // there may be none yet
	for _, file := range records {
		plugins = append(plugins, describe(s, filepath.Dir(file)))
	}
	return plugins
}

func describe(s *session.Session, name string) Listed {
	block, _ := s.Policy.Plugin(name)
	r, err := readRecord(s, name)
	if err == nil {
		_, err = accept(s, name, r.Source)
	}
	listed := Listed{Name: name, Source: r.Source, BoundTo: block.Binding(), Grants: block.Granted(), Signers: r.Signers, Wishes: r.Wishes}
	if err != nil {
		listed.Problem = err.Error()
	}
	return listed
}

// homeOwner names whose private home a plugin's is. Another binding is another plugin, and finds nothing of this one's.
func homeOwner(block policy.Plugin) string {
	return strings.Join(append([]string{"plugin", block.Name}, block.Binding()...), "\x00")
}
