package maven

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/text"
)

// properties are those of the user's gradle.properties, or of a wrapper.
type properties map[string]string

var (
	propertyLine = text.Pattern(`(?m)^[ \t]*([^#!\s=:][^\s=:]*)[ \t]*[=: \t][ \t]*(.*)$`)
	escapedMark  = text.Pattern(`\\([^0-9A-Za-z])`)
)

func parseProperties(data []byte) properties {
	parsed := properties{}
	for _, line := range propertyLine().FindAllStringSubmatch(string(text.Unix(data)), -1) {
		parsed[line[1]] = escapedMark().ReplaceAllString(line[2], "$1")
	}
	return parsed
}

// readGradle hides Gradle's own settings from every sandbox, and applies them to a Gradle build.
func readGradle(config *ecosystem.Config, dir string) properties {
	home := cmp.Or(os.Getenv("GRADLE_USER_HOME"), ecosystem.InHome(".gradle"))
	own := parseProperties(config.ReadSecret(filepath.Join(home, "gradle.properties")))
	scripts := initScripts(config, home)
	if !slices.ContainsFunc(gradleScripts, func(name string) bool { return filetree.Exists(filepath.Join(dir, name)) }) {
		return own
	}
	// CI jobs keep Gradle's home in the checkout, where the project or an earlier run could choose the proxy.
	if relative, err := filepath.Rel(dir, home); err != nil || filepath.IsLocal(relative) {
		if len(own)+len(scripts) > 0 {
			config.Notes = append(config.Notes, "GRADLE_USER_HOME lies in the project, so no proxy or repository in it is used")
		}
		return own
	}
	config.Proxy.HTTPProxy = cmp.Or(own.proxy("http", "80"), config.Proxy.HTTPProxy)
	config.Proxy.HTTPSProxy = cmp.Or(own.proxy("https", "443"), config.Proxy.HTTPSProxy)
	bypass(config, own["systemProp.http.nonProxyHosts"])
	for _, name := range []string{"javax.net.ssl.trustStore", "javax.net.ssl.keyStore", "socksProxyHost"} {
		if own["systemProp."+name] != "" {
			config.Notes = append(config.Notes, name+" in your gradle.properties is not used")
		}
	}
	for _, script := range scripts {
		config.Notes = append(config.Notes, "the repositories in "+script+" are not used; name them in Maven's settings.xml or the policy")
	}
	return own
}

// initScripts returns those that name repositories. Any of them may hold a login.
func initScripts(config *ecosystem.Config, home string) (naming []string) {
	scripts := []string{home + "/init.gradle", home + "/init.gradle.kts"}
	entries, _ := os.ReadDir(home + "/init.d") // most users have none
	for _, entry := range entries {
		if strings.HasSuffix(strings.TrimSuffix(entry.Name(), ".kts"), ".gradle") {
			scripts = append(scripts, home+"/init.d/"+entry.Name())
		}
	}
	for _, script := range scripts {
		if strings.Contains(string(config.ReadSecret(script)), "repositories") {
			naming = append(naming, script)
		}
	}
	return naming
}

func (p properties) proxy(protocol, usualPort string) string {
	setting := func(name string) string { return p["systemProp."+protocol+".proxy"+name] }
	host := strings.TrimSpace(setting("Host"))
	if host == "" {
		return ""
	}
	return proxyURL(host, cmp.Or(strings.TrimSpace(setting("Port")), usualPort), setting("User"), setting("Password"))
}

// login returns the Authorization header for the repository of some name, or "".
func (p properties) login(name string) string {
	setting := func(ending string) string {
		return cmp.Or(p[name+ending], os.Getenv("ORG_GRADLE_PROJECT_"+name+ending))
	}
	if setting("Password") == "" {
		return ""
	}
	return ecosystem.Basic(setting("Username"), setting("Password"))
}
