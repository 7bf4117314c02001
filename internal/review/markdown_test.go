package review

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/provgate/provgate/internal/approve"
)

// outsideCode drops the code spans of a page, which end at the next run of just as many backticks. GitHub takes up to 80.
func outsideCode(page string) (prose string) {
	for line := range strings.Lines(page) {
		open := ""
		for _, part := range regexp.MustCompile("`+|[^`]+").FindAllString(line, -1) {
			switch {
			case open == "" && part[0] == '`' && len(part) <= 80:
				open = part
			case open == "":
				prose += part
			case open == part:
				open = ""
			}
		}
		if open != "" {
			prose += "EVIL: a span is left open"
		}
	}
	return prose
}

func TestPackageTextStaysTextInMarkdown(t *testing.T) {
	for _, hostile := range []string{
		"@EVIL", "a | EVIL", "` EVIL `", "``EVIL`", "<img src=EVIL>", "[EVIL](https://evil.test)", "x\n\n# EVIL", "\u202eEVIL", "EVIL\\", "`",
		strings.Repeat("`", 500) + "EVIL", strings.Repeat("`", 80) + " @EVIL",
	} {
		list := []string{hostile}
		reviewed := approve.Reviewed{
			Package: hostile, Kind: approve.Added, Files: list, InstalledAs: list, Concerns: list, Facts: list, Path: []string{hostile, hostile},
			Publisher: hostile, Licence: hostile, Evidence: []string{"pinned", hostile},
		}
		change := approve.Change{Name: hostile, Review: []approve.Reviewed{reviewed}, Notes: list, Removed: list, MetadataOnly: list}
		page := Markdown(Report{Lockfiles: []Lockfile{{Path: hostile, State: Unapproved, Refusals: list, Change: change}}})
		if strings.Contains(outsideCode(page), "EVIL") || strings.Contains(page, "\u202e") {
			t.Errorf("%q got out:\n%s", hostile, page)
		}
	}
}

func TestMarkdownFitsACommentAndSaysWhatItLeftOut(t *testing.T) {
	for _, c := range []struct {
		lockfiles, packages int
		says                string
	}{{1, 20, "p19@1"}, {1, 1000, "and 0 further lines"}, {1, 20000, "further lines"}, {3, 5000, "further lines"}, {400, 30, "lockfiles.**"}} {
		var report Report
		for range c.lockfiles {
			lock := Lockfile{Path: strings.Repeat("`", 1000), State: Unapproved}
			for i := range c.packages {
				reviewed := approve.Reviewed{Package: fmt.Sprintf("p%d@1", i), Kind: approve.Added, Evidence: []string{"pinned"}}
				lock.Change.Review = append(lock.Change.Review, reviewed)
			}
			lock.Change.Review[0].Concerns = []string{"the gravest" + strings.Repeat("\u202e", 100000)}
			report.Lockfiles = append(report.Lockfiles, lock)
		}
		page := Markdown(report)
		if length := utf8.RuneCountInString(page); length > 65536 || !strings.Contains(page, c.says) || !strings.Contains(page, "the gravest") {
			t.Errorf("%v: %d characters, which end in %s", c, length, page[max(0, len(page)-300):])
		}
		if complete := c.packages == 20; complete == strings.Contains(page, "Left out") {
			t.Errorf("%v: it is wrong about what it left out", c)
		}
	}
}
