package text

import "strings"

// Cut returns the first characters of s, and an ellipsis if there are more.
func Cut(s string, most int) string {
	count := 0
	for at := range s {
		if count == most {
			return s[:at] + "…"
		}
		count++
	}
	return s
}

// Code returns s as a Markdown code span, in which no markup, mention or link takes effect. It is not for a table's cell.
// It cuts s after escaping, which can make a text ten times as long.
func Code(s string, most int) string {
	// A longer fence would not do: GitHub takes no more than 80 backticks for one.
	s = strings.ReplaceAll(Line(s), "`", `\x60`)
	if s == "" {
		s = " " // two backticks in a row would open a span
	}
	return "`" + Cut(s, most) + "`"
}
