package pypi

import (
	"bytes"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/filetree"
)

// A member is one of the repository's own projects.
type member struct {
	*pyproject
	lock   ecosystem.Lockfile
	folder string
}

func readMember(lock ecosystem.Lockfile, folder string) (member, error) {
	p, err := readPyproject(lock, folder)
	return member{p, lock, folder}, err
}

func readMembers(lock ecosystem.Lockfile, folders []string) (members []member, err error) {
	for _, folder := range folders {
		m, err := readMember(lock, folder)
		if err != nil {
			return nil, err
		}
		members = append(members, m)
	}
	return members, nil
}

func (m member) dir() string { return filepath.Join(m.lock.Dir, m.folder) }

// read returns nothing for a file that cannot be read, which is the backend's to complain of.
func (m member) read(name string) []byte {
	if !filetree.Exists(filepath.Join(m.dir(), name)) {
		return nil
	}
	data, _ := m.lock.ReadFile(path.Join(m.folder, name))
	return data
}

// setup returns the files that configure setuptools. Many a setup.cfg is only there for a linter.
func (m member) setup() []byte {
	if m.backend() != "setuptools" {
		return nil
	}
	config := m.read(setupConfig)
	if !bytes.Contains(config, []byte("[options")) && (m.name() != "" || !bytes.Contains(config, []byte("[metadata]"))) {
		config = nil
	}
	return slices.Concat(m.read(setupScript), config)
}

// backend returns the top module of the build backend.
func (m member) backend() string {
	switch {
	case m.BuildSystem != nil && m.BuildSystem.Backend != "":
		module, _, _ := strings.Cut(m.BuildSystem.Backend, ".")
		return module
	case m.Tool.Poetry.Name != "":
		return "poetry"
	}
	return "setuptools"
}

// isPackage reports whether the project's own tool would install it, and not only its dependencies.
func (m member) isPackage() bool {
	lockedByUV := m.lock.File == uvLock && !m.lock.Resolved
	switch {
	case m.Tool.UV.Package == false || m.Tool.Poetry.PackageMode == false:
		return false
	case m.BuildSystem == nil && lockedByUV && m.folder == ".":
		return m.Tool.UV.Package == true
	case m.BuildSystem == nil && m.Tool.UV.Package == nil && m.Tool.Poetry.Name == "":
		return len(m.setup()) > 0 || (!lockedByUV && m.Tool.Setuptools.Dynamic != nil)
	}
	return m.name() != "" || len(m.setup()) > 0 || dig(m.Tool.Flit, "metadata") != nil
}

// hasStaticDependencies reports whether pyproject.toml lists them all.
func (m member) hasStaticDependencies() bool {
	if m.backend() == "poetry" || len(m.Tool.Poetry.Dependencies) > 0 {
		return true
	}
	if m.Project.Name == "" {
		return !m.isPackage()
	}
	return !slices.Contains(m.Project.Dynamic, "dependencies") && !slices.Contains(m.Project.Dynamic, "optional-dependencies")
}

// plainRequirements are the backends that do nothing unless they are told to. Any other build requirement may be a plugin.
var plainRequirements = strings.Fields("setuptools wheel hatchling flit-core flit poetry-core poetry pdm-backend uv-build editables")

// needsBackend reports whether an editable install gives anything that Overlay does not.
func (m member) needsBackend() bool {
	isPlugin := func(required string) bool { return !slices.Contains(plainRequirements, nameIn(required)) }
	switch {
	case !m.isPackage():
		return false
	case m.name() == "", m.Project.Version+m.Tool.Poetry.Version == "", slices.ContainsFunc(m.buildRequirements(), isPlugin):
		return true
	}
	isEntryPoint := func(field string) bool { return strings.HasSuffix(field, "scripts") || field == "entry-points" }
	return slices.ContainsFunc(m.Project.Dynamic, isEntryPoint) || m.runsOwnCode() || !m.hasPlainLayout()
}

