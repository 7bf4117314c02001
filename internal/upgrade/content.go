package upgrade

import (
	"slices"
	"strings"
)

// leastData is the size below which a new file of no known format is not worth a look.
const leastData = 256

// A makeup is what in a file no person can read.
type makeup struct {
	// format is that of a file that is not text.
	format format
	// long counts the bytes in long lines, and encoded those in long runs of base64, hex or escapes.
	long, encoded int
}

// makeupOf takes a file that is absent for an empty one.
func makeupOf(f *file) (makeup, error) {
	if f == nil {
		return makeup{}, nil
	}
	head, err := f.read(headSize)
	if known := formatOf(f.name, head); err != nil || known != (format{}) {
		return makeup{format: known}, err
	}
	if f.size > mostRead {
		return makeup{format: otherData}, nil
	}
	content, err := f.read(mostRead)
	if err != nil || !isText(content) {
		return makeup{format: otherData}, err
	}
	return makeupOfText(f.name, content), nil
}

// contentFacts reports what cannot be read, where the earlier file had nothing of the sort or much less.
// So a binary or a bundle that was merely built again is no fact.
func (c *Comparison) contentFacts() (facts []Fact, err error) {
	for _, p := range c.pairs {
		if p.after == nil || (p.before != nil && p.before.sum == p.after.sum) {
			continue
		}
		after, err := makeupOf(p.after)
		if err != nil {
			return nil, err
		}
		if after == (makeup{}) {
			continue
		}
		before, err := makeupOf(p.before)
		if err != nil {
			return nil, err
		}
		if fact := contentFact(p, before, after); fact != (Fact{}) {
			facts = append(facts, fact)
		}
	}
	slices.SortStableFunc(facts, func(a, b Fact) int { return strings.Compare(a.Kind, b.Kind) })
	return facts, nil
}

func contentFact(p pair, before, after makeup) Fact {
	name := p.after.name
	isNewFormat := after.format != before.format && after.format != format{}
	described := after.format.name + ", " + inBytes(p.after.size)
	gained := func(then, now int) string { return inBytes(int64(now-then)) + " more" }
	switch {
	case isNewFormat && after.format.holdsCode:
		return newFact(kindBinary, "new binary", name, described)
	// Text that turns into anything else drops out of the diff, so it counts whatever its size.
	case isNewFormat && (p.before != nil && before.format == format{} || after.format == otherData && p.after.size >= leastData):
		return newFact(kindBlob, "new blob", name, described)
	case after.encoded-before.encoded >= max(leastEncoded, before.encoded/4):
		return newFact(kindBlob, "new blob", name, gained(before.encoded, after.encoded)+" of encoded text")
	case after.long-before.long >= max(longLine, before.long/4):
		return newFact(kindBlob, "new blob", name, gained(before.long, after.long)+" in minified or long lines")
	}
	return Fact{}
}
