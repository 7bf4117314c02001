package ecosystem

import (
	"slices"
	"strings"
)

// An Invocation is a command line that fetches packages in order to run a program of theirs, as npx does.
type Invocation struct {
	// Packages has at least one. The first is the tool, and the others are installed beside it.
	Packages []Specifier
	// Program is empty where the tool's package decides which of its programs runs.
	Program string
	Args    []string
	// Env is what the runner would tell the program.
	Env []string
	// PrefersProject says that the runner takes a program of the project's own packages, if they have it.
	PrefersProject bool
}

// A Specifier asks a registry for a package. It is never a path, an address or an option.
type Specifier struct {
	// Text is as it was typed, but for what a runner adds to a name, such as create-.
	Text string
	Name string
	// Version is a release, a range or a tag, or empty. Exact says that it is a release.
	Version string
	Exact   bool
}

// A Grammar lists the options of a command that are understood.
type Grammar struct {
	// Idle options change nothing that matters here. Valued ones take a value, after = or as the next word.
	Idle, Valued []string
	// Interspersed says that options may follow an operand. Otherwise the first operand ends them.
	Interspersed bool
}

// Parse returns the values of each option, and the operands. It understands no command that has any other option.
func (g Grammar) Parse(words []string) (values map[string][]string, operands []string, understood bool) {
	values = map[string][]string{}
	for i := 0; i < len(words); i++ {
		word := words[i]
		option, value, joined := strings.Cut(word, "=")
		switch {
		case word == "--":
			return values, append(operands, words[i+1:]...), true
		case !strings.HasPrefix(word, "-") && !g.Interspersed:
			return values, words[i:], true
		case !strings.HasPrefix(word, "-"):
			operands = append(operands, word)
		case slices.Contains(g.Idle, word):
			values[word] = append(values[word], "")
		case slices.Contains(g.Valued, option) && joined:
			values[option] = append(values[option], value)
		case slices.Contains(g.Valued, option) && i+1 < len(words):
			i++
			values[option] = append(values[option], words[i])
		default:
			return nil, nil, false
		}
	}
	return values, operands, true
}

// Specifiers reads each text with parse. It returns nil unless all are understood.
func Specifiers(texts []string, parse func(string) (Specifier, bool)) (specifiers []Specifier) {
	for _, text := range texts {
		specifier, understood := parse(text)
		if !understood {
			return nil
		}
		specifiers = append(specifiers, specifier)
	}
	return specifiers
}

// IsProgramName reports whether a name can stand for a file on PATH, and for nothing else to a shell.
func IsProgramName(name string) bool {
	return name != "" && len(name) <= 100 && Only(name, "-_.+") && !strings.ContainsAny(name[:1], "-.+")
}
