package analyze

import (
	"cmp"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
)

const planFile = ecosystem.FilesDir + "/steps"

// A Suspect is one release, or the latest, of a package that can be analyzed.
type Suspect struct {
	policy.Pattern
	eco ecosystem.Ecosystem
}

// ParseSuspect reads a purl. It takes nothing that a package manager would read as an option, a path or an address.
func ParseSuspect(purl string) (s Suspect, err error) {
	if hint := admit.PurlHint(purl); hint != "" {
		return s, problem.Fail("%q is not a purl", purl).Hint("%s", hint)
	}
	if s.Pattern, err = policy.ParsePattern(purl); err != nil {
		return s, err
	}
	if s.eco, err = all.Named(s.Ecosystem); err != nil || s.eco.Traits().Alone == nil {
		return s, problem.Fail("only npm and PyPI packages can be analyzed, and not %s", s).Hint("name one like pkg:npm/NAME or pkg:pypi/NAME")
	}
	words := []string{s.Name}
	if scope, name, found := strings.Cut(s.Name, "/"); found && s.eco.Traits().Alone.Scoped && strings.HasPrefix(scope, "@") {
		words = []string{scope[1:], name}
	}
	plain := s.Address == "" && ecosystem.Only(cmp.Or(s.Version, "0"), ".-_+!")
	for _, word := range words {
		plain = plain && word != "" && ecosystem.Only(word, ".-_") && word[0] != '-' && word[0] != '.'
	}
	if !plain {
		return s, problem.Fail("%s is not one package of a registry", s).Hint("give its name, with one version or none")
	}
	return s, nil
}

// script starts one program for each step, and then gives what they left running a moment to act.
func script(p ecosystem.Trial) []byte {
	var b strings.Builder
	// pip asks rustc for its version, at which a rustup that has no folder yet would make one in the home.
	b.WriteString(`[ -d ~/.rustup ] || export RUSTUP_HOME="${RUSTUP_HOME:-` + ecosystem.CacheDir + "/rustup}\"\n")
	for _, step := range p.Steps {
		b.WriteString(shellescape.QuoteCommand(step.Args))
		if step.Needed {
			b.WriteString(" || exit")
		}
		b.WriteString("\n")
	}
	return []byte(b.String() + "sleep 1\n")
}
