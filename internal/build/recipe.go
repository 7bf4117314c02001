package build

import (
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
)

// A usual is the default recipe for one kind of project. $OUT is an empty folder.
type usual struct{ marker, ending, script, outputs string }

var usuals = []usual{
	{"package.json", ".tgz", `npm run --if-present build && npm pack --loglevel=warn --pack-destination "$OUT"`, "*.tgz"},
	{"pyproject.toml", ".whl", wheelScript, "*.whl"},
	{"setup.py", ".whl", wheelScript, "*.whl"},
	{"go.mod", "", `CGO_ENABLED=0 go build -trimpath -o "$OUT/" ./...`, "*"},
	{"Cargo.toml", "", `cargo install --locked --offline --no-track --path . --root "$OUT"`, "bin/*"},
}

const wheelScript = `python -m pip wheel --quiet --no-deps --no-index --no-build-isolation --wheel-dir "$OUT" .`

// A plan is a recipe with its defaults filled in.
type plan struct {
	policy.Recipe
	// isDefault says that Outputs lie in $OUT. ownPackages is false where the build needs only Requires.
	isDefault, ownPackages bool
}

// readPlan reads the recipe in dir. Where a folder is of several kinds, the name of the artifact that is wanted may choose one.
func readPlan(dir, wanted string, limit int64) (p plan, err error) {
	content, err := ecosystem.ReadProjectFile(dir, policy.RecipeFile, limit)
	if err == nil {
		p.Recipe, err = policy.ParseRecipe(content)
	} else if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	p.ownPackages = true
	if err != nil || len(p.Command) > 0 {
		return p, err
	}
	fitting := slices.DeleteFunc(slices.Clone(usuals), func(u usual) bool { return !filetree.Exists(filepath.Join(dir, u.marker)) })
	fitting = slices.CompactFunc(fitting, func(a, b usual) bool { return a.script == b.script })
	if named := slices.IndexFunc(fitting, func(u usual) bool { return wanted != "" && u.ending == archiveEnding(wanted) }); named >= 0 {
		fitting = fitting[named : named+1]
	}
	if len(fitting) != 1 {
		cause := "it has no package.json, pyproject.toml, go.mod or Cargo.toml"
		if len(fitting) > 1 {
			cause = "it has both " + fitting[0].marker + " and " + fitting[1].marker
		}
		return p, problem.Fail("nothing says how to build this folder: %s", cause).
			Hint(`commit a %s with command = ["make"] and outputs = ["out/*"]`, policy.RecipeFile)
	}
	p.isDefault = true
	p.Command = []string{"sh", "-ec", fitting[0].script}
	p.Outputs = []string{fitting[0].outputs}
	if p.ownPackages = fitting[0].script != wheelScript; !p.ownPackages && len(p.Requires) == 0 {
		p.Requires, err = buildRequires(dir, limit)
	}
	return p, err
}

func archiveEnding(name string) string {
	if ending := filepath.Ext(name); ending == ".tgz" || ending == ".whl" {
		return ending
	}
	return ""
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

// pinned narrows the source's own requirements to the versions that an artifact says it was built with. It adds no other package.
func pinned(requires []string, versions map[string]string) []string {
	narrowed := slices.Clone(requires)
	for _, name := range slices.Sorted(maps.Keys(versions)) {
		declared := slices.ContainsFunc(requires, func(requirement string) bool {
			return policy.Hyphenate(requirement[:strings.IndexAny(requirement+" ", " <>=!~;[(@")]) == policy.Hyphenate(name)
		})
		if declared && ecosystem.Only(versions[name], ".+!") {
			narrowed = append(narrowed, policy.Hyphenate(name)+"=="+versions[name])
		}
	}
	return narrowed
}
