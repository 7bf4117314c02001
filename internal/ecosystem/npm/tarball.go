package npm

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/manifest"
	"github.com/provgate/provgate/snapshots"
)

var decompressors = sync.Pool{New: func() any { return new(gzip.Reader) }}

// Unpack follows npm: the first path component goes, only regular files are
// kept, and modes are widened to rw-r--r--. It differs in that setuid is
// dropped, and a path with ".." refuses the package where npm skips the file.
func (Ecosystem) Unpack(archive io.Reader, budget *ecosystem.Budget, add ecosystem.AddFile) error {
	buffered := bufio.NewReaderSize(archive, 64<<10)
	stream := io.Reader(buffered)
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		decompressor := decompressors.Get().(*gzip.Reader)
		defer decompressors.Put(decompressor)
		if err := decompressor.Reset(buffered); err != nil {
			return unreadable(err)
		}
		stream = decompressor
	}
	files := tar.NewReader(budget.Meter(stream))
	npmignores := map[string]bool{}
	for {
		header, err := files.Next()
		if err == io.EOF {
			return nil
		}
		if err != nil {
			return unreadable(err)
		}
		if err := budget.Entry(header.Size); err != nil {
			return err
		}
		if slices.Contains(strings.Split(header.Name, "/"), "..") {
			return problem.Refuse("the archive: its entry %q leaves the package's folder", header.Name)
		}
		_, name, _ := strings.Cut(header.Name, "/")
		if name = path.Clean("/" + name)[1:]; name == "" || (header.Typeflag != tar.TypeReg && header.Typeflag != tar.TypeCont) {
			continue
		}
		// A sparse file would unpack to more than the meter sees.
		for key := range header.PAXRecords {
			if strings.HasPrefix(key, "GNU.sparse.") {
				return problem.Refuse("the archive: its entry %q is a sparse file", header.Name)
			}
		}
		switch dir, base := path.Split(name); base {
		case ".npmignore":
			npmignores[dir] = true
		case ".gitignore":
			if name = dir + ".npmignore"; npmignores[dir] {
				continue
			}
		}
		if err := add(name, fs.FileMode(header.Mode)&0o111|0o644, files); err != nil {
			return unreadable(err)
		}
	}
}

// unreadable refuses a malformed archive, and passes on limits and disk errors as they are.
func unreadable(err error) error {
	var disk *fs.PathError
	if problem.Refused(err) || errors.As(err, &disk) {
		return err
	}
	return problem.Refuse("the archive: it is not a whole tarball (%w)", err)
}

func readPackageJSON(files *snapshots.Unit, name string) (*packageJSON, error) {
	f, err := files.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxPackageJSON))
	if err != nil {
		return nil, err
	}
	return parsePackageJSON(data)
}

var installSteps = []string{"preinstall", "install", "postinstall"}

// Inspect trusts the tarball over the registry's metadata, which its publisher can set at will.
func (Ecosystem) Inspect(pkg manifest.Package, files *snapshots.Unit) ([]string, error) {
	actual, err := readPackageJSON(files, "package.json")
	if err != nil {
		return nil, problem.Refuse("the archive: its package.json is unusable (%v)", err)
	}
	// A dependency by address may be installed under any name.
	if (pkg.Source != "" && actual.Name != pkg.Name) || (pkg.Version != "" && cleanVersion(actual.Version) != cleanVersion(pkg.Version)) {
		return nil, problem.Refuse("the archive: it calls itself %s@%s", actual.Name, actual.Version).
			Hint("the registry's metadata and the package disagree; choose another version")
	}
	return actual.installScripts(slices.Contains(slices.Collect(files.Names()), "binding.gyp")), nil
}

// cleanVersion is what the registry makes of a version at publication.
func cleanVersion(version string) string {
	version, _, _ = strings.Cut(strings.TrimLeft(strings.TrimSpace(version), "=v"), "+")
	return strings.ReplaceAll(version, "-", "") // 1.0.0beta was published as 1.0.0-beta
}

// installScripts returns each step as "step: command".
func (p *packageJSON) installScripts(hasGyp bool) (scripts []string) {
	for _, step := range installSteps {
		command := p.Scripts[step]
		if step == "install" && command == "" && p.Scripts["preinstall"] == "" && hasGyp && p.Gypfile != false {
			command = "node-gyp rebuild"
		}
		if command != "" {
			scripts = append(scripts, strings.ToValidUTF8(fmt.Sprintf("%s: %.200s", step, command), "?"))
		}
	}
	return scripts
}
