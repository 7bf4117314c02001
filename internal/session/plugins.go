package session

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/manifest"
)

// Accepted returns the accepted manifest with that key. For one that is missing, a team's repository is asked again.
func (s *Session) Accepted(key string) (*manifest.Verified, error) { return s.manifest(key, true) }

// CatchUp asks a team's repository for news, since a plugin's block is often newer than the last refresh.
// If it is out of reach, what is cached serves.
func (s *Session) CatchUp() error {
	if !s.Repo.Team() || s.Offline {
		return nil
	}
	s.updated = true
	if err := s.Update(); problem.Refused(err) {
		return err
	}
	return nil
}

// AnchorForPlugin is Anchor for a plugin, which is started in many projects: a path means that one path.
func (s *Session) AnchorForPlugin(grant string) string {
	if strings.Contains(grant, "${project}") {
		return grant
	}
	return strings.Replace(s.Anchor(grant), "${project}", s.Project.Root, 1)
}

// PluginArchiveRules changes when UnpackPlugin does, so that old units and trees are not reused.
const PluginArchiveRules = "plugin1"

// UnpackPlugin returns the files of a tar archive, a zip file or a single program that is in the store.
func (s *Session) UnpackPlugin(ctx context.Context, artifact manifest.Package) (*treestore.Unit, error) {
	return s.Downloader().UnpackWith(ctx, artifact, PluginArchiveRules, func(archive *io.SectionReader, add ecosystem.AddFile) error {
		budget := ecosystem.NewBudget(s.Policy.Limits, archive.Size())
		// Zip files often have no modes, so a program is known by its first bytes.
		addFile := func(name string, mode fs.FileMode, content io.Reader) error {
			buffered := bufio.NewReader(content)
			if head, _ := buffered.Peek(4); mode&0o111 != 0 || isProgram(head) {
				return add(path.Clean("/" + name)[1:], 0o755, buffered)
			}
			return add(path.Clean("/" + name)[1:], 0o644, buffered)
		}
		head := make([]byte, 262)
		_, _ = archive.ReadAt(head, 0) // a short file leaves zeros
		switch {
		case isProgram(head):
			return addFile("program", 0o755, archive)
		case bytes.HasPrefix(head, []byte("PK")):
			return ecosystem.Unzip(archive, budget, addFile)
		case bytes.HasPrefix(head, []byte("\x1f\x8b")) || bytes.HasSuffix(head, []byte("ustar")):
			return ecosystem.Untar(archive, budget, addFile)
		}
		return problem.Fail("it is no archive or program that provgate knows").Hint("give a tar, tar.gz or zip file, a Linux binary, or a script that starts with #!")
	})
}

func isProgram(head []byte) bool {
	return bytes.HasPrefix(head, []byte("#!")) || bytes.HasPrefix(head, []byte("\x7fELF"))
}

// PluginHome names whose private home a plugin's is. Another binding is another plugin, and finds nothing of this one's.
func PluginHome(block policy.Plugin) string {
	return strings.Join(append([]string{"plugin", block.Name}, block.Binding()...), "\x00")
}

// PluginDir is where a plugin's files are in its sandbox. No such folder is on the host, so none has a say in them.
const PluginDir = "/run/provgate/plugin"

// ForPlugin returns a session that has a plugin's own folder in place of the project.
func (s *Session) ForPlugin() *Session {
	other := s.In(PluginDir, PluginDir)
	// A folder on PATH would be shown, and would supply the interpreter.
	other.Path = slices.DeleteFunc(slices.Clone(s.Path), s.Project.Holds)
	return other
}
