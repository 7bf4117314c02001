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
	"time"

	"github.com/go-json-experiment/json"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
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

var pythonsByPath ecosystem.Memo[[]string]

// installed lists the Pythons in order of preference: as on PATH, and then those of the version managers.
func installed() []string {
	found, _ := pythonsByPath.Do(os.Getenv("PATH"), func() ([]string, error) { return findPythons(), nil })
	return found
}

// findPythons runs nothing, not even a version manager's shim, since this is part of every start.
func findPythons() (found []string) {
	add := func(file string) {
		if _, err := os.Lstat(file); err != nil {
			return
		}
		if real, err := filepath.EvalSymlinks(file); err == nil && !slices.Contains(found, real) && ecosystem.IsUsersOwn(file) {
			found = append(found, real)
		}
	}
	searched := map[string]bool{}
	addManaged := func(versions, preferred string) {
		if searched[versions] || !filepath.IsAbs(versions) {
			return
		}
		searched[versions] = true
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
			addManaged(manager+"/versions", cmp.Or(os.Getenv("PYENV_VERSION"), ecosystem.FirstWord(global)))
			addManaged(manager+"/installs/python", "latest")
			continue
		}
		add(dir + "/python3")
		for minor := newestPython; minor >= oldestPython; minor-- {
			add(fmt.Sprint(dir, "/python3.", minor))
		}
	}
	for _, manager := range pythonManagers() {
		addManaged(filepath.Join(manager.Root, manager.Releases), "default")
	}
	return found
}

// wishedVersion returns the version in a folder's .python-version, if that is a plain one.
func wishedVersion(dir string) string {
	content, _ := ecosystem.ReadProjectFile(dir, versionFile, ecosystem.MaxDeclaring) // it is only a wish
	if version := ecosystem.FirstWord(content); ecosystem.IsPlainVersion(version) {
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
		command := exec.CommandContext(ctx, file, "-I", "-S", "-c", probeScript)
		// In the project, a version manager's shim would start whatever the project's files name.
		command.Dir = "/"
		output, err := command.Output()
		if err != nil {
			return nil, err
		}
		found := &interpreter{Executable: file}
		return found, json.Unmarshal(output, found)
	})
}

// chooseInterpreter returns the first Python that the project supports and wishes for. Another patch release will do.
func chooseInterpreter(dir, supported string) (*interpreter, error) {
	wishes := []ecosystem.RuntimeWish{supportWish("its lockfile", cmp.Or(supported, ">=3"))}
	if wished := wishedVersion(dir); wished != "" {
		wishes = append(wishes, lockfilesPin(versionFile, wished))
	}
	choice, err := pythonRuntime.Choose(wishes, func(file string) ecosystem.RuntimeRelease {
		if file == "" || (dir != "" && strings.HasPrefix(file, dir+"/")) {
			return ecosystem.RuntimeRelease{}
		}
		return describePython(file)
	})
	if err != nil {
		return nil, err
	}
	return probe(choice.Release.Program)
}
