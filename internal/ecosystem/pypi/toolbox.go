package pypi

import (
	"bytes"
	"cmp"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/treestore"
)

// A toolbox implements ecosystem.Toolbox. A tool is an environment of its own, and its Spec is a requirement.
type toolbox struct{}

// toolDir has a tool's own commands.
const toolDir = venv + "/tool"

func (toolbox) Wanted(lock ecosystem.Lockfile) (pins []ecosystem.ToolPin) {
	if lock.File == "" {
		return nil
	}
	declared := lock.Others[pyprojectFile]
	want := func(program, file, required string, usesIt bool) {
		if (required != "" && !isInstalled(program, required)) || (usesIt && ecosystem.Program(program) == "") {
			pins = append(pins, ecosystem.ToolPin{Program: program, File: cmp.Or(file, lock.File), Spec: program + required, Spare: true})
		}
	}
	declares := func(table string) bool { return lock.Declared && bytes.Contains(declared, []byte("[tool."+table)) }
	if lock.File != poetryLock {
		file, required := requiredUV(lock)
		want("uv", file, required, lock.File == uvLock || declares("uv"))
	}
	if lock.File != uvLock {
		file, required := requiredPoetry(declared)
		want("poetry", file, required, lock.File == poetryLock || declares("poetry]") || declares("poetry."))
	}
	return pins
}

// requiredUV returns the specifiers that uv's version must meet, and the file that has them.
func requiredUV(lock ecosystem.Lockfile) (file, specifiers string) {
	const setting = "required-version"
	file = uvSettingsFile
	keys := []string{setting}
	data, err := lock.ReadFile(file)
	if err != nil {
		file = pyprojectFile
		keys = []string{"tool", "uv", setting}
		data = lock.Others[file]
	}
	return requiredIn(file, data, keys...)
}

func requiredPoetry(declared []byte) (file, specifiers string) {
	return requiredIn(pyprojectFile, declared, "tool", "poetry", "requires-poetry")
}

func requiredIn(file string, data []byte, keys ...string) (string, string) {
	var settings map[string]any
	if !bytes.Contains(data, []byte(keys[len(keys)-1])) || ecosystem.DecodeTOML(data, &settings) != nil {
		return "", ""
	}
	if specifiers := specifiersOf(textOf(dig(settings, keys...))); specifiers != "" {
		return file, specifiers
	}
	return "", ""
}

// isInstalled reports whether the program on PATH is known to meet the specifiers.
func isInstalled(program, specifiers string) bool {
	version := installedVersion(program)
	_, err := parseRequirement(program + specifiers)
	return err == nil && ecosystem.Only(specifiers, "<>=!~.,*+") && version != "" && satisfies(version, specifiers)
}

// installedVersion reads what a program's installer has left beside it, since nothing is run at a start. It may give "".
func installedVersion(program string) string {
	file := ecosystem.Program(program)
	if file == "" {
		return ""
	}
	prefix := filepath.Dir(filepath.Dir(file))
	if program == "uv" {
		if version := versionOnReceipt(file); version != "" {
			return version
		}
	}
	for _, pattern := range []string{"conda-meta/" + program + "-[0-9]*.json", "lib/python3*/*-packages/" + program + "-[0-9]*.dist-info"} {
		if matches, _ := fs.Glob(os.DirFS(prefix), pattern); len(matches) == 1 { // the patterns are sound
			return strings.Split(strings.TrimSuffix(path.Base(matches[0]), ".dist-info"), "-")[1]
		}
	}
	// Homebrew, mise and asdf have a folder for each version.
	_, below, _ := strings.Cut(file, "/"+program+"/")
	if version, _, _ := strings.Cut(below, "/"); version != "" && strings.Trim(version, "0123456789.") == "" {
		return version
	}
	return ""
}

// versionOnReceipt reads the note of uv's own installer, if that is about this file.
func versionOnReceipt(file string) string {
	var receipt struct {
		Prefix  string `json:"install_prefix"`
		Version string `json:"version"`
	}
	data, err := os.ReadFile(ecosystem.InConfigHome("uv/uv-receipt.json"))
	if err != nil || json.Unmarshal(data, &receipt) != nil {
		return ""
	}
	if dir := filepath.Dir(file); dir != receipt.Prefix && dir != receipt.Prefix+"/bin" {
		return ""
	}
	return receipt.Version
}

func (toolbox) Read(tool ecosystem.Lockfile) (*ecosystem.Request, error) {
	required, err := parseRequirement(string(tool.Data))
	if err != nil || required.name != tool.Tool || required.address+required.marker != "" || len(required.extras) > 0 {
		return nil, tool.Unusable(tool.File, problem.Fail("it asks for %q, which names no versions of %s", tool.Data, tool.Tool))
	}
	python, err := chooseInterpreter(tool.Dir, "")
	if err != nil {
		return nil, err
	}
	l := &lock{file: tool, project: &pyproject{}, plan: plan{Tool: tool.Tool}}
	l.open = &openRequirements{wanted: []wanted{{requirement: required}}, options: []string{"--only-binary " + tool.Tool}}
	request, err := l.request()
	if err != nil {
		return nil, err
	}
	request.Key = tool.ToolKey(python.ABI)
	request.Name = tool.Tool
	return request, nil
}

// Use puts only the tool's own commands on PATH, and not its Python or those of its dependencies.
func (toolbox) Use(dir, tree string) ecosystem.Use {
	return withInterpreter(tree, ecosystem.Use{First: []string{dir + "/" + toolDir}})
}

func addToolCommands(tree *treestore.Draft, tool string) {
	switch tool {
	case "uv":
		tree.Symlink(toolDir+"/uv", "../bin/uv")
		tree.Symlink(toolDir+"/uvx", "../bin/uvx")
	case "poetry":
		// Through a link, its launcher would not find its Python.
		tree.Write(toolDir+"/poetry", 0o755, []byte("#!/bin/sh\nexec \"${0%/*/*}/bin/poetry\" \"$@\"\n"))
	}
}
