package ecosystem

import (
	"cmp"
	"strings"

	"github.com/provgate/provgate/internal/text"
)

// About is what a reviewer is told of a release, beside the facts of its manifest. Nothing checks it, and nobody signs it.
type About struct {
	// Publisher is the account that uploaded it, by the source's word.
	Publisher string
	// Author is whoever the archive itself names, which its publisher can set at will.
	Author  string
	Licence string
}

// Or fills the gaps of a from other. Each value is cut to one short line: some packages give a licence's whole text for its name.
func (a About) Or(other About) About {
	const longest = 100
	either := func(first, second string) string {
		line, _, _ := strings.Cut(strings.TrimSpace(cmp.Or(first, second)), "\n")
		return text.Cut(strings.TrimSpace(line), longest)
	}
	return About{
		Publisher: either(a.Publisher, other.Publisher),
		Author:    either(a.Author, other.Author),
		Licence:   either(a.Licence, other.Licence),
	}
}
