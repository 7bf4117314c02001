package compare

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

const (
	buildTime   = "the build embeds the time; it should use SOURCE_DATE_EPOCH"
	buildPath   = "the build embeds the path of its folder"
	toolVersion = "a different version of a build tool"
	lineEndings = "line endings"
)

type suspect struct {
	cause   string
	pattern *regexp.Regexp
}

var suspects = sync.OnceValue(func() []suspect {
	const (
		day   = `(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? +)?`
		month = `(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*`
		clock = `\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?(?:Z|[A-Z]{2,4}\b|[+-]\d\d:?\d\d))?`
		year  = `(?:19|20)\d\d`

		versions = `^(?:Generator|Created-By|Build-Jdk(?:-Spec)?): .*|\bgo1\.\d+(?:\.\d+)?|GCC: \(.*|(?:rustc|clang) version \S+`
		paths    = `(?:\B/(?:home|Users|tmp|var|private|builds?|work|workspace|root|src|opt|mnt|app|github|__w)|\b[A-Z]:)` +
			`[/\\][\w./\\@+~-]+`
	)
	dates := []string{
		year + `[-/.][01]\d[-/.][0-3]\d(?:[T _]` + clock + `)?`,
		`\d\d?[/.]\d\d?[/.]` + year,
		day + month + ` +\d\d?,? (?:` + clock + ` )?` + year,
		day + `\d\d?[ -]` + month + `[ -]` + year,
		`\b\d\d?:\d\d:\d\d(?:[.,]\d+)?`,
		`\b` + year + `[01]\d[0-3]\d(?:[T._-]?\d{4,6}Z?)?\b`,
		`\b[12]\d{9}(?:\d{3}|\.\d+)?\b`,
	}
	return []suspect{
		{toolVersion, regexp.MustCompile(versions)},
		{buildPath, regexp.MustCompile(paths)},
		{buildTime, regexp.MustCompile(strings.Join(dates, "|"))},
	}
})

// guess names the causes of the lines that are the same but for a time, a path or a version.
// It is a hint, and says so when it leaves something unexplained: it never changes a verdict.
func guess(all []hunk, complete bool) string {
	var causes []string
	for _, h := range all {
		complete = complete && len(h.old) == len(h.new)
		for i := range min(len(h.old), len(h.new)) {
			found := lineCauses(h.old[i], h.new[i])
			complete = complete && found != nil
			causes = append(causes, found...)
		}
	}
	slices.Sort(causes)
	cause := strings.Join(slices.Compact(causes), "; and ")
	if cause != "" && !complete {
		return "at least in part, " + cause
	}
	return cause
}

func lineCauses(a, b string) (causes []string) {
	for _, s := range suspects() {
		if !slices.Equal(s.pattern.FindAllString(a, -1), s.pattern.FindAllString(b, -1)) {
			causes = append(causes, s.cause)
			a = s.pattern.ReplaceAllString(a, "\x00")
			b = s.pattern.ReplaceAllString(b, "\x00")
		}
	}
	if a != b {
		return nil
	}
	return causes
}
