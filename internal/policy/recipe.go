package policy

import (
	"bytes"
	"errors"
	"io/fs"
	"path"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/text"
)

// RecipeFile is a request like any file of a project. It shares the policy's syntax, and grants nothing.
const RecipeFile = "provgate.build.hcl"

// A Recipe says how a project is built. What it leaves out comes from the defaults for the kind of project.
type Recipe struct {
	Command []string `json:"command"`
	// Outputs are patterns, and Inputs paths, from the recipe's folder.
	Outputs []string `json:"outputs"`
	Inputs  []string `json:"inputs,omitempty"`
	Image   string   `json:"image,omitzero"`
	// Requires are the Python packages that build a wheel.
	Requires []string `json:"requires,omitempty"`
}

// ParseRecipe reports each mistake with its line.
func ParseRecipe(content []byte) (r Recipe, err error) {
	if bytes.IndexByte(content, 0) >= 0 {
		return r, notText(RecipeFile)
	}
	top, err := document(RecipeFile, text.Unix(content))
	if err != nil {
		return r, err
	}
	paths := func(into *[]string) func(string) error {
		return func(name string) error {
			if name = path.Clean(name); !fs.ValidPath(name) || name == "." || !doublestar.ValidatePattern(name) {
				return problem.Fail("%q is not a path inside the recipe's folder", name).Hint(`write it like "out/*.tgz"`)
			}
			return collect(into)(name)
		}
	}
	hasCommand := top.list("command", collect(&r.Command))
	top.list("outputs", paths(&r.Outputs))
	top.list("inputs", paths(&r.Inputs))
	top.list("requires", func(requirement string) error {
		if strings.ContainsAny(requirement, "\r\n") || strings.HasPrefix(strings.TrimSpace(requirement), "-") {
			return problem.Fail("%q is not a requirement", requirement).Hint(`write it like "hatchling==1.27.0"`)
		}
		return collect(&r.Requires)(requirement)
	})
	top.text("image", set(&r.Image))
	top.done()
	if len(*top.mistakes) == 0 && (hasCommand != (len(r.Command) > 0) || hasCommand != (len(r.Outputs) > 0)) {
		top.fail(top.at, errors.New("command and outputs go together, and neither can be empty"))
	}
	return r, top.report()
}
