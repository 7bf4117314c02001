package published

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/text"
)

// A way is one recipe, with a few words for it.
type way struct {
	what     string
	shortcut bool
	policy.Recipe
}

// infer returns the ways to build a commit, the cheapest first.
func (f *search) infer(ctx context.Context, found find) (ways []way, err error) {
	files, err := f.files(ctx, found.commit)
	if err != nil {
		return nil, err
	}
	defer files.Close()
	a := f.artifact
	rebuilding := a.Ecosystem.Traits().Rebuilding
	scripts, err := rebuilding.Scripts(ecosystem.Checkout{
		Files: files, Folder: found.Folder, Name: a.Name, Version: a.Version, File: a.File, Released: a.Published, Tools: f.claims.Tools,
	})
	for _, script := range scripts {
		recipe := policy.Recipe{Command: []string{"sh", "-ec", script.Text}, Outputs: []string{rebuilding.Artifacts}}
		ways = append(ways, way{what: script.What, shortcut: script.Shortcut, Recipe: recipe})
	}
	if err == nil && len(ways) == 0 {
		err = problem.Fail("nothing in the folder %s says how to build it", found.Folder)
	}
	return ways, err
}

// readRecipe reads one that the user has edited.
func readRecipe(s *session.Session, name string) ([]way, error) {
	content, err := s.ReadDocument(name)
	if err != nil {
		return nil, err
	}
	recipe, err := policy.ParseRecipe(content)
	if err != nil {
		return nil, err
	}
	if len(recipe.Command) == 0 || len(recipe.Inputs)+len(recipe.Requires) > 0 || recipe.Image != "" {
		return nil, problem.Fail("%s: the recipe for a published package has a command and outputs, and nothing else", name).
			Hint("--print-recipe gives one to start from")
	}
	return []way{{what: "your recipe", Recipe: recipe}}, nil
}

// Recipe returns the likeliest way to build an artifact in full, in the format of provgate.build.hcl. It builds nothing.
func Recipe(ctx context.Context, s *session.Session, purl string, o Options) (string, error) {
	a, err := Fetch(ctx, s, purl)
	if err != nil {
		return "", err
	}
	defer a.Close()
	r, err := begin(s, a, o)
	if err != nil {
		return "", err
	}
	defer r.own.Close()
	ways, err := r.plan(ctx)
	if err != nil {
		return "", err
	}
	first := slices.IndexFunc(ways, func(w way) bool { return !w.shortcut })
	return printed(ways[max(first, 0)], a, r.report.Origin), nil
}

func printed(w way, a *Artifact, origin *Origin) string {
	var b strings.Builder
	fmt.Fprintf(&b, "# %s\n", text.Line(fmt.Sprintf("%s at commit %s: %s.", a.Package, origin.Commit, w.what)))
	b.WriteString("# The command runs in the repository's root, and leaves the outputs in the folder $OUT.\n")
	b.WriteString("version = 1\ncommand = [\"sh\", \"-ec\", <<END_OF_SCRIPT\n")
	b.WriteString(heredoc(w.Command[2]))
	fmt.Fprintf(&b, "END_OF_SCRIPT\n]\noutputs = [%q]\n", w.Outputs[0])
	return b.String()
}

var special = text.Pattern(`[$%]+\{|[$%]*(END_OF_SCRIPT|[^\n\t\pL\pN\pP\pS ])`)

// heredoc returns lines that HCL reads as a script. What HCL or a terminal would act on becomes a quoted expression.
func heredoc(script string) string {
	return special().ReplaceAllStringFunc(strings.TrimSuffix(script, "\n")+"\n", func(found string) string {
		if found == "${" || found == "%{" {
			return found[:1] + found
		}
		var quoted strings.Builder
		for _, r := range found {
			fmt.Fprintf(&quoted, `\U%08x`, r)
		}
		return `${"` + quoted.String() + `"}`
	})
}
