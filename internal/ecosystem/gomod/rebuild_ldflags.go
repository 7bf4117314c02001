package gomod

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/mod/semver"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/text"
)

const (
	// Each attempt costs a link, and each of the others multiplies the guesses.
	maxAttempts, maxTemplates, maxTags, maxDates = 6, 16, 4, 3
)

var (
	templateField = text.Pattern(`\{\{ *\.(\w+) *\}\}`)
	timestamp     = text.Pattern(`20\d\d-\d\d-\d\dT\d\d:\d\d:\d\d(?:Z|[+-]\d\d:\d\d)`)
)

// A link is one value for -ldflags, with the data in it that the source does not have.
type link struct {
	flags       string
	unexplained []string
}

// links returns the recorded flags. With -trimpath there are none, so it guesses: from the source, and then from the file's shape.
func (p *program) links(source ecosystem.ExecutableSource, folder string) (links []link) {
	released := p.releasedFlags(source, folder)
	if !p.trimmed() {
		recorded := link{flags: p.settings["-ldflags"]}
		var explained []string
		for _, flags := range released {
			data, _ := linkedData(flags) // they have been checked
			explained = append(explained, data...)
		}
		data, _ := linkedData(recorded.flags) // likewise
		for _, datum := range data {
			if !slices.Contains(explained, datum) {
				recorded.unexplained = append(recorded.unexplained, "-X "+datum)
			}
		}
		return []link{recorded}
	}
	for _, flags := range ecosystem.AppendNew(released[:min(len(released), maxAttempts-1)], p.shapeFlags()) {
		links = append(links, link{flags: flags})
	}
	return links
}

// shapeFlags returns the flags that leave out what the file lacks.
func (p *program) shapeFlags() string {
	var flags []string
	object := readObject(p.content)
	if !object.hasSymbols {
		flags = append(flags, "-s")
	}
	if !slices.ContainsFunc(object.sections, func(s section) bool { return strings.HasSuffix(s.name, "debug_info") }) {
		flags = append(flags, "-w")
	}
	if object.windowed {
		flags = append(flags, "-H=windowsgui")
	}
	if len(object.buildIDs) == 0 {
		flags = append(flags, "-buildid=")
	}
	return strings.Join(flags, " ")
}

// releasedFlags returns the harmless flags that the source's goreleaser file could have given.
// Its templates are never run: a field is replaced by its value, and one that needs more is passed over.
func (p *program) releasedFlags(source ecosystem.ExecutableSource, folder string) (released []string) {
	project, builds := p.releaserBuilds(source.Files, folder)
	var templates []string
	for _, build := range builds {
		if template := build.template(); len(template) <= maxSetting {
			templates = ecosystem.AppendNew(templates, template)
		}
	}
	if len(templates) == 0 {
		return nil
	}
	for _, values := range p.templateValues(source, project) {
		for _, template := range templates {
			flags := templateField().ReplaceAllStringFunc(template, func(field string) string {
				return cmp.Or(values[strings.Trim(field, "{ .}")], field)
			})
			if !strings.Contains(flags, "{{") && checkSetting("-ldflags", flags) == nil {
				released = ecosystem.AppendNew(released, flags)
			}
		}
	}
	return released
}

// templateValues returns the fields for each tag of the commit, and each time at which the release may have been made.
func (p *program) templateValues(source ecosystem.ExecutableSource, project string) (all []map[string]string) {
	fixed := map[string]string{
		"ProjectName": project, "ModulePath": p.info.Main.Path, "Os": p.settings["GOOS"], "Arch": p.settings["GOARCH"],
		"IsSnapshot": "false", "IsGitDirty": "false", "GitTreeState": "clean",
	}
	tags := []string{p.info.Main.Version}
	if !p.installed() {
		tags = tagsOfCommit(source)
		maps.Copy(fixed, map[string]string{
			"Commit": source.Commit, "FullCommit": source.Commit, "ShortCommit": p.shortCommit(source.Commit),
			"CommitDate": source.Time.UTC().Format(time.RFC3339), "CommitTimestamp": strconv.FormatInt(source.Time.Unix(), 10),
		})
	}
	for _, date := range p.buildTimes(source.Time) {
		for _, tag := range tags {
			values := maps.Clone(fixed)
			maps.Copy(values, map[string]string{"Date": date, "Tag": tag, "Summary": tag, "Version": strings.TrimPrefix(tag, "v")})
			all = append(all, values)
		}
	}
	return all
}

// tagsOfCommit returns the newest first. A commit that has none gets the empty one.
func tagsOfCommit(source ecosystem.ExecutableSource) []string {
	tags := slices.Clone(source.Tags)
	if len(tags) == 0 {
		return []string{""}
	}
	slices.SortFunc(tags, func(a, b string) int { return cmp.Or(semver.Compare(b, a), cmp.Compare(b, a)) })
	return tags[:min(len(tags), maxTags)]
}

// shortCommit finds how many digits git gave, which grows with a repository. Twelve would be a pseudo-version's.
func (p *program) shortCommit(commit string) string {
	const fewest, most = 7, 11
	for n := most; n > fewest; n-- {
		if bytes.Count(p.content, []byte(commit[:n])) > bytes.Count(p.content, []byte(commit[:n+1])) {
			return commit[:n]
		}
	}
	return commit[:fewest]
}

// buildTimes returns the times in the file that are later than the commit's, and then that.
func (p *program) buildTimes(committed time.Time) (times []string) {
	for _, found := range timestamp().FindAll(p.content, 1000) {
		if when, err := time.Parse(time.RFC3339, string(found)); err == nil && when.After(committed) && len(times) < maxDates {
			times = ecosystem.AppendNew(times, string(found))
		}
	}
	return append(times, committed.UTC().Format(time.RFC3339))
}
