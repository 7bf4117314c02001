package imagefile

import (
	"bytes"
	"encoding/csv"
	"errors"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/moby/buildkit/frontend/dockerfile/command"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/text"
)

// A build is what a Dockerfile is given from outside.
type build struct {
	// given overrides an ARG's default, and fallback stands in where it has none.
	given, fallback lookup
	// contexts are the names that stand for something other than that image.
	contexts []string
	// howToSet is the hint for an ARG without a value.
	howToSet string
	// partial passes over a FROM that does not resolve, since another build gives it its arguments.
	partial bool
}

var standaloneBuild = build{
	given: nothing, fallback: environment,
	howToSet: "give it a default in an ARG before the first FROM, or declare it there and set it in the environment",
}

type dockerfile struct {
	build
	scan   *scan
	lexer  *shell.Lex
	args   arguments
	stages []string
	// sources are the names that COPY and RUN took for images.
	sources []string
}

// dockerfile reads a Dockerfile whose first line is at start, which may lie within a Compose file.
func (s *scan) dockerfile(start place, data []byte, b build) error {
	at := func(line int) place { return place{start.file, start.line + max(line, 1) - 1} }
	if stray := bytes.IndexByte(data, '\r'); stray >= 0 {
		// Docker reads on past it, so a comment could hide an instruction or fake one.
		return at(lineAt(data, stray)).fail("a carriage return stands within the line").Hint("save the file with one kind of line end")
	}
	if frontend, _, where, found := parser.DetectSyntax(data); found {
		if err := s.add(at(where[0].Start.Line), frontend); err != nil {
			return err
		}
	}
	parsed, err := parser.Parse(bytes.NewReader(data))
	if err != nil {
		line := 1
		located, ok := errors.AsType[*parser.LocationError](err)
		if ok && len(located.Locations) > 0 && len(located.Locations[0]) > 0 {
			line = located.Locations[0][0].Start.Line
		}
		return at(line).fail("%s", text.Line(err.Error()))
	}
	if s.built != nil {
		s.built[filepath.Clean(start.file)] = b.contexts
	}
	d := &dockerfile{build: b, scan: s, lexer: shell.NewLex(parsed.EscapeToken), args: platformArguments()}
	for _, node := range parsed.AST.Children {
		if err := d.instruction(at(node.StartLine), node); err != nil {
			return err
		}
	}
	if len(d.stages) == 0 {
		return start.fail("the Dockerfile has no FROM")
	}
	return nil
}

func (d *dockerfile) instruction(at place, node *parser.Node) error {
	var words []string
	for word := node.Next; word != nil; word = word.Next {
		words = append(words, word.Value)
	}
	name := strings.ToLower(node.Value)
	if _, known := command.Commands[name]; !known {
		return at.fail("%q is not a Dockerfile instruction", node.Value)
	}
	switch {
	case name == command.From:
		return d.from(at, words)
	case name == command.Arg && len(d.stages) == 0: // only these reach a FROM
		for _, word := range words {
			d.declare(at, word)
		}
	case name == command.Onbuild && node.Next != nil && len(node.Next.Children) > 0:
		return d.instruction(at, node.Next.Children[0])
	}
	for _, flag := range node.Flags {
		if err := d.flag(at, flag); err != nil {
			return err
		}
	}
	return nil
}

func (d *dockerfile) from(at place, words []string) error {
	stage := ""
	if len(words) == 3 && strings.EqualFold(words[1], "as") && ecosystem.Only(words[2], "._-") {
		stage = strings.ToLower(words[2])
	} else if len(words) != 1 {
		return at.fail("FROM takes IMAGE or IMAGE AS NAME, not %q", strings.Join(words, " "))
	}
	if slices.Contains(d.sources, stage) && stage != "" {
		// Builders disagree on whether the earlier use meant an image.
		return at.fail("the stage %s is used before it is defined", stage).Hint("move it above its first use")
	}
	base, err := d.expand(at, words[0])
	if d.partial && (err != nil || !isReference(base)) {
		d.stages = append(d.stages, stage)
		return nil //nolint:nilerr // no build can use these defaults
	}
	if err != nil {
		return err
	}
	if base == "scratch" {
		d.scan.fromScratch = true
	} else if !d.isLocal(base) {
		err = d.scan.add(at, base)
	}
	d.stages = append(d.stages, stage)
	return err
}

func isReference(image string) bool {
	_, err := name.ParseReference(image)
	return err == nil && !strings.HasSuffix(image, ":")
}

func (d *dockerfile) isLocal(name string) bool {
	return name != "" && (slices.Contains(d.stages, strings.ToLower(name)) || slices.Contains(d.contexts, name))
}

func (d *dockerfile) flag(at place, flag string) error {
	switch name, value, _ := strings.Cut(flag, "="); name {
	case "--from":
		if index, err := strconv.Atoi(value); err == nil && index >= 0 && index < len(d.stages) {
			return nil
		}
		return d.source(at, value)
	case "--mount":
		options, err := csv.NewReader(strings.NewReader(value)).Read()
		if err != nil {
			return at.fail("%q is not a list of mount options", value)
		}
		for _, option := range options {
			if key, from, _ := strings.Cut(option, "="); strings.EqualFold(key, "from") && from != "" {
				if err := d.source(at, from); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// source notes what COPY or a mount reads from.
func (d *dockerfile) source(at place, name string) error {
	switch {
	case strings.Contains(name, "$"):
		return at.fail("from=%s has a variable, which Docker does not expand there", text.Line(name)).
			Hint("name the image in a stage of its own: FROM %s AS NAME", text.Line(name))
	case name == "scratch" || d.isLocal(name):
		return nil
	}
	d.sources = append(d.sources, strings.ToLower(name))
	return d.scan.add(at, name)
}
