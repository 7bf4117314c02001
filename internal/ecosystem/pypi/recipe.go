package pypi

import (
	"cmp"
	"errors"
	"io/fs"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/text"
)

func wheelRecipe(marker string) ecosystem.Recipe {
	return ecosystem.Recipe{
		Marker: marker, Outputs: "*.whl", Requires: buildRequires, Hints: buildHints,
		Script: `python -m pip wheel --quiet --no-deps --no-index --no-build-isolation --wheel-dir "$OUT" .`,
	}
}

// A buildSystem is the table of PEP 517 and PEP 518. A project may leave out any part of it.
type buildSystem struct {
	Requires    []string
	Backend     string   `toml:"build-backend"`
	BackendPath []string `toml:"backend-path"`
}

// parseBuildSystem takes the result of reading a pyproject.toml, which need not exist.
func parseBuildSystem(content []byte, err error) (buildSystem, error) {
	var declared struct {
		System buildSystem `toml:"build-system"`
	}
	if err == nil {
		err = ecosystem.DecodeTOML(text.TrimBOM(content), &declared)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return buildSystem{}, problem.Fail("pyproject.toml: %w", err)
	}
	return declared.System, nil
}

func buildRequires(dir string, limit int64) ([]string, error) {
	system, err := parseBuildSystem(ecosystem.ReadProjectFile(dir, pyprojectFile, limit))
	if err == nil && system.Requires == nil {
		return []string{"setuptools>=70.1"}, nil // which needs no package wheel
	}
	return system.Requires, err
}

// generators maps the names that backends give themselves in a wheel to those of their packages.
var generators = map[string]string{"flit": "flit-core", "bdist_wheel": "wheel", "uv": "uv-build"}

var generatorLine = text.Pattern(`(?m)^Generator: (\w[\w-]*) \(?(\d[\w.]*)`)

// generatorOf reads a wheel's WHEEL, and returns the version of the package that wrote it, by its name.
func generatorOf(wheel []byte) map[string]string {
	generator := generatorLine().FindStringSubmatch(string(wheel))
	if generator == nil {
		return nil
	}
	return map[string]string{cmp.Or(generators[generator[1]], strings.ToLower(generator[1])): generator[2]}
}

func buildHints(member func(string) []byte) (string, map[string]string) {
	return "", generatorOf(member("*.dist-info/WHEEL"))
}
