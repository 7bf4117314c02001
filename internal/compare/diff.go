package compare

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/provgate/provgate/internal/text"
)

const maxLines, width, lookahead = 10, 120, 40

// A hunk is a run of lines that differ.
type hunk struct {
	oldAt, newAt int
	old, new     []string
}

func describe(rebuilt, published *excerpt) (diff []string, cause string) {
	a := rebuilt.data
	b := published.data
	whole := max(rebuilt.size, published.size) <= int64(max(len(a), len(b)))
	if !isText(a) || !isText(b) {
		first := common(a, b)
		diff = []string{
			fmt.Sprintf("binary: %d bytes rebuilt, %d published, first difference at offset %d", rebuilt.size, published.size,
				rebuilt.offset+int64(first)),
		}
		from := max(first-margin, 0)
		all := hunks(printable(a[from:]), printable(b[from:]))
		for _, h := range all[:min(len(all), maxLines)] {
			diff = append(diff, h.lines()...)
		}
		return diff, guess(all, false)
	}
	all := hunks(slices.Collect(strings.Lines(string(a))), slices.Collect(strings.Lines(string(b))))
	for _, h := range all[:min(len(all), maxLines)] {
		diff = append(diff, fmt.Sprintf("@@ -%d,%d +%d,%d @@", rebuilt.lines+h.oldAt+1, len(h.old), published.lines+h.newAt+1, len(h.new)))
		diff = append(diff, h.lines()...)
	}
	if unix := strings.NewReplacer("\r\n", "\n"); whole && unix.Replace(string(a)) == unix.Replace(string(b)) {
		return diff, lineEndings
	}
	return diff, guess(all, whole)
}

// isText overlooks the ends of a long excerpt, which may cut a character.
func isText(data []byte) bool {
	if len(data) > margin {
		return bytes.IndexByte(data, 0) < 0 && len(data)-len(bytes.ToValidUTF8(data, nil)) < 2*utf8.UTFMax
	}
	return bytes.IndexByte(data, 0) < 0 && utf8.Valid(data)
}

func printable(data []byte) []string {
	runs := strings.FieldsFunc(string(data), func(r rune) bool { return r < ' ' || r > '~' })
	return slices.DeleteFunc(runs, func(s string) bool { return len(s) < 4 })
}

// hunks looks only a little way ahead: a minimal diff of hostile input takes quadratic time.
func hunks(a, b []string) (all []hunk) {
	var i, j int
	for {
		n := common(a[i:], b[j:])
		i += n
		j += n
		if i == len(a) && j == len(b) {
			return all
		}
		di, dj := rejoin(a[i:], b[j:])
		all = append(all, hunk{i, j, a[i : i+di], b[j : j+dj]})
		i += di
		j += dj
	}
}

func rejoin(a, b []string) (int, int) {
	for distance := 1; distance <= lookahead; distance++ {
		for i := range distance + 1 {
			if j := distance - i; i < len(a) && j < len(b) && a[i] == b[j] {
				return i, j
			}
		}
	}
	return len(a), len(b)
}

// lines shows a few lines of each side, cut around where they first differ.
func (h hunk) lines() (out []string) {
	for side, lines := range [][]string{h.old, h.new} {
		sign := "-+"[side : side+1]
		for i, line := range lines {
			if i == 3 {
				out = append(out, sign+"… and "+text.Count(len(lines)-i, "more line"))
				break
			}
			at := 0
			if i < len(h.old) && i < len(h.new) {
				at = common([]byte(h.old[i]), []byte(h.new[i]))
			}
			out = append(out, sign+clip(strings.TrimSuffix(line, "\n"), at, width))
		}
	}
	return out
}

// clip keeps about n bytes of s around an offset.
func clip(s string, at, n int) string {
	from := max(min(at-n/3, len(s)-n), 0)
	to := min(from+n, len(s))
	cut := strings.ToValidUTF8(s[from:to], "?")
	if from > 0 {
		cut = "…" + cut
	}
	if to < len(s) {
		cut += "…"
	}
	return cut
}

func shorten(diff []string) []string {
	if len(diff) > maxLines {
		diff = append(diff[:maxLines], "…")
	}
	for i, line := range diff {
		diff[i] = text.Line(clip(line, 0, width+10))
	}
	return diff
}
