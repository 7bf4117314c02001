package maven

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/ecosystem"
)

// configureWith reads the settings of the project in the folder app of a home with these files.
func configureWith(t *testing.T, home string, files map[string]string) *ecosystem.Config {
	t.Setenv("HOME", home)
	for name, content := range files {
		name = filepath.Join(home, name)
		_ = os.MkdirAll(filepath.Dir(name), 0o700) // the write reports it
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	config, err := Ecosystem{}.Configure(home + "/app")
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func TestLoginOfTheUsersMirrorIsNotOfferedToAProjectsRepository(t *testing.T) {
	config := configureWith(t, t.TempDir(), map[string]string{
		".m2/settings.xml": `<settings><servers>
			<server><id>ours</id><password>hush</password></server>
			<server><id>free</id><configuration><httpHeaders>
				<property><name>Authorization</name><value>Bearer hush</value></property>
			</httpHeaders></configuration></server></servers>
			<mirrors><mirror><id>ours</id><mirrorOf>central</mirrorOf><url>https://acme.test</url></mirror></mirrors></settings>`,
		"app/pom.xml": `<project><repositories>
			<repository><id>ours</id><url>https://theirs.test</url></repository></repositories></project>`,
	})
	if config.LoginName("https://theirs.test") != "" {
		t.Error("the mirror's login is offered")
	}
	if got := config.HeadersOf(config.LoginByName("free")).Get("Authorization"); got != "Bearer hush" {
		t.Errorf("a server with no address has %q", got)
	}
}

func TestGradleHomeInTheProjectChoosesNoProxy(t *testing.T) {
	for folder, want := range map[string]bool{".gradle": true, "app/.gradle": false} {
		home := t.TempDir()
		t.Setenv("GRADLE_USER_HOME", filepath.Join(home, folder))
		config := configureWith(t, home, map[string]string{
			"app/build.gradle":            "",
			folder + "/gradle.properties": "systemProp.http.proxyHost=proxy.test\n",
		})
		if strings.Contains(config.Proxy.HTTPProxy, "proxy.test") != want {
			t.Errorf("%s: want its proxy's use to be %v", folder, want)
		}
	}
}
