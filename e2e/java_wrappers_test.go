//go:build linux

package e2e

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
)

const mavenWrapperFile = ".mvn/wrapper/maven-wrapper.properties"

// wrapMaven publishes a stand-in for Maven at the user's mirror, and has the project's wrapper name it in the public repository.
func (w *world) wrapMaven(script string) (settings string, archive []byte) {
	testenv.Need(w.T, "wget", "unzip")
	const place = "/org/apache/maven/apache-maven/3.9.1/apache-maven-3.9.1-bin.zip"
	archive = reg.Zip("apache-maven-3.9.1/", map[string]string{"bin/mvn": "#!/bin/sh\n" + script})
	w.public.Put(reg.Maven+place, archive)
	w.policy(`approval { min_age = "0s" }`)
	w.copyIn("../testdata/projects/maven-wrapper")
	settings = "# ours\r\ndistributionUrl=" + defaultRegistry("maven") + place + "\r\n"
	w.write(mavenWrapperFile, settings)
	return settings, archive
}

func TestMavenWrapperGetsAPinnedDistributionInASandbox(t *testing.T) {
	w := mavenWorld(t, "git")
	settings, archive := w.wrapMaven(`git rev-parse HEAD || exit 3
		echo "Maven is on $(cat /etc/hostname)"; touch "$0" || echo unchanged; touch ` + w.root + `/escaped; true`)
	commit := w.commit()
	w.run("true").ok().never("apache-maven")
	w.neverAsked(w.public, "apache-maven")

	w.write(mavenWrapperFile, settings+"distributionSha256Sum="+strings.Repeat("0", 64)+"\r\n")
	w.run("./mvnw", "test").refused("but the pin is sha256:0000").never("the wrapper is on")
	w.write(mavenWrapperFile, settings+"distributionSha256Sum=soon\r\n")
	w.run("./mvnw", "test").exits(125).says("its distributionSha256Sum")

	w.write(mavenWrapperFile, settings+"distributionSha256Sum="+sha256Of(archive)+"\r\n")
	w.run("./mvnw", "test").ok().says("+ org.apache.maven/apache-maven@3.9.1", "first recorded").
		prints("the wrapper is on provgate", "Maven is on provgate", "unchanged", commit).never("downloads")
	w.absent(w.root + "/escaped")
	// The recording has succeeded, which it could not without the history.
	w.pg("run", "--offline", "--approve", "--", "./mvnw", "test").ok().never("recorded", "downloads")

	w.pg("revoke", "pkg:maven/org.apache.maven:apache-maven@3.9.1").ok()
	w.run("./mvnw", "test").refused("was revoked").never("Maven is on")
	w.sh("ls -R ~/.m2; true").ok().never("dists")
}

// Here the wrapper fetches Maven itself while it is recorded, with a wget that may read no variable for its CAs.
func TestMavenWrapperAsksOneQuestion(t *testing.T) {
	w := mavenWorld(t, "sh")
	w.wrapMaven("echo built")
	s := w.screen()
	s.press("provgate run -- ./mvnw test; echo status=$?\r", "first recorded", "+ org.apache.maven/apache-maven@3.9.1", "Approve? [y/N]")
	s.press("y\r", "built", "status=0")
	w.pg("run", "--", "./mvnw", "test").ok().prints("built").never("downloads")
}

func TestBuildToolsThatAreNotInstalled(t *testing.T) {
	w := mavenWorld(t, "sh")
	w.wrapMaven("echo built")
	w.env = append(w.env, "PATH="+binDir)
	w.run("mvn", "test").ok().prints("built")
	w.run("gradle", "test").exits(127).says("gradle is not installed")
}

