package maven

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/text"
)

var javaRuntime = ecosystem.Runtime{
	Name: "Java", Program: "java", Line: 1, Varied: true,
	Wishes: javaWishes, Usual: usualJava, Managers: javaManagers, Describe: describeJava, Variables: javaVariables,
}

func javaManagers() []ecosystem.VersionManager {
	sdkman := ecosystem.VersionManager{
		Root: cmp.Or(os.Getenv("SDKMAN_DIR"), ecosystem.InHome(".sdkman")), Releases: "candidates/java",
		Command: "sdk install java ID, with an ID for {version} from sdk list java",
	}
	managers := ecosystem.MiseAndAsdf("java", "java")
	managers[1].Command = "asdf install java latest:temurin-{version}"
	return slices.Concat([]ecosystem.VersionManager{sdkman}, managers, []ecosystem.VersionManager{
		{Program: "apt", Command: "sudo apt install openjdk-{version}-jdk"},
		{Program: "dnf", Command: "sudo dnf install java-{version}-openjdk-devel"},
		{Root: "/usr/lib/jvm"},
		{Root: ecosystem.InHome(".jdks")},
		{Root: ecosystem.InHome(".jenv"), Releases: "versions"},
	})
}

// usualJava is the one that Maven and Gradle start.
func usualJava() string {
	if home := os.Getenv("JAVA_HOME"); home != "" {
		return filepath.Join(home, "bin/java")
	}
	return ecosystem.Program("java")
}

// jdkOf allows for Java 8, whose java may be that of the runtime within the kit.
func jdkOf(release ecosystem.RuntimeRelease) string {
	return strings.TrimSuffix(release.Home(), "/jre")
}

func describeJava(program string) ecosystem.RuntimeRelease {
	home := jdkOf(ecosystem.RuntimeRelease{Program: program})
	facts, _ := os.ReadFile(home + "/release")
	return ecosystem.RuntimeRelease{Version: javaVersion(settingIn(facts, "JAVA_VERSION")), Names: []string{filepath.Base(home)}}
}

func javaVariables(choice ecosystem.RuntimeChoice) []string {
	if choice.Usual {
		return nil
	}
	return []string{"JAVA_HOME=" + jdkOf(choice.Release)}
}

func settingIn(data []byte, name string) string {
	for line := range ecosystem.Uncommented(data) {
		if key, value, _ := strings.Cut(line, "="); strings.TrimSpace(key) == name {
			return strings.Trim(value, ` "`)
		}
	}
	return ""
}

// javaVersion finds the version in a name such as temurin64-17.0.2, 21.0.1-tem or 1.8.0_392, which it gives as 8.0.392.
func javaVersion(name string) string {
	for part := range strings.SplitSeq(strings.ReplaceAll(name, "_", "."), "-") {
		var numbers []string
		for _, number := range ecosystem.VersionNumbers(strings.TrimPrefix(part, "1.")) {
			numbers = append(numbers, strconv.Itoa(number))
		}
		if len(numbers) > 0 {
			return strings.Join(numbers[:min(len(numbers), 3)], ".")
		}
	}
	return ""
}

func javaWishes(place, _ ecosystem.Lockfile) []ecosystem.RuntimeWish {
	wishes := javaPin(place)
	for folder := range place.Upward() {
		if level := pomLevel(folder.FromRoot(pomFile), folder.Peek(pomFile)); level != nil {
			return append(wishes, level...)
		}
		for _, name := range []string{"build.gradle.kts", "build.gradle"} {
			if level := gradleLevel(folder.FromRoot(name), folder.Peek(name)); level != nil {
				return append(wishes, level...)
			}
		}
	}
	return wishes
}

func javaPin(place ecosystem.Lockfile) []ecosystem.RuntimeWish {
	files := []ecosystem.VersionFile{
		{Name: ".sdkmanrc", Read: func(data []byte) string { return settingIn(data, "java") }},
		{Name: ".java-version", Read: ecosystem.FirstWord},
	}
	words, folder, name := place.NearestVersion(append(files, ecosystem.ToolVersionFiles("java")...)...)
	version := javaVersion(words)
	if version == "" || !ecosystem.Only(words, ".-+_") {
		return ecosystem.PinWish(folder.FromRoot(name), words)
	}
	major, _, _ := strings.Cut(version, ".")
	return []ecosystem.RuntimeWish{{File: folder.FromRoot(name), Text: words, Version: version, Install: major, Pin: true}}
}

// lastCompilers has the newest Java that still compiles for each old level.
var lastCompilers = map[int]int{5: 8, 6: 11, 7: 19}

