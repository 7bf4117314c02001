package analyze

import (
	"cmp"
	_ "embed"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
)

const (
	installPhase = "install"
	importPhase  = "import"

	planFile     = ecosystem.FilesDir + "/steps"
	importerFile = ecosystem.FilesDir + "/import.py"
)

//go:embed import.py
var pythonImporter []byte

// A Suspect is one release, or the latest, of a package that can be analyzed.
type Suspect struct {
	policy.Pattern
	eco ecosystem.Ecosystem
}

// ParseSuspect reads a purl. It takes nothing that a package manager would read as an option, a path or an address.
func ParseSuspect(purl string) (s Suspect, err error) {
	if s.Pattern, err = policy.ParsePattern(purl); err != nil {
		return s, err
	}
	if s.Ecosystem != "npm" && s.Ecosystem != "pypi" {
		return s, problem.Fail("only npm and PyPI packages can be analyzed, and not %s", s).Hint("name one like pkg:npm/NAME or pkg:pypi/NAME")
	}
	words := []string{s.Name}
	if scope, name, found := strings.Cut(s.Name, "/"); found && s.Ecosystem == "npm" && strings.HasPrefix(scope, "@") {
		words = []string{scope[1:], name}
	}
	plain := s.Address == "" && ecosystem.Only(cmp.Or(s.Version, "0"), ".-_+!")
	for _, word := range words {
		plain = plain && word != "" && ecosystem.Only(word, ".-_") && word[0] != '-' && word[0] != '.'
	}
	if !plain {
		return s, problem.Fail("%s is not one package of a registry", s).Hint("give its name, with one version or none")
	}
	s.eco, err = all.Named(s.Ecosystem)
	return s, err
}

// A plan is how one ecosystem's package is installed and imported.
type plan struct {
	steps []planStep
	env   []string
	// project and tools are the files that the steps need, in the project and outside it.
	project, tools map[string][]byte
}

type planStep struct {
	phase string
	args  []string
	// A step that prepares runs no package's code, so what it writes is not reported. One that is needed ends the plan if it fails.
	prepares, needed bool
	// unpacks is the project's folder that the package manager fills during this step.
	unpacks string
}

func (s Suspect) plan() plan {
	if s.Ecosystem == "npm" {
		return s.npmPlan()
	}
	return s.pipPlan()
}

// npmPlan unpacks first and runs the scripts after, so that what they write in node_modules shows too.
func (s Suspect) npmPlan() plan {
	return plan{
		steps: []planStep{
			{phase: installPhase, prepares: true, needed: true,
				args: []string{"npm", "install", "--ignore-scripts", "--no-package-lock", s.Name + "@" + cmp.Or(s.Version, "latest")}},
			// npm's record of the tree would hide the scripts that the metadata hides.
			{phase: installPhase, prepares: true, needed: true, args: []string{"rm", "-f", "node_modules/.package-lock.json"}},
			{phase: installPhase, args: []string{"npm", "rebuild", "--ignore-scripts=false", "--foreground-scripts", "--no-bin-links"}},
			{phase: importPhase, args: []string{"node", "-e", "import(process.argv[1])", s.Name}},
		},
		env:     []string{"NODE_DISABLE_COMPILE_CACHE=1", "npm_config_fetch_retries=0"},
		project: map[string][]byte{"package.json": []byte(`{"private": true}` + "\n")},
	}
}

func (s Suspect) pipPlan() plan {
	const target = "site-packages"
	wanted := strings.TrimSuffix(s.Name+"=="+s.Version, "==")
	return plan{
		steps: []planStep{
			// After a plain "-m pip", pyenv rewrites its shims, which are read-only here, and fails.
			{phase: installPhase, needed: true, unpacks: target,
				args: []string{"python3", "-Bm", "pip", "install", "--no-compile", "--target", target, wanted}},
			{phase: importPhase, args: []string{"python3", importerFile, target, s.Name}},
		},
		// pip looks in ~/.netrc at every request, which would read as theft.
		env:   []string{"NETRC=/dev/null", "PYTHONDONTWRITEBYTECODE=1", "PIP_RETRIES=0"},
		tools: map[string][]byte{importerFile: pythonImporter},
	}
}

// script starts one program for each step, and then gives what they left running a moment to act.
func (p plan) script() []byte {
	var b strings.Builder
	// pip asks rustc for its version, at which a rustup that has no folder yet would make one in the home.
	b.WriteString(`[ -d ~/.rustup ] || export RUSTUP_HOME="${RUSTUP_HOME:-` + ecosystem.CacheDir + "/rustup}\"\n")
	for _, step := range p.steps {
		b.WriteString(shellescape.QuoteCommand(step.args))
		if step.needed {
			b.WriteString(" || exit")
		}
		b.WriteString("\n")
	}
	return []byte(b.String() + "sleep 1\n")
}