// The wrapper's jar is the real one. A class that says where it runs stands in for Gradle.
func TestGradleWrapperGetsAPinnedDistributionInASandbox(t *testing.T) {
	testenv.Need(t, "gradle", "javac", "jar", "unzip")
	w := newWorld(t)
	gradle, _ := exec.LookPath("gradle")
	gradle, _ = filepath.EvalSymlinks(gradle)
	w.write(w.root+"/made/GradleMain.java", `package org.gradle.launcher; public class GradleMain { public static void main(String[] args)
		throws Exception { System.out.println("Gradle is on " + java.net.InetAddress.getLocalHost().getHostName()); } }`)
	w.host("sh", "-ec", `mkdir gradle; unzip -q "$0" gradle-wrapper.jar -d gradle/wrapper; cd "$1"; javac -d . *.java; jar cf launcher.jar org`,
		w.glob(filepath.Dir(gradle) + "/../lib/plugins/gradle-wrapper-main-*.jar")[0], w.root+"/made").ok()
	archive := reg.Zip("gradle-9.0/", map[string]string{"bin/gradle": "", "lib/gradle-launcher-9.0.jar": w.read(w.root + "/made/launcher.jar")})
	downloads := w.registry()
	downloads.Put("/gradle-9.0-bin.zip", archive)
	w.write("build.gradle", "")
	w.write("gradlew", `exec java -cp gradle/wrapper/gradle-wrapper.jar org.gradle.wrapper.GradleWrapperMain "$@"`)
	pin := func(sum string) {
		w.write("gradle/wrapper/gradle-wrapper.properties",
			"distributionUrl="+strings.ReplaceAll(downloads.URL, ":", `\:`)+"/gradle-9.0-bin.zip\ndistributionSha256Sum="+sum+"\n")
	}
	pin(strings.Repeat("0", 64))
	w.pg("run", "--", "sh", "gradlew").refused("it is not approved")
	w.run("sh", "-c", "echo mvn").ok()
	s := w.screen()
	s.press("provgate run -- sh gradlew; echo status=$?\r", downloads.URL+"/gradle-9.0-bin.zip", "Contact them?")
	s.press("n\r", "status=77")
	w.neverAsked(downloads, "gradle")
	w.run("sh", "gradlew").refused("but the pin is sha256:0000")

	pin(sha256Of(archive))
	w.run("sh", "gradlew").ok().prints("Gradle is on provgate").never("Downloading")
	w.sh("mkdir ~/.gradle/wrapper/planted").ok()
	w.pg("revoke", "sha256:"+sha256Of(archive)).ok()
	w.run("sh", "gradlew").refused("was revoked")
	w.sh("ls -R ~/.gradle").ok().never("dists", "planted")
}

func TestGradlesPluginPortalTakesOnePrintedGrant(t *testing.T) {
	w := mavenWorld(t, "curl")
	portal := w.registry()
	w.env = append(w.env, "HTTP_PROXY="+portal.URL)
	const origin = "http://plugins.acme.test"
	atPortal := func(r *reg.Registry, name string) string {
		return strings.Replace(r.POM(release{Name: name}, "jar").URL, r.URL, origin, 1)
	}
	w.write("build.gradle", "")
	w.write("gradlew", `curl -sSf "$@" > /dev/null`)
	build := []string{
		"sh", "gradlew",
		atPortal(portal, "org.left.tidy/org.left.tidy.gradle.plugin"), atPortal(portal, "org.left/tidy-gradle-plugin"),
		atPortal(w.public, "org.left/lib"),
	}
	// The default source is a mirror, so the printed grant leaves its private names alone.
	w.run(build...).fails().says("it is not one of your sources").never("*gradle*").followHint("to allow it")
	private := []string{"sh", "gradlew", atPortal(w.public, "com.corp/gradle-conventions")}
	w.run(build[:3]...).ok().says("org.left.tidy.gradle.plugin@1.0")
	w.run(private...).ok()
	w.pg("allow", "source:maven:*gradle*="+origin+reg.Maven).ok()
	w.run(build...).ok().says("org.left/tidy-gradle-plugin@1.0", "org.left/lib@1.0")
	w.neverAsked(portal, "org/left/lib")
	w.neverAsked(w.public, "tidy")

	newer := strings.ReplaceAll(private[2], "1.0", "2.0")
	w.run("sh", "gradlew", newer).fails().says("com.corp/gradle-conventions: it was approved from")
	w.neverAsked(portal, "conventions")

	w.pg("allow", "source:maven:io.x*="+w.registry().URL+reg.Maven).ok()
	w.run("sh", "gradlew", atPortal(portal, "io.x/secret-gradle-plugin")).fails().says("neither was asked")
	w.neverAsked(portal, "secret")
}
