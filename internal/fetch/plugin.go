package fetch

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"io/fs"
	"path"

	"github.com/provgate/provgate/internal/archive"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/manifest"
)

// PluginRules changes when UnpackPlugin does, so that old units and snapshots are not reused.
const PluginRules = "plugin1"

// UnpackPlugin returns the files of a tar archive, a zip file or a single program that is in the store.
func (f *Fetcher) UnpackPlugin(ctx context.Context, artifact manifest.Package) (*treestore.Unit, error) {
	return f.UnpackWith(ctx, artifact, PluginRules, func(packed *io.SectionReader, add archive.AddFile) error {
		budget := archive.NewBudget(f.Limits, packed.Size())
		// Zip files often have no modes, so a program is known by its first bytes.
		addFile := func(name string, mode fs.FileMode, content io.Reader) error {
			buffered := bufio.NewReader(content)
			stored := fs.FileMode(0o644)
			if head, _ := buffered.Peek(4); mode&0o111 != 0 || isProgram(head) {
				stored = 0o755
			}
			return add(path.Clean("/" + name)[1:], stored, buffered)
		}
		head := make([]byte, 262)
		_, _ = packed.ReadAt(head, 0) // a short file leaves zeros
		switch {
		case isProgram(head):
			return addFile("program", 0o755, packed)
		case bytes.HasPrefix(head, []byte("PK")):
			return archive.Unzip(packed, budget, addFile)
		case bytes.HasPrefix(head, []byte("\x1f\x8b")) || bytes.HasSuffix(head, []byte("ustar")):
			return archive.Untar(packed, budget, addFile)
		}
		return problem.Fail("it is no archive or program that provgate knows").
			Hint("give a tar, tar.gz or zip file, a Linux binary, or a script that starts with #!")
	})
}

func isProgram(head []byte) bool {
	return bytes.HasPrefix(head, []byte("#!")) || bytes.HasPrefix(head, []byte("\x7fELF"))
}
