package upgrade

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/text"
)

const (
	// longLine is more than anybody writes by hand.
	longLine = 1000
	// leastEncoded is twice a SHA-512 in hex.
	leastEncoded = 256
	// leastWrapped is the shortest line at which encoders wrap.
	leastWrapped = 60
)

var (
	// describingName matches documents and type declarations, whose long lines are usual.
	describingName = text.Pattern(`(?i)(\.d\.[cm]?ts|\.(pyi|md|markdown|rst|txt|svg)|^(metadata|pkg-info|readme|licen[cs]e|notice|authors))$`)
	inlineMap      = text.Pattern(`^//# sourceMappingURL=data:application/json;(charset=utf-?8;)?base64,`)
)

func makeupOfText(name string, content []byte) (m makeup) {
	if isSourceMap(name, content) {
		return m
	}
	describes := describingName().MatchString(path.Base(name))
	var run encodedRun
	for line := range bytes.Lines(content) {
		line = bytes.TrimRight(line, "\r\n")
		if isInlineMap(line) {
			continue
		}
		if len(line) >= longLine && (!describes || isMinified(line)) {
			m.long += len(line)
		}
		run.scan(line)
	}
	run.end()
	m.encoded = run.total
	return m
}

// isSourceMap goes by the content too, since Node runs a script whatever its ending.
func isSourceMap(name string, content []byte) bool {
	var described struct {
		Version  int     `json:"version"`
		Mappings *string `json:"mappings"`
	}
	if path.Ext(name) != ".map" || json.Unmarshal(content, &described, ecosystem.Lenient) != nil {
		return false
	}
	return described.Version == 3 && described.Mappings != nil
}

// isInlineMap reports whether a line is such a comment, and nothing else.
func isInlineMap(line []byte) bool {
	if !bytes.HasPrefix(line, []byte("//# ")) {
		return false
	}
	lead := inlineMap().Find(line)
	return lead != nil && !slices.ContainsFunc(line[len(lead):], func(b byte) bool { return !isEncoding[b] })
}

// isMinified tells code from prose and declarations by how often a name follows punctuation with no space between.
func isMinified(line []byte) bool {
	tight := 0
	for i := 1; i < len(line); i++ {
		letter := line[i] | 0x20
		if strings.IndexByte(";,={})", line[i-1]) >= 0 && (line[i] == '_' || 'a' <= letter && letter <= 'z') {
			tight++
		}
	}
	return tight > len(line)/40
}

// isEncoding has the characters of base64, of hex, and of escapes such as \x41 and %41.
var isEncoding = func() (table [256]bool) {
	for _, b := range []byte(`ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=-_\%`) {
		table[b] = true
	}
	return table
}()

// An encodedRun adds up the long runs of such characters. A run goes on over lines that hold little else.
type encodedRun struct{ length, digits, total int }

func (r *encodedRun) scan(line []byte) {
	wrapped := bytes.Trim(line, " \t\"'`+,")
	if len(wrapped) < leastWrapped {
		r.end()
		return
	}
	for _, b := range wrapped {
		if !isEncoding[b] {
			r.end()
			continue
		}
		r.length++
		if '0' <= b && b <= '9' {
			r.digits++
		}
	}
}

// end counts a run only if it has digits, which a ruler and a list of paths lack.
func (r *encodedRun) end() {
	if r.length >= leastEncoded && r.digits > r.length/50 {
		r.total += r.length
	}
	r.length = 0
	r.digits = 0
}
