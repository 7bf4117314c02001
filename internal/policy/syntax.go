package policy

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/provgate/provgate/internal/problem"
)

// formatVersion is the latest version of a policy or a recipe that can be read. A file that states none has version 1.
const formatVersion = 1

// document returns the top of a policy or a recipe. Its version is checked first, since a later one may have any keys.
func document(filename string, text []byte) (*block, error) {
	top, err := syntax(filename, text)
	if err != nil {
		return nil, err
	}
	version := int64(1)
	top.count("version", &version)
	if version > formatVersion {
		return nil, problem.Fail("%s has version %d, and this provgate reads version %d: upgrade provgate",
			filename, version, formatVersion)
	}
	return top, top.report()
}

func syntax(filename string, text []byte) (*block, error) {
	if len(text) > MaxSize {
		return nil, problem.Refuse("%s: it is larger than the limit of 4 MiB for a policy", filename)
	}
	top := &block{at: hcl.Range{Filename: filename, Start: hcl.InitialPos}, mistakes: new([]mistake)}
	// HCL's parser recurses, so depth is bounded before it runs.
	tokens, _ := hclsyntax.LexConfig(text, filename, hcl.InitialPos)
	if at, tooDeep := nesting(tokens); tooDeep {
		top.fail(at, errors.New("this is nested too deeply"))
		return nil, top.report()
	}
	file, diagnostics := hclsyntax.ParseConfig(text, filename, hcl.InitialPos)
	if diagnostics.HasErrors() {
		top.failDiagnostics(diagnostics[:1]) // the rest usually follow from the first
		return nil, top.report()
	}
	top.body = file.Body.(*hclsyntax.Body)
	return top, nil
}

func nesting(tokens hclsyntax.Tokens) (at hcl.Range, tooDeep bool) {
	const maxDepth = 64
	depth := 0
	for _, token := range tokens {
		switch token.Type {
		case hclsyntax.TokenOBrace, hclsyntax.TokenOBrack, hclsyntax.TokenOParen,
			hclsyntax.TokenTemplateInterp, hclsyntax.TokenTemplateControl,
			hclsyntax.TokenBang, hclsyntax.TokenMinus, hclsyntax.TokenQuestion:
			depth++
		case hclsyntax.TokenCBrace, hclsyntax.TokenCBrack, hclsyntax.TokenCParen, hclsyntax.TokenTemplateSeqEnd:
			depth = max(depth-1, 0)
		}
		if depth > maxDepth {
			return token.Range, true
		}
	}
	return at, false
}

func (b *block) report() error {
	slices.SortStableFunc(*b.mistakes, func(x, y mistake) int { return x.at.Start.Byte - y.at.Start.Byte })
	var all problem.List
	for _, m := range *b.mistakes {
		all = append(all, fmt.Errorf("%s:%d: %w", m.at.Filename, m.at.Start.Line, m.err))
	}
	return all.Err()
}