// runsOwnCode reports whether its build may do anything at all, such as compiling.
func (m member) runsOwnCode() bool {
	switch m.backend() {
	case "setuptools":
		compiles := m.requires("rust", "cython", "cffi")
		return compiles || len(m.read(setupScript)) > 0 || m.Tool.Setuptools.Extensions != nil || m.Tool.Setuptools.Commands != nil
	case "hatchling":
		return slices.ContainsFunc(m.hatchHooks(), func(name string) bool { return name != "vcs" && name != "version" })
	case "poetry":
		return m.Tool.Poetry.Build != nil
	case "pdm":
		return dig(m.Tool.PDM, "build", "custom-hook") != nil || dig(m.Tool.PDM, "build", "run-setuptools") == true ||
			len(m.read("pdm_build.py")) > 0
	case "flit_core", "uv_build":
		return false
	}
	return true
}

func (m member) hatchHooks() (names []string) {
	for _, hooks := range []any{dig(m.Tool.Hatch, "build", "hooks"), dig(m.Tool.Hatch, "build", "targets", "wheel", "hooks")} {
		names = append(names, keysOf(hooks)...)
	}
	return names
}

func keysOf(value any) (keys []string) {
	table, _ := value.(map[string]any)
	for key := range ecosystem.InOrder(table) {
		keys = append(keys, key)
	}
	return keys
}

// hasPlainLayout reports whether all that it installs are the modules in importRoot.
func (m member) hasPlainLayout() bool {
	root := path.Clean(m.importRoot(m.dir()))
	var roots []string
	switch m.backend() {
	case "setuptools":
		tool := m.Tool.Setuptools
		for name := range tool.PackageDir {
			if name != "" {
				return false
			}
		}
		if tool.Scripts != nil || tool.Data != nil || len(m.setup()) > 0 {
			return false
		}
		roots = textsOf(dig(tool.Packages, "find", "where"))
	case "hatchling":
		if bytes.Contains(m.read("hatch.toml"), []byte("[build")) {
			return false
		}
		isSpecial := func(key string) bool {
			return !slices.Contains([]string{"targets", "packages", "include", "exclude"}, key)
		}
		for _, table := range []any{dig(m.Tool.Hatch, "build"), dig(m.Tool.Hatch, "build", "targets", "wheel")} {
			if slices.ContainsFunc(keysOf(table), isSpecial) {
				return false
			}
			for _, folder := range textsOf(dig(table, "packages")) {
				roots = append(roots, path.Dir(path.Clean(folder)))
			}
		}
	case "poetry":
		for _, included := range m.Tool.Poetry.Packages {
			roots = append(roots, included.From)
		}
	case "pdm":
		roots = textsOf(dig(m.Tool.PDM, "build", "package-dir"))
	case "uv_build":
		if dig(m.Tool.UV.Backend, "data") != nil {
			return false
		}
		roots = textsOf(dig(m.Tool.UV.Backend, "module-root"))
	case "flit_core":
		return dig(m.Tool.Flit, "external-data") == nil
	}
	return !slices.ContainsFunc(roots, func(other string) bool { return path.Clean(other) != root })
}

// requires reports whether the name of a build requirement has one of the words in it.
func (m member) requires(words ...string) bool {
	return slices.ContainsFunc(m.buildRequirements(), func(required string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(nameIn(required), word) })
	})
}

// versionsByHistory reports whether its version may come from git.
func (m member) versionsByHistory() bool {
	if m.Project.Version != "" {
		return false
	}
	marks := []string{"scm", "vcs", "git-version", "versioning", "versioneer", "pbr"}
	setup := m.setup()
	return m.requires(marks...) || dig(m.Tool.PDM, "version", "source") == "scm" || bytes.Contains(setup, []byte("describe")) ||
		slices.ContainsFunc(marks, func(mark string) bool { return bytes.Contains(setup, []byte(mark)) })
}

// mayAskForMore reports whether the backend may want packages that buildRequirements does not know.
func (m member) mayAskForMore() bool {
	if m.backend() != "setuptools" {
		// maturin asks only for a Rust of its own, and would want the crates before it answers.
		return m.runsOwnCode() && m.backend() != "maturin"
	}
	// An old setuptools asks for wheel.
	isCapped := func(required string) bool {
		return nameIn(required) == "setuptools" && (strings.ContainsAny(required, "<~") || strings.Contains(required, "=="))
	}
	return bytes.Contains(m.setup(), []byte("setup_requires")) || slices.ContainsFunc(m.buildRequirements(), isCapped)
}

// nameIn returns the name that a requirement starts with.
func nameIn(required string) string {
	required = strings.TrimSpace(required)
	return normalize(required[:strings.IndexAny(required+" ", " \t[(<>=!~;@")])
}
