package npm

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/provgate/provgate/internal/text"
)

// A fileDiff is the part of a unified diff that is about one file. A name is empty on the side where the file does not exist.
type fileDiff struct {
	from, to string
	hunks    []hunk
}

// A hunk replaces lines, which keep their endings. start counts from 0, and is only where the search for them begins.
type hunk struct {
	start         int
	before, after []string
}

var hunkHeader = text.Pattern(`^@@ -(\d{1,9})(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@`)

// parseDiff passes over all that is neither a file's names nor a hunk, as npm does: it changes no mode and renames nothing.
func parseDiff(diff string) (files []fileDiff, err error) {
	lines := slices.Collect(strings.Lines(diff))
	for len(lines) > 0 {
		switch {
		case len(lines) > 1 && strings.HasPrefix(lines[0], "--- ") && strings.HasPrefix(lines[1], "+++ "):
			files = append(files, fileDiff{from: diffName(lines[0]), to: diffName(lines[1])})
			lines = lines[2:]
		case len(files) > 0 && strings.HasPrefix(lines[0], "@@"):
			file := &files[len(files)-1]
			if lines, err = file.readHunk(lines); err != nil {
				return nil, err
			}
		default:
			lines = lines[1:]
		}
	}
	if len(files) == 0 && strings.TrimSpace(diff) != "" {
		return nil, errors.New("it is no unified diff")
	}
	return files, nil
}

func diffName(header string) string {
	name, _, _ := strings.Cut(header[len("--- "):], "\t")
	name = strings.TrimSpace(name)
	if plain, err := strconv.Unquote(name); err == nil && name[0] == '"' {
		name = plain
	}
	if name == "/dev/null" {
		return ""
	}
	if strings.HasPrefix(name, "a/") || strings.HasPrefix(name, "b/") {
		return name[2:]
	}
	return name
}

// readHunk takes the hunk that lines start with, and returns the rest.
func (f *fileDiff) readHunk(lines []string) ([]string, error) {
	malformed := fmt.Errorf("the hunk %.40q is malformed", strings.TrimSpace(lines[0]))
	header := hunkHeader().FindStringSubmatch(lines[0])
	if header == nil {
		return nil, malformed
	}
	number := func(group int) int {
		if n, err := strconv.Atoi(header[group]); err == nil {
			return n
		}
		return 1 // a count that is left out
	}
	removed := number(2)
	added := number(3)
	h := hunk{start: number(1) - min(removed, 1)}
	for lines = lines[1:]; len(lines) > 0 && (len(h.before) < removed || len(h.after) < added); lines = lines[1:] {
		line := strings.TrimSuffix(lines[0], "\n") + "\n"
		if line == "\n" {
			line = " \n" // an editor trimmed it
		}
		if len(lines) > 1 && strings.HasPrefix(lines[1], `\`) {
			line = strings.TrimSuffix(line, "\n")
			lines = lines[1:]
		}
		if !strings.ContainsAny(line[:1], " +-") {
			return nil, malformed
		}
		if line[0] != '+' {
			h.before = append(h.before, line[1:])
		}
		if line[0] != '-' {
			h.after = append(h.after, line[1:])
		}
	}
	if len(h.before) != removed || len(h.after) != added {
		return nil, malformed
	}
	f.hunks = append(f.hunks, h)
	return lines, nil
}

// An effort is the work that a patch may still cause, in bytes read. Without one, lines that repeat could take hours to search.
type effort int

const (
	maxEffort  = 1 << 30
	lineEffort = 16
)

var errTooMuchEffort = errors.New("it takes too much work to apply")

// matches compares lines with wanted, which is no longer.
func (left *effort) matches(lines, wanted []string) bool {
	for i, line := range wanted {
		*left -= effort(lineEffort + min(len(line), len(lines[i])))
		if line != lines[i] {
			return false
		}
	}
	return true
}

// apply lets a hunk move, but not differ.
func (f fileDiff) apply(content string, left *effort) (string, error) {
	lines := slices.Collect(strings.Lines(content))
	*left -= effort(len(content) + lineEffort*len(lines))
	if *left < 0 {
		return "", errTooMuchEffort
	}
	convert := f.converter(content)
	var result []string
	done := 0
	moved := 0
	for i, h := range f.hunks {
		at := left.nearest(lines, convert(h.before), done, h.start+moved)
		if *left < 0 {
			return "", errTooMuchEffort
		}
		if at < 0 {
			return "", fmt.Errorf("hunk %d does not fit", i+1)
		}
		result = append(append(result, lines[done:at]...), convert(h.after)...)
		done = at + len(h.before)
		moved = at - h.start
	}
	return strings.Join(append(result, lines[done:]...), ""), nil
}

// converter gives a diff's lines the endings of the file, if each of the two has one kind throughout.
func (f fileDiff) converter(content string) func(lines []string) []string {
	var own strings.Builder
	for _, h := range f.hunks {
		own.WriteString(strings.Join(slices.Concat(h.before, h.after), ""))
	}
	from := lineEnding(own.String())
	to := lineEnding(content)
	return func(lines []string) []string {
		converted := slices.Clone(lines)
		for i, line := range lines {
			if from != "" && to != "" {
				converted[i] = strings.Replace(line, from, to, 1)
			}
		}
		return converted
	}
}

// lineEnding is empty for a text that has none, or both kinds.
func lineEnding(text string) string {
	all := strings.Count(text, "\n")
	switch windows := strings.Count(text, "\r\n"); {
	case all > 0 && windows == 0:
		return "\n"
	case all > 0 && windows == all:
		return "\r\n"
	}
	return ""
}

// nearest returns the place of wanted that is closest to expected and not before first, or -1.
func (left *effort) nearest(lines, wanted []string, first, expected int) int {
	last := len(lines) - len(wanted)
	expected = max(first, min(expected, last))
	for distance := 0; *left >= 0 && (expected+distance <= last || expected-distance >= first); distance++ {
		for _, at := range []int{expected + distance, expected - distance} {
			if at >= first && at <= last && left.matches(lines[at:], wanted) {
				return at
			}
		}
	}
	return -1
}
