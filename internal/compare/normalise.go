package compare

import (
	"bytes"
	"path"
	"slices"

	"github.com/provgate/provgate/internal/policy"
)

// Files are normalised in memory. One that is past these limits is compared as it is.
const maxNormalised, maxNormalisedInAll = 16 << 20, 128 << 20

// maxNormalisedFiles bounds the work, since each file's normalisation may look through all names. Honest packages need three.
const maxNormalisedFiles = 16

// A side is one archive while it is normalised.
type side struct {
	*listing
	sums map[string]FileSum
	// contents has the files that may need it, by index.
	contents map[int]*excerpt
}

func newSide(l *listing) side {
	s := side{l, map[string]FileSum{}, map[int]*excerpt{}}
	for _, e := range l.entries {
		if e.kind == file {
			s.sums[e.name] = FileSum{e.size, e.sum}
		}
	}
	return s
}

// normalise rewrites both listings' files that differ, and returns the names of the normalisations that made any equal.
func normalise(published, rebuilt *listing, all []Normalisation, limits policy.Limits) (needed []string, err error) {
	pub := newSide(published)
	reb := newSide(rebuilt)
	names := choose(pub, reb, all)
	for _, s := range []side{pub, reb} {
		if err := fill(s.path, limits, s.contents); err != nil {
			return nil, err
		}
	}
	for _, name := range names {
		applying := matching(all, name)
		equalUnder := func(some []Normalisation) bool { return same(pub.apply(some, name), reb.apply(some, name)) }
		if equalUnder(applying) {
			// What is left when each that can be spared has gone is needed.
			enough := applying
			for i := len(applying) - 1; i >= 0; i-- {
				if fewer := slices.Delete(slices.Clone(enough), i, i+1); equalUnder(fewer) {
					enough = fewer
				}
			}
			for _, n := range enough {
				needed = append(needed, n.Name)
			}
		}
		rewrite(pub, reb, name, applying)
	}
	slices.Sort(needed)
	return slices.Compact(needed), nil
}

func same(a, b []byte) bool { return (a == nil) == (b == nil) && bytes.Equal(a, b) }

func matching(all []Normalisation, name string) []Normalisation {
	return slices.DeleteFunc(slices.Clone(all), func(n Normalisation) bool {
		matches, _ := path.Match(n.Members, name) // the patterns are constants
		return !matches
	})
}

// choose returns the regular files that differ and that a normalisation applies to, and notes that their contents are wanted.
func choose(pub, reb side, all []Normalisation) (names []string) {
	var held int64
	seen := map[string]bool{}
	unfit := func(e *entry) bool {
		return e != nil && (e.kind != file || e.size > maxNormalised || e.name != e.key())
	}
	for _, e := range slices.Concat(pub.entries, reb.entries) {
		if len(names) == maxNormalisedFiles {
			break
		}
		p := pub.byPath[e.name]
		r := reb.byPath[e.name]
		alike := p != nil && r != nil && p.sorted == r.sorted
		if seen[e.name] || alike || unfit(e) || unfit(p) || unfit(r) || held > maxNormalisedInAll || len(matching(all, e.name)) == 0 {
			continue
		}
		seen[e.name] = true
		names = append(names, e.name)
		held += pub.want(p) + reb.want(r)
	}
	// A normalisation may read the files of the others.
	for _, s := range []side{pub, reb} {
		for _, e := range s.entries {
			if len(names) > 0 && !seen[e.name] && !unfit(e) && held <= maxNormalisedInAll && len(matching(all, e.name)) > 0 {
				held += s.want(e)
			}
		}
	}
	return names
}

func (s side) want(e *entry) (size int64) {
	if e == nil {
		return 0
	}
	s.contents[e.index] = &excerpt{length: e.size}
	return e.size
}

// read returns a copy of a file as the archive has it, or nil.
func (s side) read(name string) []byte {
	e := s.byPath[name]
	if e == nil || s.contents[e.index] == nil {
		return nil
	}
	return append([]byte{}, s.contents[e.index].data...)
}

func (s side) apply(normalisations []Normalisation, name string) []byte {
	content := s.read(name)
	for _, n := range normalisations {
		content = n.Apply(Member{Name: name, Content: content, Files: s.sums, Read: s.read})
	}
	return content
}

// rewrite makes the listings say what is left of a file. Its mode and attributes still count.
func rewrite(pub, reb side, name string, applying []Normalisation) {
	published := pub.apply(applying, name)
	rebuilt := reb.apply(applying, name)
	p := pub.byPath[name]
	r := reb.byPath[name]
	if p != nil && r != nil {
		if (published == nil) == (rebuilt == nil) {
			p.replace(published)
			r.replace(rebuilt)
		}
	} else if same(published, rebuilt) {
		pub.drop(p)
		reb.drop(r)
	}
}

func (e *entry) replace(content []byte) {
	e.size = 0
	e.chunks = nil
	e.packing = ""
	_ = e.hash(bytes.NewReader(content), nil) // memory does not fail to be read
	e.normal = bytes.NewReader(content)
}

// drop leaves a file in that could be run, could replace one whose name differs by case, or has more to it than its content.
func (s side) drop(e *entry) {
	if e != nil && !s.folded && e.mode&0o7111 == 0 && len(e.attributes) == 0 {
		delete(s.byPath, e.name)
		s.entries = slices.DeleteFunc(s.entries, func(other *entry) bool { return other == e })
	}
}
