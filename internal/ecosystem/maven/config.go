package maven

import (
	"os"
	"path/filepath"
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
	Proxies  []struct{}     `xml:"proxies>proxy"`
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

// Configure reads Maven's settings, for Gradle too. Maven would try a profile's repositories for every name, so each needs a stated owner.
func (Ecosystem) Configure(string) (*ecosystem.Config, error) {
	const file = "your Maven settings"
	config := ecosystem.NewConfig(purl.DefaultRegistry("maven"))
	var own settings // decoding appends, so the user's come first
	for _, name := range []string{ecosystem.InHome(".m2/settings.xml"),
		filepath.Join("/", ecosystem.Program("mvn"), "../../conf/settings.xml")} {
		servers := len(own.Servers)
		if data := config.ReadFile(name); len(data) > 0 {
			if err := decodeXML(data, &own); err != nil || len(own.Servers) > servers || len(own.Proxies) > 0 {
				config.Secrets[name] = []byte("<settings/>")
				config.Fail(name, err)
			}
		}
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
	for _, profile := range own.Profiles {
		for _, r := range profile.forReleases() {
			base := source(r)
			if r.ID == "central" {
				config.User[ecosystem.EveryName] = base
			} else {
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
			config.MirrorsAll = true
		}
	}
	return config, nil
}
