package maven

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/git-pkgs/purl"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/text"
)

type settings struct {
	Servers []server `xml:"servers>server"`
	Mirrors []struct {
		repository
		Of      string `xml:"mirrorOf"`
		Blocked string `xml:"blocked"`
	} `xml:"mirrors>mirror"`
	Proxies  []proxy        `xml:"proxies>proxy"`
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

// locates reports whether the settings give an address to an id.
func (s settings) locates(id string) bool {
	var known []repository
	for _, mirror := range s.Mirrors {
		known = append(known, mirror.repository)
	}
	for _, profile := range s.Profiles {
		known = append(known, profile.forReleases()...)
	}
	return slices.ContainsFunc(known, func(r repository) bool { return strings.TrimSpace(r.ID) == id })
}

const settingsName = "your Maven settings"

// readSettings returns the user's settings, and after them those of Maven's installation.
func readSettings(config *ecosystem.Config) (own settings) {
	installation := filepath.Join("/", ecosystem.Program("mvn"), "../..")
	for _, name := range []string{
		ecosystem.InHome(".m2/settings.xml"),
		filepath.Join(installation, "conf/settings.xml"),
		filepath.Join(installation, "libexec/conf/settings.xml"), // Homebrew's mvn is a wrapper
	} {
		data := config.ReadFile(name)
		if len(data) == 0 {
			continue
		}
		logins := len(own.Servers) + len(own.Proxies)
		err := decodeXML(data, &own) // it appends
		config.Fail(name, err)
		if err != nil || len(own.Servers)+len(own.Proxies) > logins || loginInURL().Match(data) {
			config.Secrets[name] = []byte("<settings/>")
		}
	}
	return own
}

var loginInURL = text.Pattern(`://[^/\s<]*@`)

// Configure reads Maven's settings, for Gradle too. Maven would try a profile's repositories for every name, so each needs a stated owner.
func (Ecosystem) Configure(dir string) (*ecosystem.Config, error) {
	config := ecosystem.NewConfig(purl.DefaultRegistry("maven"))
	own := readSettings(config)
	logins := readLogins(config, own.Servers)
	gradle := readGradle(config, dir)
	config.LoginByName = func(name string) string {
		if own.locates(name) {
			return "" // the user has said where that login goes
		}
		return cmp.Or(logins.byID[name], gradle.login(name))
	}
	if len(logins.byID) > 0 {
		nameRepositories(config, dir)
	}
	logins.useProxies(own.Proxies)
	noteOptions(config)
	source := func(r repository) string {
		base := config.Source(settingsName, expand(r.URL))
		if header := logins.byID[strings.TrimSpace(r.ID)]; header != "" {
			config.Authorize(base, header)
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
		} else if strings.TrimSpace(mirror.Blocked) != "true" {
			config.Notes = append(config.Notes, "the mirror "+mirror.ID+" in "+settingsName+" is not used: only one of central is")
		}
		if everything && len(of) == 1 {
			config.Pooled = nil
			config.MirrorsAll = true
		}
	}
	return config, nil
}

// nameRepositories finds the ids that the project's POM gives to its repositories, by which Maven looks their logins up.
func nameRepositories(config *ecosystem.Config, dir string) {
	var p pom
	data, err := ecosystem.ReadProjectFile(dir, pomFile, ecosystem.MaxDeclaring)
	if err != nil || decodeXML(data, &p) != nil {
		return // approval reports what is wrong with it
	}
	for _, r := range p.forReleases() {
		if base, err := policy.SourceURL(r.URL); err == nil {
			config.IndexNames[base] = strings.TrimSpace(r.ID)
		}
	}
}

// networkOption matches the options of Java and Maven that choose a proxy, a CA, a client certificate or other settings.
var networkOption = text.Pattern(`proxyHost|ProxyHost|ssl\.trustStore|ssl\.keyStore|(^|\s)(-g?s|--(global-)?settings)\b`)

// noteOptions names each variable that has one. Its value may hold a password.
func noteOptions(config *ecosystem.Config) {
	for _, name := range []string{"MAVEN_OPTS", "MAVEN_ARGS", "GRADLE_OPTS", "JAVA_OPTS", "JAVA_TOOL_OPTIONS"} {
		if option := networkOption().FindString(os.Getenv(name)); option != "" {
			config.Notes = append(config.Notes, strings.TrimSpace(option)+" in "+name+" is not used")
		}
	}
	if option := networkOption().Find(config.ReadSecret(ecosystem.InHome(".mavenrc"))); option != nil {
		config.Notes = append(config.Notes, strings.TrimSpace(string(option))+" in ~/.mavenrc is not used")
	}
	if os.Getenv("MVNW_PASSWORD")+os.Getenv("MVNW_REPOURL") != "" {
		config.Notes = append(config.Notes, "MVNW_REPOURL and MVNW_PASSWORD are not used; the wrapper downloads from the usual source")
	}
}
