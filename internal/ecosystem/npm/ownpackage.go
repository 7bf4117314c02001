package npm

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/filetree"
)

const (
	gypFile      = "binding.gyp"
	impliedBuild = "node-gyp rebuild"
)

// An ownPackage is the project's root or one of its workspaces.
type ownPackage struct {
	packageJSON
	folder string
	hasGyp bool
}

// readOwnPackages returns nil unless one of the folders may have something to run. Every start calls it, and then it parses nothing.
func readOwnPackages(dir string, folders []string) (packages []*ownPackage, err error) {
	buffer := make([]byte, 32<<10)
	mayRun := func(folder string) bool { return !surelyRunsNothing(dir+"/"+folder, buffer) }
	if !slices.ContainsFunc(folders, mayRun) {
		return nil, nil
	}
	files := map[*ownPackage][]byte{}
	scripted := false
	for _, folder := range folders {
		data, err := ecosystem.ReadProjectFile(dir, path.Join(folder, "package.json"), ecosystem.MaxDeclaring)
		if errors.Is(err, fs.ErrNotExist) {
			continue // a workspace that is not checked out
		}
		if err != nil {
			return nil, err
		}
		p := &ownPackage{folder: folder, hasGyp: filetree.Exists(filepath.Join(dir, folder, gypFile))}
		packages = append(packages, p)
		files[p] = data
		scripted = scripted || p.hasGyp || mayHaveLifecycle(data)
	}
	if !scripted {
		return nil, nil
	}
	for _, p := range packages {
		if p.raw, err = decodePackageJSON(files[p], &p.packageJSON); err != nil {
			return nil, fmt.Errorf("cannot use %s: %w", path.Join(p.folder, "package.json"), err)
		}
	}
	return packages, nil
}

// surelyRunsNothing is a quick look at a folder, of which a project may have hundreds. Anything unusual is left to the careful one.
func surelyRunsNothing(folder string, buffer []byte) bool {
	fd, err := syscall.Open(folder+"/package.json", syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW|syscall.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer syscall.Close(fd)
	size, err := syscall.Pread(fd, buffer, 0)
	if err != nil || size == len(buffer) || mayHaveLifecycle(buffer[:size]) {
		return false
	}
	var stat syscall.Stat_t
	return errors.Is(syscall.Lstat(folder+"/"+gypFile, &stat), syscall.ENOENT)
}

func mayHaveLifecycle(packageJSON []byte) bool {
	endings := []string{`install"`, `prepare"`, `prepublish"`}
	return slices.ContainsFunc(endings, func(end string) bool { return bytes.Contains(packageJSON, []byte(end)) })
}

// command returns what runs at an event.
func (p *ownPackage) command(event string) string { return p.commandAt(event, p.hasGyp) }

// mentioned returns the paths that some scripts may name. Any word may be a file, or another script whose words may.
func mentioned(scripts specs, events ...string) (paths []string) {
	pending := slices.Clone(events)
	for i := 0; i < len(pending); i++ {
		for _, word := range ecosystem.Words(scripts[pending[i]]) {
			if _, isScript := scripts[word]; isScript && !slices.Contains(pending, word) {
				pending = append(pending, word)
			} else if word = path.Clean(word); filepath.IsLocal(word) && word != "." && !strings.HasPrefix(word, modules) {
				paths = append(paths, word)
			}
		}
	}
	return paths
}

// inputs returns the files that a script is likely to read. A folder that it names does not count, since that is often its output.
func (c call) inputs(dir string) (names []string) {
	names = mentioned(c.Scripts, c.event)
	for _, folder := range []string{"patches", "prisma", "prisma/schema"} {
		entries, _ := os.ReadDir(filepath.Join(dir, c.folder, folder))
		for _, entry := range entries {
			if ending := path.Ext(entry.Name()); ending == ".patch" || ending == ".prisma" {
				names = append(names, path.Join(folder, entry.Name()))
			}
		}
	}
	if c.hasGyp {
		gyp, _ := ecosystem.ReadProjectFile(dir, path.Join(c.folder, gypFile), ecosystem.MaxDeclaring) // node-gyp says what is wrong with it
		names = slices.Concat(names, []string{gypFile}, ecosystem.Words(string(gyp)))
	}
	return names
}

// describeInputs goes by content, since a build often writes the same bytes again.
func describeInputs(dir string, calls []call) string {
	const mostHashed = 1 << 20
	h := sha256.New()
	var names []string
	for _, c := range calls {
		_, _ = h.Write(c.raw)
		for _, name := range c.inputs(dir) {
			names = append(names, path.Join(c.folder, name))
		}
	}
	for _, name := range ecosystem.Union(names) {
		if f, size, err := ecosystem.OpenProjectFile(dir, name); err == nil {
			_, _ = fmt.Fprintf(h, "%q %d\n", name, size)
			_, _ = io.CopyN(h, f, mostHashed)
			_ = f.Close()
		}
	}
	return fmt.Sprintf("%x", h.Sum(nil))
}
