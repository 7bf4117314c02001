package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

// These tests only parse. e2e/docs_test.go runs the shell blocks, the transcripts and the README's table.

var (
	// invocation finds provgate where a shell, a transcript or a CI job would take it for a command.
	invocation = regexp.MustCompile(`(?m)(?:^\s*(?:\$ |- run: |- )?|\$\(|&& |\| )(?:\w+=\S+ )*provgate +(.*)`)
	shellWord  = regexp.MustCompile(`(?:'[^']*'|"[^"]*"|[^\s'"|&;<>()])+|\S`)
	fenced     = regexp.MustCompile("(?s)```.*?```")
	codeSpan   = regexp.MustCompile("`([^`]+)`")
)

// notCommands are code spans in the manual that only look like one.
var notCommands = []string{"provgate COMMAND --help", "provgate index 1"}

// commandLines returns the arguments of each provgate command in some shell.
func commandLines(shell string) (lines [][]string) {
	for _, found := range invocation.FindAllStringSubmatch(strings.ReplaceAll(shell, "\\\n", " "), -1) {
		var args []string
		for _, word := range shellWord.FindAllString(found[1], -1) {
			if strings.ContainsAny(word[:1], "|&;<>()#") {
				break
			}
			args = append(args, strings.NewReplacer(`'`, "", `"`, "").Replace(word))
		}
		lines = append(lines, args)
		lines = append(lines, commandLines(found[1])...)
	}
	return lines
}

// parse does all that cobra does before it runs a command.
func parse(args []string) (*cobra.Command, error) {
	command, rest, err := new(app).root().Find(args)
	if err != nil {
		return command, err
	}
	command.InitDefaultHelpFlag()
	if err := command.ParseFlags(rest); err != nil {
		return command, err
	}
	if err := command.ValidateArgs(command.Flags().Args()); err != nil {
		return command, err
	}
	if err := command.ValidateRequiredFlags(); err != nil {
		return command, err
	}
	if command.HasSubCommands() && !command.Flags().Changed("help") {
		return command, fmt.Errorf("%s needs a subcommand", command.CommandPath())
	}
	return command, command.ValidateFlagGroups()
}

func TestMistakenCommandLinesAreNoticed(t *testing.T) {
	for _, shell := range []string{
		"provgate fly",
		"provgate store",
		"$ provgate run --quickly -- npm test",
		"provgate why ms \\\n  zod",
		`docker run -v "$(provgate store path extra)":/app IMAGE`,
		"provgate status && provgate trust rotate nobody",
		"  - run: EDITOR=nano provgate policy apply # sandbox.hcl",
	} {
		if !slices.ContainsFunc(commandLines(shell), func(args []string) bool { _, err := parse(args); return err != nil }) {
			t.Errorf("%q passed", shell)
		}
	}
}

func TestEveryCommandHasAnExampleThatParses(t *testing.T) {
	var check func(*cobra.Command)
	check = func(command *cobra.Command) {
		shown := false
		for _, args := range commandLines(command.Example) {
			used, err := parse(args)
			if err != nil {
				t.Errorf("%s: example %q: %v", command.CommandPath(), args, err)
			}
			shown = shown || strings.HasPrefix(used.CommandPath()+" ", command.CommandPath()+" ")
		}
		if !shown || !strings.Contains(command.UsageString(), command.Example) {
			t.Errorf("%s --help has no example of that command", command.CommandPath())
		}
		for _, child := range command.Commands() {
			if !child.Hidden {
				check(child)
			}
		}
	}
	root := new(app).root()
	// Execute would add these two, if root had not.
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	check(root)
}

func TestCommandLinesInTheManualParse(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*.md")
	if len(pages) == 0 {
		t.Fatal("found no pages")
	}
	inBlocks := 0
	inProse := 0
	for _, page := range append(pages, "../../README.md", "../../CONTRIBUTING.md", "../../SECURITY.md") {
		content, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, args := range commandLines(strings.Join(fenced.FindAllString(string(content), -1), "\n")) {
			inBlocks++
			if _, err := parse(args); err != nil {
				t.Errorf("%s: %q: %v", page, args, err)
			}
		}
		prose := fenced.ReplaceAllString(string(content), "")
		if line := regexp.MustCompile(`(?m)^    provgate .*`).FindString(prose); line != "" {
			t.Errorf("%s: fence %q, so that it is checked", page, line)
		}
		for _, span := range codeSpan.FindAllStringSubmatch(prose, -1) {
			if slices.Contains(notCommands, span[1]) {
				continue
			}
			for _, args := range commandLines(strings.ReplaceAll(span[1], "\n", " ")) {
				inProse++
				// Prose may name a command and leave out its arguments.
				if command, err := parse(args); err != nil && command.CommandPath() != "provgate "+strings.Join(args, " ") {
					t.Errorf("%s: %q: %v", page, args, err)
				}
			}
		}
	}
	t.Logf("%d command lines in blocks, %d in prose", inBlocks, inProse)
	if inBlocks == 0 || inProse == 0 {
		t.Error("found no command lines")
	}
}
