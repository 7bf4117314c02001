package imagefile

import (
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
)

// parseDotenv adds a file's variables to into. Its errors quote no line, since such files hold secrets.
func parseDotenv(name string, data []byte, outer lookup, into map[string]variable) error {
	lines := strings.Split(string(data), "\n")
	for i := 0; i < len(lines); i++ {
		at := place{name, i + 1}
		line := strings.TrimLeft(lines[i], " \t")
		if line == "" || line[0] == '#' {
			continue
		}
		if rest, found := strings.CutPrefix(line, "export"); found && strings.IndexAny(rest, " \t") == 0 {
			line = rest
		}
		key := line
		raw := ""
		separator := strings.IndexAny(line, "=:")
		if separator >= 0 {
			key = line[:separator]
			raw = strings.TrimLeft(line[separator+1:], " \t")
		}
		if key = strings.TrimSpace(key); key == "" || !ecosystem.Only(key, "_.-[]") || strings.Contains(raw, "\r") {
			return at.fail("the line is not NAME=VALUE")
		}
		if separator < 0 {
			continue // a bare name takes the environment's value
		}
		quote := raw[:min(len(raw), 1)]
		if quote == `"` || quote == "'" {
			var quoted []string
			rest := raw[1:]
			for ; closingQuote(rest, quote[0]) < 0; rest = lines[i] {
				i++
				if i == len(lines) {
					return at.fail("a quote is not closed")
				}
				quoted = append(quoted, rest)
			}
			end := closingQuote(rest, quote[0])
			if tail := strings.TrimSpace(rest[end+1:]); tail != "" && tail[0] != '#' {
				return at.fail("text follows the closing quote")
			}
			raw = strings.Join(append(quoted, rest[:end]), "\n")
		} else {
			raw, _, _ = strings.Cut(raw, " #")
			raw = strings.TrimSpace(raw)
		}
		switch quote {
		case "'":
			into[key] = variable{value: strings.ReplaceAll(raw, `\'`, "'")}
			continue
		case `"`:
			raw = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\$`, "$$", `\n`, "\n", `\r`, "\r", `\t`, "\t").Replace(raw)
		}
		value, err := interpolate(raw, outer.over(into))
		if err != nil {
			err = at.fail("%w", err)
		}
		into[key] = variable{value, err}
	}
	return nil
}

func closingQuote(s string, quote byte) int {
	for i := 0; i < len(s); i++ {
		switch s[i] {
		case '\\':
			i++
		case quote:
			return i
		}
	}
	return -1
}
