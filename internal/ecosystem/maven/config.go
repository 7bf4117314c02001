package maven

import (
	"bytes"
	"os"
	"slices"
	"strings"

	"github.com/git-pkgs/purl"

	"github.com/provgate/provgate/internal/ecosystem"
)

type settings struct {
	Servers []struct {
		ID       string `xml:"id"`
		User     string `xml:"username"`
		Password string `xml:"password"`
	} `xml:"servers>server"`
	Mirrors []struct {
		repository
		Of string `xml:"mirrorOf"`
	} `xml:"mirrors>mirror"`
	Profiles []repositories `xml:"profiles>profile"`
}

func expand(value string) string {
	before, rest, found := strings.Cut(strings.TrimSpace(value), "${env.")
	name, after, closed := strings.Cut(rest, "}")
	if !found || !closed {
		return strings.TrimSpace(value)
	}
	return before + os.Getenv(name) + expand(after)
}

// Configure reads the user's settings.xml, for Gradle too. Maven would try a profile's
// and a POM's repositories for every name, so each of those needs a stated owner.
func (Ecosystem) Configure(dir string) (*ecosystem.Config, error) {
	config, file := ecosystem.NewConfig(purl.DefaultRegistry("maven")), ecosystem.InHome(".m2/settings.xml")
	var own settings
	if data := config.ReadFile(file); len(data) > 0 {
		config.Secrets[file] = nil
		config.Fail(file, decodeXML(data, &own))
	}
	source := func(r repository) string {
		base := config.Source(file, expand(r.URL))
		for _, server := range own.Servers {
			if server.ID == r.ID && server.Password != "" {
				config.Authorize(base, ecosystem.Basic(expand(server.User), expand(server.Password)))
			}
		}
		return base
	}
	var searched []repository
	for _, profile := range own.Profiles {
		searched = append(searched, profile.forReleases()...)
	}
	for _, r := range searched {
		if base := source(r); r.ID == "central" {
			config.User[ecosystem.EveryName] = base
		} else {
			config.Pooled = append(config.Pooled, base)
		}
	}
	var project pom
	if data, _ := ecosystem.ReadProjectFile(dir, pomFile, maxProjectFile); bytes.Contains(data, []byte("epositories>")) && decodeXML(data, &project) == nil {
		for _, r := range project.forReleases() {
			// No credentials go to an address that a project gives, whatever ID it claims.
			if base := config.Source(pomFile, ecosystem.WithoutCredentials(strings.TrimSpace(r.URL))); base != config.Public {
				config.Pooled = append(config.Pooled, base)
			}
		}
	}
	for _, mirror := range slices.Backward(own.Mirrors) {
		of := strings.Split(strings.ReplaceAll(mirror.Of, " ", ""), ",")
		everything := slices.Contains(of, "*") || slices.Contains(of, "external:*")
		if (everything || slices.Contains(of, "central")) && !slices.Contains(of, "!central") {
			config.User[ecosystem.EveryName] = source(mirror.repository)
		}
		if everything && len(of) == 1 {
			config.Pooled = nil
		}
	}
	return config, nil
}
