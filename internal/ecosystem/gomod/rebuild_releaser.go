package gomod

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/provgate/provgate/internal/decode"
	"github.com/provgate/provgate/internal/text"
)

const (
	// releaserDefault is what goreleaser links with, unless its file says otherwise.
	releaserDefault = "-s -w -X main.version={{.Version}} -X main.commit={{.Commit}} -X main.date={{.Date}} -X main.builtBy=goreleaser"
	maxReleaserFile = 256 << 10
)

var (
	releaserFiles = []string{
		".config/goreleaser.yml", ".config/goreleaser.yaml", ".goreleaser.yml", ".goreleaser.yaml", "goreleaser.yml", "goreleaser.yaml",
	}
	// standardTags are those with which Go's own library does without the system's.
	standardTags = []string{"netgo", "osusergo", "timetzdata"}
	tagsFlag     = text.Pattern(`(?:^| )--?tags[= ]([\w.,]+)`)
)

// A releaserBuild is one entry of a goreleaser file's builds.
type releaserBuild struct {
	Main                 string
	Ldflags, Flags, Tags yaml.Node
}

// linesOf reads a string, or a list of them.
func linesOf(node yaml.Node) (lines []string) {
	if node.Decode(&lines) != nil {
		lines = make([]string, 1)
		_ = node.Decode(&lines[0]) // anything else says nothing
	}
	return lines
}

func (b releaserBuild) template() string {
	lines := linesOf(b.Ldflags)
	if len(lines) == 0 {
		return releaserDefault
	}
	return strings.Join(lines, " ")
}

func (b releaserBuild) tags() string {
	if flag := tagsFlag().FindStringSubmatch(strings.Join(linesOf(b.Flags), " ")); flag != nil {
		return flag[1]
	}
	return strings.Join(linesOf(b.Tags), ",")
}

// releaserBuilds returns those of this program's package.
func (p *program) releaserBuilds(files fs.FS, folder string) (project string, builds []releaserBuild) {
	for _, name := range releaserFiles {
		content, err := fs.ReadFile(files, path.Join(folder, name))
		if err != nil || len(content) > maxReleaserFile {
			continue
		}
		var config struct {
			Project string `yaml:"project_name"`
			Builds  []releaserBuild
		}
		if decode.YAML(content, &config) != nil {
			continue
		}
		if len(config.Builds) == 0 {
			config.Builds = []releaserBuild{{}}
		}
		isOther := func(b releaserBuild) bool { return path.Clean(b.Main) != p.packageFolder() }
		return text.Cut(config.Project, 100), slices.DeleteFunc(config.Builds[:min(len(config.Builds), maxTemplates)], isOther)
	}
	return "", nil
}

// unexplainedTags returns the program's build tags, unless the source builds it with just those. They choose which files are compiled.
func (p *program) unexplainedTags(files fs.FS, folder string) []string {
	own := tellingTags(p.settings["-tags"])
	_, builds := p.releaserBuilds(files, folder)
	if len(own) == 0 || slices.ContainsFunc(builds, func(b releaserBuild) bool { return slices.Equal(tellingTags(b.tags()), own) }) {
		return nil
	}
	return []string{"-tags=" + p.settings["-tags"]}
}

func tellingTags(list string) []string {
	tags := strings.Fields(strings.ReplaceAll(list, ",", " "))
	slices.Sort(tags)
	return slices.DeleteFunc(slices.Compact(tags), func(tag string) bool { return slices.Contains(standardTags, tag) })
}
