package pypi

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
)

//go:embed probe.py
var probeScript string

// An interpreter is one of the host's Pythons, in its own words.
type interpreter struct {
	Executable string `json:"executable"`
	Prefix     string `json:"prefix"`
	// Library is the folder below lib, like python3.12.
	Library string `json:"library"`
	ABI     string `json:"abi"`
	Glibc   string `json:"glibc"`
	// Pip is the folder of its pip, if it has one.
	Pip     string            `json:"pip"`
	Markers map[string]string `json:"markers"`
}

func (i *interpreter) version() string { return i.Markers["python_full_version"] }

// The minor versions whose programs are looked for by name.
const oldestPython, newestPython = 8, 17

// installed lists the Pythons in order of preference: as on PATH, and then those that uv manages.
// Nothing is run, not even a version manager's shim, since this is part of every start.
var installed = sync.OnceValue(func() (found []string) {
	add := func(file string) {
		if _, err := os.Lstat(file); err != nil {
			return
		}
		if real, err := filepath.EvalSymlinks(file); err == nil {
			found = ecosystem.AppendNew(found, real)
		}
	}
	addManaged := func(versions, preferred string) {
		add(filepath.Join(versions, preferred, "bin/python3"))
		entries, _ := os.ReadDir(versions)
		slices.SortFunc(entries, func(a, b os.DirEntry) int { return policy.CompareVersions("maven", b.Name(), a.Name()) })
		for _, entry := range entries {
			add(filepath.Join(versions, entry.Name(), "bin/python3"))
		}
	}
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		// A virtual environment's python is whatever the last command left there.
		if _, err := os.Lstat(dir + "/../pyvenv.cfg"); err == nil || !filepath.IsAbs(dir) {
			continue
		}
		manager := filepath.Dir(dir)
		if filepath.Base(dir) == "shims" {
			global, _ := os.ReadFile(manager + "/version")
			addManaged(manager+"/versions", cmp.Or(os.Getenv("PYENV_VERSION"), firstWord(global)))
			addManaged(manager+"/installs/python", "latest")
			continue
		}
		add(dir + "/python3")
		for minor := newestPython; minor >= oldestPython; minor-- {
			add(fmt.Sprint(dir, "/python3.", minor))
		}
	}
	addManaged(cmp.Or(os.Getenv("UV_PYTHON_INSTALL_DIR"), ecosystem.InHome(".local/share/uv/python")), "default")
	return found
})

func firstWord(content []byte) string {
	for line := range strings.Lines(string(content)) {
		if fields := strings.Fields(line); len(fields) > 0 && fields[0][0] != '#' {
			return fields[0]
		}
	}
	return ""
}

// wishedVersion returns the version in a folder's .python-version, if that is a plain one.
func wishedVersion(dir string) string {
	content, _ := ecosystem.ReadProjectFile(dir, ".python-version", maxPyproject) // it is only a wish
	if version := firstWord(content); strings.Trim(version, "0123456789.") == "" {
		return version
	}
	return ""
}

// Platform changes whenever another interpreter might be chosen.
func (Ecosystem) Platform(dir string) string {
	platform := wishedVersion(dir)
	for _, file := range installed() {
		platform += " " + ecosystem.Identity(file)
	}
	return platform
}

var probes ecosystem.Memo[*interpreter]

func probe(file string) (*interpreter, error) {
	return probes.Do(file, func() (*interpreter, error) {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		// Isolated and without site, so that no package's .pth file runs.
		output, err := exec.CommandContext(ctx, file, "-I", "-S", "-c", probeScript).Output()
		if err != nil {
			return nil, err
		}
		found := &interpreter{Executable: file}
		return found, json.Unmarshal(output, found)
	})
}

// chooseInterpreter returns the first Python that the project supports and wishes for. Another patch release will do.
func chooseInterpreter(dir, supported string) (*interpreter, error) {
	wished := wishedVersion(dir)
	parts := strings.Split(wished, ".")
	var seen []string
	for _, prefix := range slices.Compact([]string{wished, strings.Join(parts[:min(len(parts), 2)], ".")}) {
		seen = nil
		for _, file := range installed() {
			if dir != "" && strings.HasPrefix(file, dir+"/") {
				continue
			}
			found, err := probe(file)
			if err != nil {
				continue
			}
			seen = append(seen, found.version())
			if satisfies(found.version(), supported) && (prefix == "" || strings.HasPrefix(found.version()+".", prefix+".")) {
				return found, nil
			}
		}
	}
	wanted := supported
	if wished != "" {
		wanted = wished + " (in .python-version)"
	}
	return nil, problem.Fail("%w the Python packages: they need Python %s, and this machine has %s", ecosystem.ErrUnusable,
		cmp.Or(wanted, "3"), cmp.Or(strings.Join(seen, ", "), "none")).
		Hint("install one that fits, on PATH or with: uv python install")
}
