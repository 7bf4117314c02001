//go:build linux

package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/git-pkgs/purl"

	"github.com/provgate/provgate/internal/testenv"
)

var defaultRegistry = purl.DefaultRegistry

func sha256Of(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// A realProject has dependencies from the real registry.
type realProject struct {
	lockfile string
	// test must print passed. stranger asks for a package that is not approved.
	test, passed, stranger string
	// owned is a pattern that covers one of the dependencies.
	owned string
}

// conforms is what every ecosystem owes a project.
func (w *world) conforms(p realProject) {
	w.Helper()
	locked := w.read(p.lockfile)
	w.pg("run", "--", "sh", "-c", p.test).refused("provgate approve")
	w.sh(p.test).ok().prints(p.passed)
	w.pg("run", "--offline", "--", "sh", "-c", p.test).ok().prints(p.passed)
	if w.read(p.lockfile) != locked {
		w.Fatalf("%s has changed", p.lockfile)
	}
	w.pg("run", "--", "sh", "-c", p.stranger).refused("provgate: refused", "provgate approve")
	w.write(p.lockfile, locked)
	w.pg("allow", "source:"+p.owned+"="+w.public.URL+"/private").ok()
	w.pg("run", "--", "sh", "-c", p.test).refused("owns")
}

func realWorld(t *testing.T, programs ...string) *world {
	testenv.Need(t, programs...)
	w := newWorld(t)
	w.useRealRegistry()
	return w
}

func TestRealPython(t *testing.T) {
	w := realWorld(t, "uv", "/usr/bin/pip")
	w.preferSystemPython()
	w.copyIn("../examples/python")
	w.host("uv", "lock", "--exclude-newer", "7 days").ok()
	w.host("sh", "-ec", "mkdir ../pip; uv export -q --frozen --no-emit-project > ../pip/requirements.txt").ok()
	w.conforms(realProject{"uv.lock", "uv sync --frozen && uv run pytest && mean 1 2", "1 passed", "uv pip install six", "pypi:numpy"})
	w.project, w.env = w.home+"/pip", append(w.env, "PROVGATE_HOME="+w.root+"/second")
	w.sameTreeAsPip()
}

func TestRealPythonExtension(t *testing.T) {
	w := realWorld(t, "uv", "/usr/bin/pip", "git", "cc")
	w.preferSystemPython()
	if w.host("sh", "-c", `test -f "$(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h"`).status != 0 {
		t.Skip("Python's headers are not installed")
	}
	w.copyIn("../testdata/projects/python-extension")
	w.host("sh", "-ec", commitAndTag+"v1.2").ok()
	w.run("uv", "run", "speedy").ok().prints("compiled 1.2 1.2")
	w.run("speedy").ok().never("running")
	w.absent("uv.lock")
}

func TestRealGo(t *testing.T) {
	w := realWorld(t, "go")
	w.env = append(w.env, "GOFLAGS=-buildvcs=false")
	for _, name := range []string{"go.mod", "go.sum"} {
		content, err := os.ReadFile("../" + name)
		w.check(err)
		w.write(name, string(content))
	}
	for _, dir := range []string{"manifest", "internal"} {
		w.project = w.home + "/app/" + dir
		w.copyIn("../" + dir)
	}
	w.project = w.home + "/app"
	w.conforms(realProject{"go.sum", "go test ./manifest", "ok", "go get github.com/google/btree", "golang:github.com/spf13/*"})
}

func TestRealCargo(t *testing.T) {
	w := realWorld(t, "cargo")
	w.cargoProject("itoa = '=1.0.15'\nlibc = '=0.2.172'", `assert_eq!(itoa::Buffer::new().format(libc::EPERM), "1")`)
	w.host("cargo", "generate-lockfile").ok()
	w.conforms(realProject{"Cargo.lock", "cargo test", "1 passed", "cargo add ryu", "cargo:itoa"})
}

func TestRealManagers(t *testing.T) {
	eachManager(t, func(w *world, tool, lockfile string) {
		w.useRealRegistry()
		w.workspace(JSON{"esbuild": "0.21.5"}, JSON{"ms": "2.1.3"}, "echo 'let n: number' | esbuild --loader=ts")
		w.host("sh", "-ec", "YARN_NODE_LINKER=node-modules "+tool+" install; rm -rf node_modules").ok()
		w.conforms(realProject{lockfile, tool + " run test", "let n;", "cd packages/lib && " + tool + " add left-pad", "npm:esbuild"})
	})
}

const javaTest = "public class SumTest { @org.junit.Test public void adds() { org.junit.Assert.assertEquals(2, 1 + 1); } }\n"

func TestRealMaven(t *testing.T) {
	w := realWorld(t, "mvn", "javac")
	w.write(".mvn/jvm.config", briefJVM)
	w.write("src/test/java/SumTest.java", javaTest)
	w.write("pom.xml", `<project><modelVersion>4.0.0</modelVersion><groupId>test.app</groupId><artifactId>app</artifactId><version>1</version>
<properties><maven.compiler.source>17</maven.compiler.source><maven.compiler.target>17</maven.compiler.target></properties>
<dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.13.2</version><scope>test</scope></dependency></dependencies></project>`)
	// A mirror that sends no Last-Modified dates every file by its name's newest release, which may be today's.
	w.policy(`approval { min_age = "0s" }`)
	w.conforms(realProject{"pom.xml", "mvn -B test", "Tests run: 1, Failures: 0", "mvn -B package", "maven:junit:*"})
}

func TestRealGradle(t *testing.T) {
	w := realWorld(t, "gradle", "javac")
	w.write("gradle.properties", "org.gradle.jvmargs="+briefJVM)
	w.write("src/test/java/SumTest.java", javaTest)
	w.write("build.gradle", `plugins { id 'java' }
repositories { mavenCentral() }
configurations { more }
dependencies { testImplementation 'junit:junit:4.13.2'; more 'org.slf4j:slf4j-api:2.0.9' }
configurations.testRuntimeClasspath.resolutionStrategy.activateDependencyLocking()
test { testLogging.events 'passed' }
tasks.register('stranger') { doLast { configurations.more.resolve() } }
`)
	w.write("gradle.lockfile", "junit:junit:4.13.2=testRuntimeClasspath\norg.hamcrest:hamcrest-core:1.3=testRuntimeClasspath\nempty=\n")
	w.policy(`approval { min_age = "0s" }`)
	w.conforms(realProject{"gradle.lockfile", "gradle cleanTest test", "adds PASSED", "gradle stranger", "maven:junit:*"})
}

func TestRealDebian(t *testing.T) {
	w := aptWorld(t)
	w.useRealRegistry()
	// Only the distribution's own sources, whatever else this machine has.
	for name, file := range map[string]string{"a.sources": "sources.list.d/debian.sources", "b.sources": "sources.list.d/ubuntu.sources", "c.list": "sources.list"} {
		content, _ := os.ReadFile("/etc/apt/" + file)
		w.write(w.root+"/sources/"+name, string(content))
	}
	test := strings.Replace(aptDownload, "update", "update -qq", 1) + "hello && dpkg-deb -f hello*.deb Package && rm hello*.deb"
	w.conforms(realProject{"README", test, "hello", "apt-get download sl", "deb:*/hello"})
}
