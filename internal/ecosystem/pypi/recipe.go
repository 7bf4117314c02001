package pypi

import (
	"cmp"
	"errors"
	"io/fs"
	"regexp"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
)

func wheelRecipe(marker string) ecosystem.Recipe {
	return ecosystem.Recipe{
		Marker: marker, Outputs: "*.whl", Requires: buildRequires, Hints: buildHints,
		Script: `python -m pip wheel --quiet --no-deps --no-index --no-build-isolation --wheel-dir "$OUT" .`,
	}
}

// buildRequires reads PEP 518's table, which has a default.
func buildRequires(dir string, limit int64) ([]string, error) {
	var declared struct {
		System struct{ Requires []string } `toml:"build-system"`
	}
	content, err := ecosystem.ReadProjectFile(dir, "pyproject.toml", limit)
	if err == nil {
		err = ecosystem.DecodeTOML(content, &declared)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, problem.Fail("pyproject.toml: %w", err)
	}
	if declared.System.Requires == nil {
		return []string{"setuptools>=70.1"}, nil // which needs no package wheel
	}
	return declared.System.Requires, nil
}

// generators maps the names that backends give themselves in a wheel to those of their packages.
var generators = map[string]string{"flit": "flit-core", "bdist_wheel": "wheel", "uv": "uv-build"}

func buildHints(member func(string) []byte) (string, map[string]string) {
	generator := regexp.MustCompile(`(?m)^Generator: ([\w-]+) \(?([\w.]+)`).FindStringSubmatch(string(member("*.dist-info/WHEEL")))
	if generator == nil {
		return "", nil
	}
	return "", map[string]string{cmp.Or(generators[generator[1]], strings.ToLower(generator[1])): generator[2]}
}
