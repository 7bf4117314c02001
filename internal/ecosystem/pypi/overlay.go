package pypi

import (
	"cmp"
	"fmt"
	"path"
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
	members, err := readMembers(lock, note.Folders)
	if err != nil {
		return nil, err
	}
	for _, m := range members {
		version := cmp.Or(m.Project.Version, m.Tool.Poetry.Version, "0")
		if validName(m.name()) && validVersion(version) && !slices.Contains(note.Installed, normalize(m.name())) {
			describeProject(files, note.Site, m.pyproject, version)
		}
	}
	files[note.Site+pathsFile] = ecosystem.Plain([]byte(importPaths(note.Site, members)))
	addSelector(files, members)
	return files, nil
}

const pathsFile = "/_provgate_project.pth"

// importPaths returns lines for pathsFile. They are relative, so that one snapshot serves every checkout.
func importPaths(site string, members []member) (lines string) {
	for _, m := range members {
		line := path.Join(strings.Repeat("../", strings.Count(site, "/")+1), m.folder, m.importRoot(m.dir()))
		// A line that starts with "import" would be run.
		if !strings.ContainsAny(line, "\r\n") && strings.HasPrefix(line, "..") {
			lines += line + "\n"
		}
	}
	return lines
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
