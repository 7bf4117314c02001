package pypi

import (
	"path"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
)

var toolGrammar = ecosystem.Grammar{
	Idle:   strings.Fields("-q --quiet --isolated --no-progress"),
	Valued: []string{"--from", "--with", "-w"},
}

// parseRunner implements Traits.Runners.
func parseRunner(args []string) *ecosystem.Invocation {
	words := args[1:]
	if command := path.Base(args[0]); command == "uv" && len(words) > 1 && words[0] == "tool" && words[1] == "run" {
		words = words[2:]
	} else if command != "uvx" {
		return nil
	}
	values, words, understood := toolGrammar.Parse(words)
	if !understood || len(words) == 0 || len(values["--from"]) > 1 {
		return nil
	}
	call := &ecosystem.Invocation{Program: words[0], Args: words[1:]}
	tool := values["--from"]
	if tool == nil {
		tool = words[:1]
		call.Program = words[0][:strings.IndexAny(words[0]+" ", " [<>=!~@")]
	}
	call.Packages = ecosystem.Specifiers(slices.Concat(tool, values["--with"], values["-w"]), parseSpecifier)
	if call.Packages == nil || !ecosystem.IsProgramName(call.Program) {
		return nil
	}
	return call
}

// parseSpecifier reads a requirement, or uv's NAME@VERSION. It takes none that names a file, an address or an interpreter.
func parseSpecifier(text string) (ecosystem.Specifier, bool) {
	required, err := parseRequirement(asRequirement(text))
	specifier := ecosystem.Specifier{Text: text, Name: required.name, Version: required.specifiers}
	if release := required.pinned(); release != "" {
		specifier.Version = release
		specifier.Exact = true
	} else if strings.HasSuffix(text, "@latest") {
		specifier.Version = "latest"
	}
	isInterpreter := slices.Contains([]string{"python", "pythonw", "cpython", "pypy"}, strings.TrimRight(required.name, "0123456789-"))
	isFile := isWheel(text) || isSource(text) || strings.HasSuffix(text, ".py")
	return specifier, err == nil && ecosystem.Only(text, "-_.,[]<>=!~*+@ ") && !isInterpreter && !isFile
}

func asRequirement(text string) string {
	return strings.ReplaceAll(strings.TrimSuffix(text, "@latest"), "@", "==")
}
