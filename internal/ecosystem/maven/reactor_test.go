package maven

import (
	"strings"
	"testing"
)

func TestModuleThatIsNotBuiltAddsNoRepository(t *testing.T) {
	parsed := map[string]pom{
		"pom.xml": {Artifact: "all"}, "base/pom.xml": {Artifact: "base"},
		"lib/pom.xml": {Artifact: "lib", Parent: "base"}, "extra/pom.xml": {Artifact: "extra", Parent: "all"},
	}
	for command, want := range map[string]bool{
		"mvn test -pl lib": false, "./mvnw --projects ./lib/ test": false,
		"mvn test": true, "mvn -pl lib,extra test": true, "mvn -pl lib -am test": true, "mvn -pl :lib test": true,
		"mvn -pl !lib test": true, "sh build -pl lib": true,
	} {
		commands := [][]string{strings.Fields(command)}
		if got := mayTakePart("extra/pom.xml", parsed, commands); got != want {
			t.Errorf("%s: %t", command, got)
		}
		if !mayTakePart("base/pom.xml", parsed, commands) {
			t.Errorf("%s: the parent is left out", command)
		}
	}
}
