package maven

import (
	"strings"
	"testing"

	"github.com/git-pkgs/purl"

	"github.com/provgate/provgate/internal/ecosystem"
)

// These are the folders that the real wrappers made for those releases.
func TestDistributionsLieWhereTheWrappersLook(t *testing.T) {
	for version, place := range map[string]string{
		"3.8.8": "apache-maven-3.8.8/19d0d031",
		"3.9.3": "apache-maven-3.9.3-bin/326f10f4/apache-maven-3.9.3",
		"3.9.6": "apache-maven-3.9.6-bin/3311e1d4/apache-maven-3.9.6-bin.zip",
	} {
		d := distribution{buildTool: mavenTool, address: purl.DefaultRegistry("maven") + mavenPath(version)}
		setup := toolbox{}.Settle(ecosystem.Lockfile{Tool: "mvnw", Data: []byte(d.spec())}, "/tool", "/home")
		if !strings.HasPrefix(setup.Links["/home/.m2/wrapper/dists/"+place], "/tool/") {
			t.Errorf("%s is not among %v", place, setup.Links)
		}
	}
}

func TestDistributionsAreNamed(t *testing.T) {
	for address, want := range map[string]string{
		"https://any.test/gradle-8.10-rc-1-all.zip":   "distributions/gradle@8.10-rc-1",
		"https://any.test/gradle-8.5-bin.zip?from=ci": "distributions/gradle@8.5",
		"https://any.test/ours.zip":                   "distributions/gradle@0",
		"https://any.test" + mavenPath("4.0.0-rc-4"):  "org.apache.maven/apache-maven@4.0.0-rc-4",
		"https://any.test/apache-maven-3.9.1-bin.zip": "org.apache.maven/apache-maven@3.9.1",
	} {
		d := distribution{buildTool: gradleTool, address: address}
		if strings.Contains(address, "maven") {
			d.buildTool = mavenTool
		}
		if pin := d.pin(); pin.String() != want || pin.Registry != strings.Contains(address, "/org/") {
			t.Errorf("%s is %s, by name: %v", address, pin, pin.Registry)
		}
	}
}
