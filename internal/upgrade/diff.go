package upgrade

import (
	"bytes"
	"cmp"
	"fmt"
	"iter"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/provgate/provgate/internal/text"
)

const (
	// mostLines bounds one file, and mostDiffed all that is compared line by line. What is past either is summarised.
	mostLines  = 1_000_000
	mostDiffed = 512 << 20
)

// A FileDiff is how one file has changed. Its strings are as the archives have them, and only Lines makes them safe to print.
type FileDiff struct {
	// From is empty for a file that was added, and To for one that was removed. So are their modes.
	From     string `json:"from,omitzero"`
	To       string `json:"to,omitzero"`
	FromMode string `json:"fromMode,omitzero"`
	ToMode   string `json:"toMode,omitzero"`
	// Hunks are those of a unified diff. Summary stands for them where the content is not shown.
	Hunks   string `json:"hunks,omitzero"`
	Summary string `json:"summary,omitzero"`
}

// Diff returns every file that differs in name, mode or content.
func (c *Comparison) Diff() ([]FileDiff, error) {
	diffs := []FileDiff{}
	room := int64(mostDiffed)
	for _, p := range c.pairs {
		var d FileDiff
		if p.before != nil {
			d.From = p.before.name
			d.FromMode = fmt.Sprintf("%o", p.before.mode)
		}
		if p.after != nil {
			d.To = p.after.name
			d.ToMode = fmt.Sprintf("%o", p.after.mode)
		}
		if p.before == nil || p.after == nil || p.before.sum != p.after.sum {
			if err := d.compare(p, room); err != nil {
				return nil, err
			}
		}
		if d.Hunks != "" {
			room -= p.before.bytes() + p.after.bytes()
		}
		diffs = append(diffs, d)
	}
	return diffs, nil
}

// compare uses a diff that is anchored at unique lines. Its time is n log n, where a minimal one's is quadratic.
func (d *FileDiff) compare(p pair, room int64) error {
	summarise := func(reason string) error {
		d.Summary = fmt.Sprintf("%s: %s before, %s after", reason, p.before.summary(), p.after.summary())
		return nil
	}
	if max(p.before.bytes(), p.after.bytes()) > mostRead || p.before.bytes()+p.after.bytes() > room {
		return summarise("too large to show")
	}
	before, err := p.before.read(mostRead)
	if err != nil {
		return err
	}
	after, err := p.after.read(mostRead)
	if err != nil {
		return err
	}
	// Text that takes a binary's place is shown whole.
	if !isShown(before) && len(after) > 0 {
		before = []byte("(binary, " + p.before.summary() + ")\n")
	}
	if !isShown(before) || !isShown(after) {
		return summarise("binary")
	}
	if max(bytes.Count(before, []byte("\n")), bytes.Count(after, []byte("\n"))) > mostLines {
		return summarise("too many lines to show")
	}
	unified := string(diff.Diff("a", before, "b", after))
	_, d.Hunks, _ = strings.Cut(unified, "+++ b\n")
	return nil
}

// isShown takes data that is too small to be a fact for text, or a short script with a few NULs would be neither flagged nor shown.
func isShown(content []byte) bool {
	return isText(content) || (len(content) < leastData && !formatOf("", content).holdsCode)
}

func (f *file) summary() string {
	if f == nil {
		return "nothing"
	}
	return fmt.Sprintf("%s with sha256:%.12s", text.Count(int(f.size), "byte"), f.sum)
}

// Lines yields the diff as a terminal may show it: all that could steer one, or pose as another line, is escaped. Tabs stay.
func (d FileDiff) Lines() iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, line := range d.header() {
			if !yield(text.Line(line)) {
				return
			}
		}
		for line := range strings.Lines(d.Hunks) {
			cells := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
			for i, cell := range cells {
				cells[i] = text.Line(cell)
			}
			if !yield(strings.Join(cells, "\t")) {
				return
			}
		}
	}
}

func (d FileDiff) header() []string {
	from := "a/" + cmp.Or(d.From, d.To)
	to := "b/" + cmp.Or(d.To, d.From)
	lines := []string{"diff " + from + " " + to}
	switch {
	case d.From == "":
		lines = append(lines, "new file mode "+d.ToMode)
		from = "/dev/null"
	case d.To == "":
		lines = append(lines, "deleted file mode "+d.FromMode)
		to = "/dev/null"
	case d.FromMode != d.ToMode:
		lines = append(lines, "old mode "+d.FromMode, "new mode "+d.ToMode)
	}
	if d.Summary != "" {
		return append(lines, d.Summary)
	}
	if d.Hunks != "" {
		return append(lines, "--- "+from, "+++ "+to)
	}
	return lines
}
