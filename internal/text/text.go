// Package text reads outside text, and makes it safe to show.
//
// Pass whatever a package or a registry wrote through [Line] or [JSON] before printing it, since control characters
// could steer a terminal or forge a line. [Unix] undoes the differences between editors.
package text

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode"
)

// Line returns s with control characters, line breaks and direction marks
// written as escapes, so that it cannot steer a terminal or pose as another line.
func Line(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return b.String()
}

// Short cuts the middle out of a long message, where it quotes outside text. Its start and its end say what is wrong.
func Short(message string) string {
	const head, tail = 1400, 600
	if len(message) <= head+tail+100 {
		return message
	}
	start := strings.ToValidUTF8(message[:head], "")
	end := strings.ToValidUTF8(message[len(message)-tail:], "")
	return fmt.Sprintf("%s… (%d bytes left out) …%s", start, len(message)-head-tail, end)
}

// Count returns "1 package" or "2 packages".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// Few joins the first items of a list, and counts the rest.
func Few(items []string, limit int) string {
	if len(items) <= limit {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:limit], ", "), len(items)-limit)
}

// TrimBOM removes a UTF-8 byte-order mark.
func TrimBOM(data []byte) []byte { return bytes.TrimPrefix(data, []byte("\ufeff")) }

// Unix returns text as an editor on any system may have saved it, without a byte-order mark and with LF line ends.
func Unix(data []byte) []byte {
	return bytes.ReplaceAll(bytes.ReplaceAll(TrimBOM(data), []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
}

// Pattern compiles a regular expression when it is first used, so that a run that never needs it starts no slower.
func Pattern(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}
