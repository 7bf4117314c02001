package deb

import (
	"bufio"
	"io"
	"iter"
	"strings"
)

// paragraphs yields the fields of each paragraph of a control file, under lower-case names. The map is reused.
func paragraphs(r io.Reader, failure *error) iter.Seq[map[string]string] {
	return func(yield func(map[string]string) bool) {
		lines := bufio.NewScanner(r)
		fields := map[string]string{}
		last := ""
		var value strings.Builder
		lines.Buffer(nil, 16<<20)
		for more := true; more; {
			more = lines.Scan()
			line := strings.TrimRight(lines.Text(), " \t\r")
			if strings.HasPrefix(line, "#") {
				continue
			}
			if line != "" && (line[0] == ' ' || line[0] == '\t') {
				if continued := strings.TrimSpace(line); continued != "" { // an empty line in a value would end its paragraph
					value.WriteString("\n" + continued)
				}
				continue
			}
			if last != "" {
				fields[last] = strings.TrimSpace(value.String())
			}
			name, rest, _ := strings.Cut(line, ":")
			last = strings.ToLower(name)
			value.Reset()
			value.WriteString(rest)
			if line == "" && len(fields) > 0 {
				if !yield(fields) {
					return
				}
				clear(fields)
			}
		}
		*failure = lines.Err()
	}
}
