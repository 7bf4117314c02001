// Package maven is the ecosystem of Maven and Gradle. Their plugins fetch what
// no file lists, so a manifest comes from recording a build.
//
// Other packages reach it through package all. The gate later repeats what that build was told, so the
// same build finds the same files, and no others.
package maven

import (
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"encoding/xml"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/provgate/provgate/internal/ecosystem"
)

// Ecosystem implements ecosystem.Ecosystem.
type Ecosystem struct{ ecosystem.Defaults }

// Name returns the purl type.
func (Ecosystem) Name() string { return "maven" }

const (
	pomFile          = "pom.xml"
	verificationFile = "gradle/verification-metadata.xml"
)

var gradleScripts = []string{"settings.gradle.kts", "settings.gradle", "build.gradle.kts", "build.gradle"}

var traits = ecosystem.Traits{
	Lockfiles: append([]string{pomFile}, gradleScripts...),
	Declaring: []string{"*gradle.lockfile", path.Base(verificationFile), "*.versions.toml"},
	Tools:     []string{"mvn", "mvnw", "gradle", "gradlew"},
	Toolbox:   toolbox{},
	Runtime:   &javaRuntime,
	Recorded:  true,
	Refusals:  ecosystem.ProblemJSON,
	// Local repositories, the wrappers' downloads, and what Gradle, Groovy and Ant add to every build.
	InHome: []string{
		mavenHome, gradleWrapper, ".ivy2", ".gradle/caches/modules-2", ".gradle/init.d", ".gradle/init.gradle", ".gradle/init.gradle.kts",
		".groovy/lib", ".groovy/grapes", ".ant/lib",
	},

	Namespaced:  true,
	LockEndings: []string{".lockfile"},
	Output:      []string{"target", "build", ".gradle"},
	PrefixMarks: []string{"lib/jvm.cfg", "jre/lib/rt.jar", "bin/m2.conf", "lib/agents"}, // a JDK, Java 8's, Maven and Gradle
	Variables:   []string{"JAVA_HOME"},
	Mirror:      ecosystem.Mirror{Path: "/maven", Clients: mirrorClients},

	Shims: ecosystem.Shims{Names: []string{"mvn", "gradle"}},
}

// Traits implements ecosystem.Ecosystem.
func (Ecosystem) Traits() *ecosystem.Traits { return &traits }

// Every repository that a POM names is the gate, which asks each name's own source.
const settingsInside = `<settings><localRepository>%s</localRepository>
<mirrors><mirror><id>provgate</id><mirrorOf>external:*</mirrorOf><url>%s</url></mirror></mirrors></settings>
`

func escapeXML(text string) string {
	var escaped strings.Builder
	_ = xml.EscapeText(&escaped, []byte(text)) // a Builder does not fail
	return escaped.String()
}

// Client gives the run's CA to the two tools alone unless hosts are granted: JAVA_TOOL_OPTIONS makes every JVM print a line.
func (Ecosystem) Client(config *ecosystem.Config, inside ecosystem.Inside) ecosystem.Setup {
	store := ecosystem.FilesDir + "/ca.p12"
	trust := "-Djavax.net.ssl.trustStore=" + store
	setup := ecosystem.Setup{
		Files: map[string][]byte{store: trustStore(inside.CAPEM)},
		Env: []string{
			"MAVEN_OPTS=" + trust,
			"GRADLE_OPTS=" + trust + " -Dorg.gradle.daemon.registry.base=" + ecosystem.CacheDir + "/gradle -Dorg.gradle.welcome=never",
		},
	}
	// With neither wget nor curl, Maven's wrapper fetches its jar with a plain java.
	if inside.Online || (inside.InUse && ecosystem.Program("curl") == "" && ecosystem.Program("wget") == "") {
		setup.Env = append(setup.Env, "JAVA_TOOL_OPTIONS="+trust)
	}
	if inside.InUse {
		setup.Fleeting = []string{inside.Home + "/" + mavenHome, inside.Home + "/.gradle/caches/modules-2"}
		setup.Files[inside.Home+"/.m2/settings.xml"] = fmt.Appendf(nil, settingsInside, escapeXML(ecosystem.JoinedDir("maven")+"/"+repositoryDir),
			escapeXML(inside.Default(config)))
	}
	return setup
}

// trustStore encodes certificates without parsing them, which would slow a start where the host's are among them.
func trustStore(bundle []byte) []byte {
	var entries []pkcs12.TrustStoreEntry
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			entries = append(entries, pkcs12.TrustStoreEntry{Cert: &x509.Certificate{Raw: block.Bytes}, FriendlyName: strconv.Itoa(len(entries))})
		}
	}
	store, _ := pkcs12.Passwordless.EncodeTrustStoreEntries(entries, "") // it only wraps bytes
	return store
}

// Activity recognises the tools' start scripts. Maven writes to its repository even when it fetches nothing.
func (Ecosystem) Activity(args []string) (ecosystem.Activity, []string) {
	if len(args) < 2 || !strings.HasSuffix(args[0], "sh") || !slices.Contains(traits.Tools, path.Base(args[1])) {
		return ecosystem.Bystander, nil
	}
	if strings.HasPrefix(path.Base(args[1]), "mvn") {
		return ecosystem.Writer, ecosystem.Typed(args[1:])
	}
	return ecosystem.Fetcher, ecosystem.Typed(args[1:])
}

// Remedy implements ecosystem.Ecosystem.
func (Ecosystem) Remedy(want ecosystem.Want) string {
	switch {
	case want.Typed != nil:
		return ecosystem.Record(want.Typed...)
	case cmp.Or(want.Lockfile, pomFile) == pomFile:
		return ecosystem.Record("mvn", "verify")
	}
	return ecosystem.Record("gradle", "build")
}

var mirrorClients = map[string]ecosystem.Settings{
	"maven": {
		Text: `<!-- settings.xml -->
<settings>
  <mirrors><mirror><id>provgate</id><mirrorOf>*</mirrorOf><url>{url}/maven</url></mirror></mirrors>
{token}</settings>
`,
		Token: "  <servers><server><id>provgate</id><username>token</username><password>${env.PROVGATE_TOKEN}</password></server></servers>\n",
	},
	"gradle": {Text: `// ~/.gradle/init.d/provgate.gradle
def redirect = { repository ->
  if (repository instanceof MavenArtifactRepository && repository.url.scheme != "file") {
    repository.url = "{url}/maven"
    repository.allowInsecureProtocol = true
{token}  }
}
beforeSettings { it.pluginManagement.repositories.all(redirect); it.dependencyResolutionManagement.repositories.all(redirect) }
allprojects { repositories.all(redirect); buildscript.repositories.all(redirect) }
`, Token: "    repository.credentials { username = \"token\"; password = System.getenv(\"PROVGATE_TOKEN\") }\n"},
}
