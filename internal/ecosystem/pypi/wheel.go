package pypi

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/textproto"
	"path"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/archive"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/manifest"
)

// Unpack gives a wheel's files pip's modes. A source distribution loses its top folder.
func (Ecosystem) Unpack(pkg manifest.Package, packed *io.SectionReader, budget *archive.Budget, add archive.AddFile) error {
	switch file := fileOf(pkg); {
	case isWheel(file):
		return archive.Unzip(packed, budget, func(name string, mode fs.FileMode, content io.Reader) error {
			if mode&0o111 != 0 {
				return add(path.Clean(name), 0o755, content)
			}
			return add(path.Clean(name), 0o644, content)
		})
	case strings.HasSuffix(file, ".zip"):
		return archive.Unzip(packed, budget, archive.BelowTop(add))
	}
	return archive.Untar(packed, budget, archive.BelowTop(add))
}

// infoFolder returns a wheel's one .dist-info folder, or "".
func infoFolder(files *treestore.Unit) (folder string) {
	for name := range files.Names() {
		if top, _, _ := strings.Cut(name, "/"); strings.HasSuffix(top, ".dist-info") && top != folder {
			if folder != "" {
				return ""
			}
			folder = top
		}
	}
	return folder
}

func readHeaders(files *treestore.Unit, name string) (textproto.MIMEHeader, error) {
	content, err := ecosystem.ReadUnitFile(files, name)
	return parseHeaders(content), err
}

// parseHeaders stops at a line that is no header. What follows, such as a licence's text, is not needed.
func parseHeaders(content []byte) textproto.MIMEHeader {
	fields, _ := textproto.NewReader(bufio.NewReader(bytes.NewReader(content))).ReadMIMEHeader()
	return fields
}

// readRecord returns the hash and the size that a RECORD claims for each file. A malformed one claims nothing.
func readRecord(content []byte) map[string][]string {
	reader := csv.NewReader(bytes.NewReader(content))
	reader.FieldsPerRecord = -1
	rows, _ := reader.ReadAll()
	claimed := map[string][]string{}
	for _, row := range rows {
		claimed[row[0]] = append(row, "", "")[1:3]
	}
	return claimed
}

// Inspect checks that a wheel is the release that it was published as.
func (Ecosystem) Inspect(pkg manifest.Package, files *treestore.Unit) ([]string, error) {
	if !isWheel(fileOf(pkg)) {
		return nil, nil
	}
	fields, err := readHeaders(files, infoFolder(files)+"/METADATA")
	if errors.Is(err, fs.ErrNotExist) {
		return nil, problem.Refuse("the wheel: it has no one .dist-info folder with METADATA")
	}
	name := fields.Get("Name")
	version := fields.Get("Version")
	if err == nil && (normalize(name) != pkg.Name || !sameVersion(publicPart(version), publicPart(pkg.Version))) {
		return nil, problem.Refuse("the wheel: it calls itself %s@%s", name, version).
			Hint("the index and the package disagree; choose another version")
	}
	return nil, err
}

func publicPart(version string) string {
	version, _, _ = strings.Cut(version, "+")
	return version
}

// startupHooks lists the files by which a wheel can run code without being imported.
func startupHooks(files *treestore.Unit) (hooks []string) {
	for name := range files.Names() {
		if hook := startupHook(name); hook != "" {
			hooks = append(hooks, hook)
		}
	}
	return hooks
}

// startupHook returns the name under which such a file is installed, and "" for any other.
func startupHook(name string) string {
	folder, base := path.Split(name)
	module, _, _ := strings.Cut(base, ".")
	inSite := folder == "" || slices.Contains([]string{"purelib", "platlib", "site-packages"}, path.Base(folder))
	customizers := []string{"sitecustomize", "usercustomize"}
	switch {
	case inSite && (path.Ext(base) == ".pth" || path.Ext(base) == ".start" || slices.Contains(customizers, module)):
		return base
	case slices.Contains(customizers, path.Base(folder)) && module == "__init__":
		return path.Base(folder) + "/" + base
	}
	return ""
}

func readEntryPoints(content []byte) entryPoints {
	points := entryPoints{}
	group := map[string]string{}
	for line := range strings.Lines(string(content)) {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "[") {
			group = map[string]string{}
			points[strings.Trim(line, "[] ")] = group
		} else if name, target, found := strings.Cut(line, "="); found && line[0] != '#' && line[0] != ';' {
			group[strings.TrimSpace(name)] = strings.TrimSpace(target)
		}
	}
	return points
}

// launcher starts the Python beside the script, so that an environment works at any path.
const launcher = "#!/bin/sh\n'''exec' \"${0%/*}/python\" \"$0\" \"$@\"\n' '''\n"

// commands returns the script for each entry point that is one. The interpreter's own names are not to be had.
func (points entryPoints) commands() map[string][]byte {
	scripts := map[string][]byte{}
	for _, group := range []string{"gui_scripts", "console_scripts"} {
		for name, target := range points[group] {
			target, _, _ = strings.Cut(target, "[")
			module, function, _ := strings.Cut(strings.ReplaceAll(target, " ", ""), ":")
			object, _, _ := strings.Cut(function, ".")
			if validName(name) && name != "python" && module != "" && object != "" && ecosystem.Only(module+function, "_.") {
				scripts[name] = fmt.Appendf(nil, "%simport sys\nfrom %s import %s\nif __name__ == \"__main__\":\n    sys.exit(%s())\n", launcher,
					module, object, function)
			}
		}
	}
	return scripts
}
