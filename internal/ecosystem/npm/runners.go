package npm

import (
	"path"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
)

// managerOf has the manager that each runner belongs to.
var managerOf = map[string]string{"npx": "npm", "pnpx": "pnpm", "pnx": "pnpm", "bunx": "bun"}

// These are the subcommands that run a package's program, and those that run a starter kit.
var (
	executing = map[string][]string{"npm": {"exec", "x"}, "pnpm": {"dlx"}, "yarn": {"dlx"}, "bun": {"x"}}
	creating  = map[string][]string{"npm": {"create", "init", "innit"}, "pnpm": {"create"}, "yarn": {"create"}, "bun": {"create"}}
)

// bunTemplates are the starter kits that bun takes for no package's name.
var bunTemplates = strings.Fields("react next elysia elysia-buchta stric")

var idleOptions = strings.Fields("-y --yes --yes=true -q --quiet -s --silent")

// parseRunner implements Traits.Runners.
func parseRunner(args []string) *ecosystem.Invocation {
	command := path.Base(args[0])
	manager, isRunner := managerOf[command]
	grammar := ecosystem.Grammar{Idle: idleOptions, Valued: []string{"--package", "-p"}}
	if command == "npm" {
		// To npm itself, -p means --parseable.
		grammar = ecosystem.Grammar{Idle: idleOptions, Valued: []string{"--package"}, Interspersed: true}
	}
	values, words, understood := grammar.Parse(args[1:])
	if !understood || len(words) == 0 {
		return nil
	}
	named := slices.Concat(values["--package"], values["-p"])
	if isRunner {
		return invocationOf(manager, named, words)
	}
	subcommand := words[0]
	words = words[1:]
	if !grammar.Interspersed {
		values, words, understood = grammar.Parse(words)
		named = slices.Concat(named, values["--package"], values["-p"])
	}
	switch {
	case !understood || len(words) == 0:
		return nil
	case slices.Contains(executing[command], subcommand):
		return invocationOf(command, named, words)
	case !slices.Contains(creating[command], subcommand) || len(named) > 0:
		return nil
	case command == "bun" && slices.Contains(bunTemplates, words[0]):
		return nil
	}
	return invocationOf(command, nil, append([]string{starterKit(command, words[0])}, words[1:]...))
}

// invocationOf takes the first word for a package, unless options have named the packages.
func invocationOf(manager string, named, words []string) *ecosystem.Invocation {
	call := &ecosystem.Invocation{Args: words[1:], PrefersProject: manager == "npm" || manager == "bun"}
	if manager != "npm" {
		// Starter kits go by this when they say how to install.
		call.Env = []string{"npm_config_user_agent=" + manager + "/? npm/? node/?"}
	}
	if len(named) == 0 {
		named = words[:1]
	} else if call.Program = words[0]; !ecosystem.IsProgramName(call.Program) {
		return nil
	}
	if call.Packages = ecosystem.Specifiers(named, parseSpecifier); call.Packages == nil {
		return nil
	}
	return call
}

// starterKit turns vite into create-vite, @acme into @acme/create, and @acme/app into @acme/create-app.
func starterKit(manager, typed string) string {
	scope, name := path.Split(typed)
	if scope == "" && strings.HasPrefix(typed, "@") {
		end := strings.Index(typed[1:]+"@", "@") + 1
		return typed[:end] + "/create" + typed[end:]
	}
	if manager == "pnpm" {
		name = strings.TrimPrefix(name, "create-")
	}
	return scope + "create-" + name
}

// parseSpecifier reads NAME or NAME@VERSION, and nothing that npm would take for a file, a repository or an alias.
func parseSpecifier(text string) (ecosystem.Specifier, bool) {
	specifier := ecosystem.Specifier{Text: text, Name: text}
	if at := strings.LastIndex(text, "@"); at > 0 {
		specifier.Name = text[:at]
		specifier.Version = text[at+1:]
	}
	specifier.Exact = isExact(specifier.Version)
	plainName := validName(specifier.Name) && ecosystem.Only(specifier.Name, "@/-_.") && specifier.Name[0] != '-'
	plainVersion := ecosystem.Only(specifier.Version, "-_.+^~<>=*| ") && !strings.HasPrefix(specifier.Version, ".")
	return specifier, plainName && plainVersion && !isTarball(text)
}
