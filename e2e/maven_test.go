//go:build linux

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
	"github.com/provgate/provgate/internal/testsigstore"
)

// briefJVM keeps Java from optimising a program that will have ended before that pays.
const briefJVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"

func mavenWorld(t *testing.T, tool string) *world {
	testenv.Need(t, tool)
	w := newWorld(t)
	if tool == "mvn" {
		w.write(".mvn/jvm.config", briefJVM)
	}
	w.write(w.home+"/.m2/settings.xml", "<settings><mirrors><mirror><id>ours</id><mirrorOf>central</mirrorOf><url>"+w.public.URL+reg.Maven+"</url></mirror></mirrors></settings>")
	return w
}

// inherit needs no plugin: mvn validate fetches just the parent.
func (w *world) inherit(group, version, more string) {
	w.write("pom.xml", fmt.Sprintf("<project><modelVersion>4.0.0</modelVersion><artifactId>app</artifactId><version>1</version>\n"+
		"<parent><groupId>%s</groupId><artifactId>base</artifactId><version>%s</version><relativePath/></parent>%s</project>", group, version, more))
}

var validate = []string{"mvn", "-B", "-C", "validate"}

func TestMavenIsRecordedOnce(t *testing.T) {
	w := mavenWorld(t, "mvn")
	w.public.POM(release{Name: "org.left/base"}, "pom")
	w.public.POM(release{Name: "org.left/base", Version: "2.0", Age: time.Hour}, "pom")
	w.inherit("org.left", "1.0", "")
	w.pg("run", "--", "true").ok()
	w.pg(append([]string{"run", "--"}, validate...)...).refused("pom.xml: it is not approved", "provgate approve -- mvn -B -C validate")
	w.run(validate...).ok().says("first recorded", "+ org.left/base@1.0").never("Downloading")
	w.write("pom.xml", strings.Replace(w.read("pom.xml"), "<version>1</version>", "<!-- bumped -->\r\n<version>2</version>", 1))
	w.pg(append([]string{"run", "--offline", "--approve", "--"}, validate...)...).ok().never("recorded")
	w.pg("run", "--", "mvn", "-B", "org.other:tool:1:go").refused("refused org.other/tool@1", "provgate approve -- mvn -B org.other:tool:1:go").prints("403 provgate: refused")
	w.neverAsked(w.public, "other")
	w.pg("revoke", "pkg:maven/org.left:base@<1.1").ok()
	w.run(validate...).refused("was revoked")
	w.inherit("org.left", "2.0", "")
	w.run(validate...).refused("min_age")
}

func TestMavenGroupsHaveOneOwner(t *testing.T) {
	w := mavenWorld(t, "mvn")
	private := w.registry()
	private.POM(release{Name: "com.acme.tools/base"}, "pom")
	w.public.POM(release{Name: "com.acme.tools/base"}, "pom")
	w.public.POM(release{Name: "com.acme.tools/base", Version: "9.0"}, "pom")
	declared := "<repositories><repository><id>acme</id><url>" + private.URL + reg.Maven + "</url></repository></repositories>"
	w.inherit("com.acme.tools", "1.0", declared)
	w.run(validate...).refused("nothing states which names each owns")
	w.pg("allow", "source:maven:com.acme*="+private.URL+reg.Maven).ok()
	w.run(validate...).ok()
	w.pg("why", "base").ok().prints(private.URL)
	w.inherit("com.acme.tools", "9.0", declared)
	w.run(validate...).fails().prints("com.acme.tools:base:pom:9.0")
	w.neverAsked(w.public, "acme")
}

func TestMavenEvidence(t *testing.T) {
	n := mavenWorld(t, "mvn").notary().trust("")
	publish := func(version string) (path string) {
		n.public.POM(release{Name: "org.left/base", Version: version}, "pom")
		n.inherit("org.left", version, "")
		return reg.Maven + "/org/left/base/" + version + "/base-" + version + ".pom"
	}
	first := publish("1.0")
	bundle := n.authority.Attest(testsigstore.Build{Subject: "pom", Digest: map[string]string{"sha256": sha256Of(n.public.Get(first))}, PredicateType: "https://any.test", Repository: acme})
	n.public.Put(first+".sigstore.json", bundle)
	n.run(validate...).ok().says("1 attested")
	n.public.Put(publish("1.1")+".sigstore.json", bundle)
	n.run(validate...).refused("org.left/base@1.1", "the signature")
	n.public.Put(publish("1.2")+".sha1", []byte(strings.Repeat("0", 40)))
	n.run(validate...).refused("but the pin is sha1:0000")
}

func TestGradleVerificationMetadataIsHonoured(t *testing.T) {
	w := mavenWorld(t, "curl")
	jar := w.public.POM(release{Name: "org.left/lib"}, "jar")
	w.write("build.gradle", "")
	demand := func(sum string) {
		w.write("gradle/verification-metadata.xml", `<verification-metadata><components><component group="org.left" name="lib" version="1.0">`+
			`<artifact name="lib-1.0.jar"><sha256 value="`+sum+`"/></artifact></component></components></verification-metadata>`)
	}
	demand(strings.Repeat("0", 64))
	w.pg("approve", "--yes", "--", "curl", "-sSf", "-o", "/dev/null", jar.URL).fails().says("but the pin is sha256:0000")
	demand(jar.SHA256)
	w.pg("approve", "--yes", "--", "sh", "-c", "curl -sf "+jar.URL+" "+strings.Replace(jar.URL, ".jar", ".module", 1)+"; true").ok()
	w.run("curl", "-s", "-o", "/dev/null", "-w", "%{http_code}", strings.Replace(jar.URL, ".jar", ".module", 1)).prints("404")
	w.write("gradle.lockfile", "org.left:lib:1.1=runtimeClasspath\n")
	w.run("curl", "-sSf", jar.URL).fails().says("no approved manifest pins it")
}

func TestMavenPluginMayNeedAReleaseOfTheProjectItself(t *testing.T) {
	w := mavenWorld(t, "curl")
	w.copyIn("../testdata/projects/maven-wrapper")
	w.policy(`approval { min_age = "0s" }`)
	earlier := w.public.POM(release{Name: "test.app/app", Version: "0.9"}, "jar")
	const plugin = reg.Maven + "/org/left/plugin/1/plugin-1.pom"
	w.public.Put(plugin, []byte("<project><dependencies><dependency><groupId>test.app</groupId><artifactId>app</artifactId>"+
		"</dependency></dependencies></project>"))
	w.pg("approve", "--yes", "--", "curl", "-sSf", earlier.URL).fails().says("one of this project's workspaces")
	w.neverAsked(w.public, "test/app")
	w.pg("approve", "--yes", "--", "curl", "-sSf", w.public.URL+plugin, earlier.URL).ok().says("test.app/app@0.9")
}
