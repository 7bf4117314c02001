package gomod

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
)

// The settings that are repeated. None can start a program, read a file or turn a check off.
var (
	// plainVariables take a word, or a list of words.
	plainVariables = []string{
		"CGO_ENABLED", "GOOS", "GOARCH", "GO386", "GOAMD64", "GOARM", "GOARM64", "GOMIPS", "GOMIPS64", "GOPPC64", "GORISCV64", "GOWASM",
		"GOEXPERIMENT",
	}
	// fixedSettings have only these values.
	fixedSettings = map[string][]string{
		"-buildmode": {"exe", "pie"}, "-compiler": {"gc"}, "-trimpath": {"true"}, "vcs": {"git"}, "vcs.modified": {"true", "false"},
		"CGO_CFLAGS": {"", "-O2 -g"}, "CGO_CXXFLAGS": {"", "-O2 -g"}, "CGO_LDFLAGS": {"", "-O2 -g"}, "CGO_CPPFLAGS": {""},
	}
	compilerFlags = []string{"-N", "-l"}
	linkerFlags   = []string{
		"-s", "-w", "-w=0", "-w=false", "-buildid=", "-H=windowsgui", "-bindnow", "-checklinkname=0", "-extldflags=-static", "-linkmode=internal",
	}
	// valuedFlags of the linker may have their value in the next word.
	valuedFlags = []string{"-X", "-H", "-buildid", "-extldflags", "-linkmode"}
)

const maxSetting = 8 << 10

func checkSetting(key, value string) error {
	var err error
	harmless := false
	switch {
	case len(value) > maxSetting:
	case key == "DefaultGODEBUG", key == "vcs.time":
		harmless = true // go works them out from the source
	case key == "-pgo":
		// It is not passed on. go takes the main package's own profile unasked.
		harmless = value == "default.pgo" || strings.HasSuffix(value, "/default.pgo")
	case key == "vcs.revision":
		harmless = (len(value) == 40 || len(value) == 64) && strings.Trim(value, "0123456789abcdef") == ""
	case key == "-tags", slices.Contains(plainVariables, key):
		harmless = ecosystem.Only(value, "_.,")
	case key == "-gcflags":
		flags := strings.Fields(strings.TrimPrefix(value, "all="))
		harmless = !slices.ContainsFunc(flags, func(flag string) bool { return !slices.Contains(compilerFlags, flag) })
	case key == "-ldflags":
		_, err = linkedData(value)
		harmless = err == nil
	default:
		harmless = slices.Contains(fixedSettings[key], value)
	}
	switch {
	case err != nil:
		return fmt.Errorf("its -ldflags are not repeated: %w", err)
	case !harmless:
		return fmt.Errorf("its setting %.200q is not repeated: it is not known to be harmless", key+"="+value)
	}
	return nil
}

// linkedData returns the NAME=VALUE of each -X. It refuses any flag that is not known to be harmless.
func linkedData(ldflags string) (data []string, err error) {
	words, err := splitFlags(strings.TrimPrefix(ldflags, "all="))
	for i := 0; i < len(words); i++ {
		flag := words[i]
		if strings.HasPrefix(flag, "--") {
			flag = flag[1:]
		}
		if slices.Contains(valuedFlags, flag) && i+1 < len(words) {
			i++
			flag += "=" + words[i]
		}
		datum, isData := strings.CutPrefix(flag, "-X=")
		// The linker reads more flags from the file that a word names after an @, which no variable's name has.
		if name, _, named := strings.Cut(datum, "="); isData && named && ecosystem.Only(name, "./-_~+%") {
			data = append(data, datum)
		} else if !slices.Contains(linkerFlags, flag) {
			return nil, fmt.Errorf("%.200q is not known to be harmless", flag)
		}
	}
	return data, err
}

// splitFlags must find the words that go does: a quote counts only at a word's start, and nothing is escaped.
func splitFlags(line string) (words []string, err error) {
	const spaces = " \t\r\n"
	if strings.Contains(line, "\x00") {
		return nil, errors.New("they have a NUL")
	}
	for line = strings.TrimLeft(line, spaces); line != ""; line = strings.TrimLeft(line, spaces) {
		if line[0] != '"' && line[0] != '\'' {
			end := strings.IndexAny(line+" ", spaces)
			words = append(words, line[:end])
			line = line[end:]
			continue
		}
		word, rest, closed := strings.Cut(line[1:], line[:1])
		if !closed {
			return nil, errors.New("a quote is not closed")
		}
		words = append(words, word)
		line = rest
	}
	return words, nil
}
