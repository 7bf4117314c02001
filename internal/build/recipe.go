package build

import (
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
)

var usuals = all.Collect(func(t *ecosystem.Traits) []ecosystem.Recipe { return t.Recipes })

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
	fitting := slices.DeleteFunc(slices.Clone(usuals), func(u ecosystem.Recipe) bool { return !filetree.Exists(filepath.Join(dir, u.Marker)) })
	fitting = slices.CompactFunc(fitting, func(a, b ecosystem.Recipe) bool { return a.Script == b.Script })
	buildsWanted := func(u ecosystem.Recipe) bool {
		return archiveRecipe(u.Outputs).Outputs == archiveRecipe(wanted).Outputs
	}
	if named := slices.IndexFunc(fitting, buildsWanted); wanted != "" && named >= 0 {
		fitting = fitting[named : named+1]
	}
	if len(fitting) != 1 {
		cause := "it has no package.json, pyproject.toml, go.mod or Cargo.toml"
		if len(fitting) > 1 {
			cause = "it has both " + fitting[0].Marker + " and " + fitting[1].Marker
		}
		return p, problem.Fail("nothing says how to build this folder: %s", cause).
			Hint(`commit a %s with command = ["make"] and outputs = ["out/*"]`, policy.RecipeFile)
	}
	p.isDefault = true
	p.Command = []string{"sh", "-ec", fitting[0].Script}
	p.Outputs = []string{fitting[0].Outputs}
	if p.ownPackages = fitting[0].Requires == nil; !p.ownPackages && len(p.Requires) == 0 {
		p.Requires, err = fitting[0].Requires(dir, limit)
	}
	return p, err
}

// archiveRecipe returns the recipe that builds archives with this name's ending. For any other file it is empty.
func archiveRecipe(name string) ecosystem.Recipe {
	for _, usual := range usuals {
		if usual.Hints != nil && usual.Outputs == "*"+filepath.Ext(name) {
			return usual
		}
	}
	return ecosystem.Recipe{}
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
