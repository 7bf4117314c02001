package policy

import (
	"bytes"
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
	for _, part := range [][]byte{opening(text), text} {
		tokens, _ := hclsyntax.LexConfig(part, filename, hcl.InitialPos)
		if at, err := checkNesting(tokens); err != nil {
			top.fail(at, err)
			return nil, top.report()
		}
	}
	file, diagnostics := hclsyntax.ParseConfig(text, filename, hcl.InitialPos)
	if diagnostics.HasErrors() {
		top.failDiagnostics(diagnostics[:1]) // the rest usually follow from the first
		return nil, top.report()
	}
	top.body = file.Body.(*hclsyntax.Body)
	return top, nil
}

// opening returns the start of a long text, which is quick to refuse: a token takes a hundred bytes.
// It ends before any comment that could be cut open.
func opening(text []byte) []byte {
	const length = 64 << 10
	if len(text) <= length {
		return nil
	}
	start, _, _ := bytes.Cut(text[:length], []byte("/*"))
	return start
}

// Brackets nest what they hold. Operators nest what they join, and no file needs any.
const maxDepth, maxOperators = 64, 1000

func checkNesting(tokens hclsyntax.Tokens) (hcl.Range, error) {
	var depth, operators int
	var previous hclsyntax.TokenType
	for _, token := range tokens {
		switch token.Type {
		case hclsyntax.TokenNewline, hclsyntax.TokenComment:
			continue
		case hclsyntax.TokenOBrace, hclsyntax.TokenOParen, hclsyntax.TokenTemplateInterp,
			hclsyntax.TokenBang, hclsyntax.TokenMinus, hclsyntax.TokenQuestion:
			depth++
		case hclsyntax.TokenOBrack, hclsyntax.TokenTemplateControl:
			depth++
			if previous == hclsyntax.TokenCBrack || token.Type == hclsyntax.TokenTemplateControl {
				operators++
			}
		case hclsyntax.TokenCBrace, hclsyntax.TokenCBrack, hclsyntax.TokenCParen, hclsyntax.TokenTemplateSeqEnd:
			depth = max(depth-1, 0)
		case hclsyntax.TokenStar, hclsyntax.TokenSlash, hclsyntax.TokenPlus, hclsyntax.TokenPercent, hclsyntax.TokenDot,
			hclsyntax.TokenAnd, hclsyntax.TokenOr, hclsyntax.TokenEqualOp, hclsyntax.TokenNotEqual,
			hclsyntax.TokenLessThan, hclsyntax.TokenLessThanEq, hclsyntax.TokenGreaterThan, hclsyntax.TokenGreaterThanEq:
			operators++
		}
		if depth > maxDepth || operators > maxOperators {
			return token.Range, fmt.Errorf("this is nested too deeply: the limits are %d levels and %d operators", maxDepth, maxOperators)
		}
		previous = token.Type
	}
	return hcl.Range{}, nil
}

func (b *block) report() error {
	slices.SortStableFunc(*b.mistakes, func(x, y mistake) int { return x.at.Start.Byte - y.at.Start.Byte })
	var all problem.List
	for _, m := range *b.mistakes {
		all = append(all, fmt.Errorf("%s:%d: %w", m.at.Filename, m.at.Start.Line, m.err))
	}
	return all.Err()
}
