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
func Code(s string) string {
	s = Line(s)
	fence := "`"
	for strings.Contains(s, fence) {
		fence += "`"
	}
	// A renderer drops one space from each end, which keeps a backtick there from joining the fence.
	if len(fence) > 1 || s == "" {
		s = " " + s + " "
	}
	return fence + s + fence
}