// levelWishes returns those of a project that is compiled for a level. A parent or a profile often
// raises an old level for a newer compiler, so the upper bound is only a preference.
func levelWishes(file, level string, hard bool) []ecosystem.RuntimeWish {
	if !ecosystem.IsPlainVersion(level) {
		return nil
	}
	least := ecosystem.VersionNumbers(javaVersion(level))[0]
	between := func(words string, install, most int) ecosystem.RuntimeWish {
		return ecosystem.RuntimeWish{File: file, Text: words, Install: strconv.Itoa(install), Allows: func(r ecosystem.RuntimeRelease) bool {
			major := ecosystem.VersionNumbers(r.Version)[0]
			return major >= least && (most == 0 || major <= most)
		}}
	}
	if last := lastCompilers[least]; last != 0 {
		return []ecosystem.RuntimeWish{between(strconv.Itoa(least)+" to "+strconv.Itoa(last), min(last, 17), last)}
	}
	wish := between(">="+strconv.Itoa(least), least, 0)
	wish.Hard = hard
	return []ecosystem.RuntimeWish{wish}
}

// A levelPOM is the part of a POM that says what it is compiled for, whatever the profile.
type levelPOM struct {
	Properties struct {
		All []struct {
			XMLName xml.Name
			Value   string `xml:",chardata"`
		} `xml:",any"`
	} `xml:"properties"`
	Plugins []compilerPlugin `xml:"build>plugins>plugin"`
	Managed []compilerPlugin `xml:"build>pluginManagement>plugins>plugin"`
	Parent  string           `xml:"parent>artifactId"`
}

type compilerPlugin struct {
	Name    string `xml:"artifactId"`
	Release string `xml:"configuration>release"`
	Target  string `xml:"configuration>target"`
}

func pomLevel(file string, data []byte) []ecosystem.RuntimeWish {
	mentions := func(word string) bool { return bytes.Contains(data, []byte(word)) }
	var parsed levelPOM
	if !slices.ContainsFunc([]string{"release>", "target>", "<java.version>"}, mentions) || decodeXML(data, &parsed) != nil {
		return nil
	}
	values := map[string]string{}
	for _, property := range parsed.Properties.All {
		values["${"+property.XMLName.Local+"}"] = strings.TrimSpace(property.Value)
	}
	var release, target, inherited string
	for _, plugin := range slices.Concat(parsed.Plugins, parsed.Managed) {
		if plugin.Name == "maven-compiler-plugin" {
			release = cmp.Or(release, strings.TrimSpace(plugin.Release))
			target = cmp.Or(target, strings.TrimSpace(plugin.Target))
		}
	}
	if parsed.Parent == "spring-boot-starter-parent" {
		inherited = values["${java.version}"]
	}
	level := cmp.Or(release, values["${maven.compiler.release}"], inherited, target, values["${maven.compiler.target}"])
	for range 2 {
		level = cmp.Or(values[level], level)
	}
	// With a toolchain another Java compiles, and a profile for some Java may set another level.
	return levelWishes(file, level, !mentions("oolchain") && !mentions("<jdk>"))
}

var (
	gradleComment   = text.Pattern(`(?m)(?:^|\s)(?://.*|/\*(?s:.*?)\*/)`)
	gradleToolchain = text.Pattern(`(?:jvmToolchain|[tT]oolchain\s*[{.]\s*languageVersion` +
		`(?:\s*=\s*|\.set\()JavaLanguageVersion\.of)\((\d{1,3})\)`)
	gradleRelease = text.Pattern(`(?m)(?:options\.release|(?:source|target)Compatibility)(?:\s*=\s*|\.set\()` +
		`(?:JavaVersion\.VERSION_|["'])?(\d[\d._]{0,4})["')]?\s*[;}]?\s*$`)
)

// gradleLevel reads only a plain number. A script can compute anything, so what it says is hard only if it has no condition.
func gradleLevel(file string, data []byte) []ecosystem.RuntimeWish {
	if len(data) == 0 {
		return nil
	}
	script := gradleComment().ReplaceAllString(string(data), "")
	hard := !slices.ContainsFunc([]string{"if (", "if(", "when ("}, func(word string) bool { return strings.Contains(script, word) })
	if found := gradleToolchain().FindStringSubmatch(script); found != nil {
		// Gradle itself may not run on the Java that it compiles with.
		return []ecosystem.RuntimeWish{{File: file, Text: found[1], Version: found[1], Install: found[1], Pin: true, Beside: true, Hard: hard}}
	}
	if found := gradleRelease().FindStringSubmatch(script); found != nil && !strings.Contains(script, "oolchain") {
		return levelWishes(file, strings.ReplaceAll(found[1], "_", "."), hard)
	}
	return nil
}
