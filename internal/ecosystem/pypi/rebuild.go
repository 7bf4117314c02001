package pypi

import (
	"cmp"
	_ "embed"
	"io/fs"
	"path"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
)

var rebuilding = ecosystem.Rebuilding{
	Artifacts: "*",
	Rank:      rebuildRank,
	Claims:    releaseClaims,
	Declared:  declaredIn,
	Scripts:   rebuildScripts,
}

func isPureWheel(file string) bool { return strings.HasSuffix(file, "-none-any.whl") }

// rebuildRank puts a native wheel before the sdist. People install the wheel, so a verdict on the sdist would mislead them.
func rebuildRank(file string) int {
	switch {
	case isPureWheel(file) && strings.Contains(file, "py3-"):
		return 0
	case isPureWheel(file):
		return 1
	case isWheel(file):
		return 2
	case strings.HasSuffix(file, ".tar.gz"):
		return 3
	}
	return -1
}

// rebuildFunctions are what every recipe starts with. They call a backend directly, so a build needs no package but its own.
//
//go:embed rebuild.sh
var rebuildFunctions string

func rebuildScripts(c ecosystem.Checkout) ([]ecosystem.BuildScript, error) {
	if isWheel(c.File) && !isPureWheel(c.File) {
		return nil, problem.Fail("%s is a wheel with native code, whose bytes depend on a compiler and libraries that its source does not name",
			c.File).Hint("if the release has a source distribution, rebuild that: add ?file_name=NAME.tar.gz to the purl")
	}
	system, err := parseBuildSystem(fs.ReadFile(c.Files, path.Join(c.Folder, pyprojectFile)))
	if err != nil {
		return nil, err
	}
	if system.Requires == nil {
		system.Requires = []string{"setuptools>=40.8.0"} // pip's default, which is old enough for the day of any release
	}
	for _, required := range system.Requires {
		if _, err := parseRequirement(required); err != nil {
			return nil, problem.Fail("pyproject.toml: %w", err)
		}
	}
	backend := shellescape.QuoteCommand(append([]string{cmp.Or(system.Backend, "setuptools.build_meta:__legacy__")}, system.BackendPath...))
	if !isWheel(c.File) {
		script := prepareBuild(c, system, nil) + `build sdist "$OUT" ` + backend + "\n"
		return []ecosystem.BuildScript{{What: "build the sdist", Text: script}}, nil
	}
	wheel := `build wheel "$OUT" ` + backend + "\n"
	// An sdist may leave files out, and has no git history, so its wheel can be another.
	sdist := `build sdist "$work/sdist" ` + backend + "\n" +
		`tar -xzf "$work"/sdist/*.tar.gz -C "$work/unpacked" --strip-components 1` + "\n" +
		`cd "$work/unpacked"` + "\n"
	narrowed := prepareBuild(c, system, c.Tools)
	return []ecosystem.BuildScript{
		{What: "build the wheel", Text: narrowed + wheel},
		{What: "build the sdist, and the wheel from that", Text: narrowed + sdist + wheel},
	}, nil
}

// prepareBuild returns the lines that install what the source requires, and enter the package's folder.
func prepareBuild(c ecosystem.Checkout, system buildSystem, tools map[string]string) string {
	lines := []string{rebuildFunctions}
	for name, version := range ecosystem.InOrder(tools) {
		if validName(name) && validVersion(version) {
			lines = append(lines, "echo "+shellescape.Quote(name+"=="+version)+` >>"$work/constraints"`)
		}
	}
	if len(system.Requires) > 0 {
		lines = append(lines, "install "+shellescape.QuoteCommand(system.Requires))
	}
	if slices.ContainsFunc(system.Requires, readsTags) {
		lines = append(lines, "git describe --tags --exact-match >/dev/null 2>&1 || git tag --force "+shellescape.Quote("v"+c.Version))
	}
	return strings.Join(append(lines, "cd "+shellescape.Quote("./"+c.Folder), ""), "\n")
}

// readsTags reports whether a build requirement takes the version from git. A commit that has no tag is then given the release's.
func readsTags(required string) bool {
	return slices.Contains(strings.Fields(`setuptools-scm setuptools-git-versioning hatch-vcs flit-scm pdm-backend pbr versioneer versioningit
		poetry-dynamic-versioning uv-dynamic-versioning`), nameIn(required))
}
