package upgrade

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/provgate/provgate/internal/text"
)

// The kinds of fact, in the order in which they are told.
const (
	kindUnread     = "unread"
	kindInstall    = "install"
	kindStart      = "start"
	kindBuild      = "build"
	kindBinary     = "binary"
	kindBlob       = "blob"
	kindDependency = "dependency"
	kindSize       = "size"
)

// A Fact is one thing that an upgrade does, and that deserves a look. Subject and Detail may be anybody's words.
type Fact struct {
	Kind string `json:"kind"`
	// What names it in provgate's words, such as "new install script".
	What    string `json:"what"`
	Subject string `json:"subject"`
	Detail  string `json:"detail,omitzero"`
}

func newFact(kind, what, subject, detail string) Fact {
	const longest = 300
	return Fact{kind, what, text.Cut(subject, longest), text.Cut(detail, longest)}
}

func (f Fact) String() string {
	if f.Detail == "" {
		return f.What + ": " + f.Subject
	}
	return f.What + ": " + f.Subject + " (" + f.Detail + ")"
}

// BringsCode reports whether it is about code that runs unasked or cannot be read. Nothing else in a review shows that.
func (f Fact) BringsCode() bool { return f.Kind != kindDependency && f.Kind != kindSize }

// Facts returns what deserves a look, the gravest kind first.
func (c *Comparison) Facts() ([]Fact, error) {
	before, after, facts := c.conducts()
	for _, find := range []func() ([]Fact, error){
		func() ([]Fact, error) {
			return c.triggerFacts(kindInstall, "install script", before.InstallScripts, after.InstallScripts)
		},
		func() ([]Fact, error) {
			return c.triggerFacts(kindStart, "start-up code", before.AtStart, after.AtStart)
		},
		func() ([]Fact, error) {
			return c.triggerFacts(kindBuild, "build-time code", before.AtBuild, after.AtBuild)
		},
		c.contentFacts,
		func() ([]Fact, error) { return dependencyFacts(before.Dependencies, after.Dependencies), nil },
		func() ([]Fact, error) {
			return c.triggerFacts(kindDependency, "pins", before.Lockfiles, after.Lockfiles)
		},
		c.sizeFacts,
	} {
		found, err := find()
		if err != nil {
			return nil, err
		}
		facts = append(facts, found...)
	}
	return facts, nil
}

// leastJump keeps a small package's ordinary growth from counting as one.
const leastJump = 32 << 10

// sizeFacts reports a release that is half as large again.
func (c *Comparison) sizeFacts() ([]Fact, error) {
	var before, after int64
	for _, p := range c.pairs {
		before += p.before.bytes()
		after += p.after.bytes()
	}
	growth := after - before
	if growth < leastJump {
		return nil, nil
	}
	shared, err := measure(c.unchanged)
	if err != nil || growth < (shared+before)/2 {
		return nil, err
	}
	return []Fact{newFact(kindSize, "jump in size", inBytes(shared+before)+" to "+inBytes(shared+after), "")}, nil
}

func inBytes(size int64) string { return humanize.IBytes(uint64(size)) }

// Line words facts in one short line. Where names would crowd a fact out of it, it only counts them.
func Line(facts []Fact) string {
	const longest, longestName = 330, 60
	var order []string
	subjects := map[string][]string{}
	for _, fact := range facts {
		if !slices.Contains(order, fact.What) {
			order = append(order, fact.What)
		}
		subjects[fact.What] = append(subjects[fact.What], text.Cut(fact.Subject, longestName))
	}
	var named, counted []string
	for _, what := range order {
		named = append(named, fmt.Sprintf("%s (%s)", what, text.Few(subjects[what], 2)))
		counted = append(counted, fmt.Sprintf("%s (%d)", what, len(subjects[what])))
	}
	// The least grave lose their names first. Markdown's escapes are the longest.
	for i := len(named) - 1; i >= 0 && len(text.Code(strings.Join(named, "; "), longest)) > longest; i-- {
		named[i] = counted[i]
	}
	return strings.Join(named, "; ")
}
