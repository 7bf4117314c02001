// Package pypi is the Python ecosystem: five kinds of lockfile, the simple
// index, and a virtual environment composed from wheels.
//
// Other packages reach it through package all. Wheels are installed without running any of their code. A source
// distribution must be built, which is a sealed step.
package pypi

import (
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/manifest"
)

// Ecosystem implements ecosystem.Ecosystem.
type Ecosystem struct{ ecosystem.Defaults }

// Name returns the purl type.
func (Ecosystem) Name() string { return "pypi" }

const (
	uvLock        = "uv.lock"
	poetryLock    = "poetry.lock"
	standardLock  = "pylock.toml"
	pipenvLock    = "Pipfile.lock"
	pyprojectFile = "pyproject.toml"
	setupScript   = "setup.py"
	setupConfig   = "setup.cfg"
	venv          = ".venv"
	// frontDir has the commands that come before all others on PATH.
	frontDir = venv + "/provgate"
)

// requirementsFiles all count, wherever one of them is the lockfile: tests need what the later ones list.
var requirementsFiles = []string{
	"requirements.txt", "requirements-dev.txt", "requirements_dev.txt", "dev-requirements.txt", "requirements-test.txt",
	"test-requirements.txt",
}

var traits = ecosystem.Traits{
	Lockfiles: append([]string{uvLock, poetryLock, standardLock, pipenvLock}, requirementsFiles...),
	Declaring: []string{pyprojectFile, "Pipfile", "requirements*.in", "requirements*.txt"},
	Carry:     ecosystem.Carry{Settings: []string{uvSettingsFile, versionFile}, Marks: []string{"src/", "src/__init__.py"}},
	Tools:     []string{"uv", "poetry", "pipenv"},
	Programs:  strings.Fields("python pypy pip uvx pytest tox nox hatch pdm coverage mypy ruff"),
	Hooks:     preCommitHooks,
	Follow:    follow,
	Resolver:  resolver{},
	Toolbox:   toolbox{},
	Runtime:   &pythonRuntime,
	Install:   install,
	Installed: venv,
	Upward:    []string{venv},
	// The user site, for a Python that is started without PYTHONUSERBASE, and the environments of pipx and pipenv.
	InHome:   []string{".local/lib", ".local/pipx", ".local/share/pipx", ".local/share/virtualenvs"},
	Editing:  editing,
	Refusals: ecosystem.ProblemJSON,
	Alone:    &alone,
	Runners:  parseRunner,

	Standalone: &standalone,

	Respelled:      []string{".whl"},
	GeneratedMarks: []string{"pyvenv.cfg"},
	PrefixMarks:    []string{"pyvenv.cfg", "conda-meta", "lib/python3*/os.py"},
	Variables:      []string{"PYENV_ROOT", "PYENV_VERSION"},
	Recipes:        []ecosystem.Recipe{wheelRecipe(pyprojectFile), wheelRecipe("setup.py")},
	Rebuilding:     &rebuilding,
	Stocking:       stocking,
	Mirror: ecosystem.Mirror{
		Path: "/pypi/simple", Clients: mirrorClients, Explain: explain, Told: told, Refusal: refusal, PathOfFile: pathOfFile,
	},

	Shims: shims,

	Describe: aboutArchive,

	Comparing: &comparing,
}

// Traits implements ecosystem.Ecosystem.
func (Ecosystem) Traits() *ecosystem.Traits { return &traits }

var normalize = policy.Hyphenate

func validName(name string) bool {
	return name != "" && ecosystem.Only(name, "-_.") && strings.Trim(name, "-_.") == name
}

func validVersion(version string) bool {
	return version != "" && ecosystem.Only(version, ".+!-_")
}

// filePin returns one file of a release. The file's name or its digest may be unknown.
func filePin(name, version, file string, digest manifest.Digest) *ecosystem.Pin {
	pin := &ecosystem.Pin{
		Package: manifest.Package{Name: name, Version: version, Digest: digest}, Registry: true, Foreign: true, Dispensable: true,
	}
	nameFile(pin, file)
	if file == "" {
		pin.PURL = ecosystem.PURL("pypi", name, version, "checksum", string(digest))
	}
	return pin
}

func nameFile(pin *ecosystem.Pin, file string) {
	pin.File = file
	pin.PURL = ecosystem.PURL("pypi", pin.Name, pin.Version, "file_name", file)
}

// fileOf returns an artifact's file name. That of a commit is empty.
func fileOf(pkg manifest.Package) string {
	if pkg.File != "" || strings.HasPrefix(pkg.URL, "git+") {
		return pkg.File
	}
	return baseOf(pkg.URL)
}

func baseOf(address string) string {
	address, _, _ = strings.Cut(address, "#")
	address, _, _ = strings.Cut(address, "?")
	base := path.Base(strings.TrimPrefix(address, "file:"))
	if unescaped, err := url.PathUnescape(base); err == nil {
		return unescaped
	}
	return base
}

func isWheel(file string) bool { return strings.HasSuffix(file, ".whl") }

var sourceEndings = []string{".tar.gz", ".zip", ".tgz", ".tar"}

func isSource(file string) bool {
	return file == "" || slices.ContainsFunc(sourceEndings, func(ending string) bool { return strings.HasSuffix(file, ending) })
}

// versionOf reads the version in the name of one of a project's files, or gives "".
func versionOf(name, file string) string {
	if version := versionPart(name, file); validVersion(version) {
		return version
	}
	return ""
}

func versionPart(name, file string) string {
	if isWheel(file) || strings.HasSuffix(file, ".egg") {
		return strings.ReplaceAll(append(strings.Split(file, "-"), "")[1], "_", "-")
	}
	for _, ending := range append([]string{".tar.bz2", ".tar.xz"}, sourceEndings...) {
		file = strings.TrimSuffix(file, ending)
	}
	for i, r := range file {
		if r == '-' && normalize(file[:i]) == name {
			return file[i+1:]
		}
	}
	return ""
}

func sameVersion(a, b string) bool {
	return a == b || (a != "" && b != "" && policy.CompareVersions("pypi", a, b) == 0)
}
