package pypi

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
)

// Overlay makes the repository's own projects importable, as an editable install does, but without running their build backends.
func (Ecosystem) Overlay(lock ecosystem.Lockfile, tree string) (map[string]ecosystem.File, error) {
	note, err := ecosystem.ReadNote[environmentNote](tree, noteFile)
	if err != nil {
		return nil, err
	}
	files := map[string]ecosystem.File{}
	var paths []string
	for _, folder := range note.Folders {
		p, err := readPyproject(lock, folder)
		if err != nil {
			return nil, err
		}
		// Relative, so that one snapshot serves every checkout.
		paths = append(paths,
			path.Join(strings.Repeat("../", strings.Count(note.Site, "/")+1), folder, p.importRoot(filepath.Join(lock.Dir, folder))))
		version := cmp.Or(p.Project.Version, p.Tool.Poetry.Version, "0")
		if validName(p.name()) && validVersion(version) && !slices.Contains(note.Installed, normalize(p.name())) {
			describeProject(files, note.Site, p, version)
		}
	}
	// A line that starts with "import" would be run.
	paths = slices.DeleteFunc(paths, func(line string) bool { return strings.ContainsAny(line, "\r\n") || !strings.HasPrefix(line, "..") })
	files[note.Site+"/_provgate_project.pth"] = ecosystem.Plain([]byte(strings.Join(paths, "\n") + "\n"))
	return files, nil
}

func describeProject(files map[string]ecosystem.File, site string, p *pyproject, version string) {
	info := strings.ReplaceAll(normalize(p.name()), "-", "_") + "-" + version + ".dist-info/"
	points := p.entryPoints()
	var listed, record []byte
	for group, targets := range ecosystem.InOrder(points) {
		listed = fmt.Appendf(listed, "[%s]\n", group)
		for name, target := range ecosystem.InOrder(targets) {
			listed = fmt.Appendf(listed, "%s = %s\n", name, target)
		}
	}
	for name, script := range points.commands() {
		files[venv+"/bin/"+name] = ecosystem.File{Content: script, Mode: 0o755}
	}
	for _, name := range []string{"METADATA", "INSTALLER", "entry_points.txt", "RECORD"} {
		record = fmt.Appendf(record, "%s%s,,\r\n", info, name)
	}
	for name, content := range map[string][]byte{
		"METADATA":  fmt.Appendf(nil, "Metadata-Version: 2.1\nName: %s\nVersion: %s\n", p.name(), version),
		"INSTALLER": installer, "entry_points.txt": listed, "RECORD": record,
	} {
		files[site+"/"+info+name] = ecosystem.Plain(content)
	}
}
