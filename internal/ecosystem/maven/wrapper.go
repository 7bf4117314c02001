package maven

import (
	"path"
	"strings"

	"github.com/git-pkgs/purl"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/manifest"
)

// A buildTool is Maven or Gradle.
type buildTool struct {
	program, wrapper string
	// settings is the wrapper's file, and name that of the tool's package.
	settings, name string
}

var (
	mavenTool = buildTool{"mvn", "mvnw", ".mvn/wrapper/maven-wrapper.properties", "org.apache.maven/apache-maven"}
	// No repository has Gradle. Its name starts with no real group, whose owner would have a claim to it.
	gradleTool = buildTool{"gradle", "gradlew", "gradle/wrapper/gradle-wrapper.properties", "distributions/gradle"}
)

// usualMaven is brought where the user has no Maven and the project names none.
const usualMaven = "3.9.16"

// A distribution is the archive of a build tool, as a wrapper names it.
type distribution struct {
	buildTool
	address, sha256 string
}

// distributionOf reads what spec wrote.
func distributionOf(tool ecosystem.Lockfile) distribution {
	d := distribution{buildTool: mavenTool}
	if strings.HasPrefix(tool.Tool, gradleTool.program) {
		d.buildTool = gradleTool
	}
	_, rest, _ := strings.Cut(string(tool.Data), "+")
	d.address, d.sha256, _ = strings.Cut(rest, "\n")
	return d
}

// spec starts with the words that name the release, which end at the first plus sign.
func (d distribution) spec() string {
	return strings.ReplaceAll(d.stem(), "+", "-") + "+" + d.address + "\n" + d.sha256
}

func (d distribution) file() string {
	address, _, _ := strings.Cut(d.address, "?")
	return path.Base(address)
}

func (d distribution) stem() string { return strings.TrimSuffix(d.file(), path.Ext(d.file())) }

var versionInName = text.Pattern(`-(\d[\w.+-]*?)(?:-bin|-all)?$`)

func (d distribution) version() string {
	if match := versionInName().FindStringSubmatch(d.stem()); match != nil {
		return match[1]
	}
	return "0"
}

func mavenPath(version string) string {
	return "/" + pathOf(mavenTool.name, version, "apache-maven-"+version+"-bin.zip")
}

// repository returns the base URL of the repository that the address lies in, if it is that of a release of Maven.
func (d distribution) repository() (base string, found bool) {
	base, found = strings.CutSuffix(d.address, mavenPath(d.version()))
	return base, found && d.buildTool == mavenTool
}

// pin takes a release of Maven by its name, and so from the user's source, whichever repository the project names.
func (d distribution) pin() *ecosystem.Pin {
	if _, released := d.repository(); released {
		return pinOf(ecosystem.Ask{Name: d.name, Version: d.version(), File: d.file()})
	}
	return ecosystem.AddressPin("maven", d.name, d.version(), d.address)
}

// toolbox implements ecosystem.Wrappers.
type toolbox struct{}

// Wanted returns what each wrapper names. That also stands in for a program that the user has not installed.
func (toolbox) Wanted(lock ecosystem.Lockfile) (pins []ecosystem.ToolPin) {
	if lock.File == "" {
		return nil
	}
	for _, tool := range []buildTool{mavenTool, gradleTool} {
		file, d := tool.namedBy(lock)
		if d.address != "" {
			pins = append(pins, ecosystem.ToolPin{Program: tool.wrapper, File: file, Spec: d.spec()})
		} else if tool == mavenTool && lock.File == pomFile {
			file = pomFile
			d.address = purl.DefaultRegistry("maven") + mavenPath(usualMaven)
		}
		if d.address != "" && ecosystem.Program(tool.program) == "" {
			pins = append(pins, ecosystem.ToolPin{Program: tool.program, File: file, Spec: d.spec()})
		}
	}
	return pins
}

// namedBy returns the wrapper's file and its distribution. That has no address if there is no wrapper, if the archive is
// one of the project's own files, or if it is Maven's daemon, whose address the script makes up for each platform.
func (t buildTool) namedBy(lock ecosystem.Lockfile) (file string, d distribution) {
	file, data, _ := lock.ReadUpward(t.settings) // the script reports a file that cannot be read
	settings := parseProperties(data)
	address := strings.TrimSpace(settings["distributionUrl"])
	if !ecosystem.IsWeb(address) || strings.Contains(address, "/maven-mvnd-") {
		return file, distribution{buildTool: t}
	}
	return file, distribution{t, ecosystem.WithoutCredentials(address), strings.ToLower(strings.TrimSpace(settings["distributionSha256Sum"]))}
}

func (toolbox) Read(tool ecosystem.Lockfile) (*ecosystem.Request, error) {
	d := distributionOf(tool)
	if !ecosystem.Only(d.file(), "._+-") || path.Ext(d.file()) != ".zip" || strings.HasPrefix(d.file(), ".") {
		return nil, tool.Unusable(tool.File, problem.Fail("its distributionUrl does not name a zip file"))
	}
	pin := d.pin()
	if d.sha256 != "" {
		var err error
		if pin.Digest, err = manifest.ParseDigest("sha256:" + d.sha256); err != nil {
			return nil, tool.Unusable(tool.File, problem.Fail("its distributionSha256Sum: %w", err))
		}
	}
	request := &ecosystem.Request{Key: tool.ToolKey(), Name: d.stem(), Pins: []*ecosystem.Pin{pin}}
	if base, released := d.repository(); released && base != purl.DefaultRegistry("maven") {
		request.Notes = []string{"the wrapper names " + base + "; Maven is taken by its name and version from your own source"}
	}
	request.Plan = func() ([]byte, error) {
		if err := d.checkFiles(pin); err != nil {
			return nil, err
		}
		return ecosystem.EncodePlan(plan{Distribution: pin.PURL})
	}
	return request, nil
}

func (d distribution) checkFiles(pin *ecosystem.Pin) error {
	files, err := pin.Files()
	if err != nil {
		return err
	}
	program, err := files.Open(openedDir + "/bin/" + d.program)
	if err != nil {
		return problem.Refuse("%s: it has no bin/%s", pin.URL, d.program).Hint("correct the wrapper's distributionUrl")
	}
	return program.Close()
}

// Use leaves an installed program first on PATH, as it is outside.
func (toolbox) Use(dir, _ string) ecosystem.Use {
	return ecosystem.Use{Last: []string{path.Join(dir, distributionDir, openedDir, "bin")}}
}

func (toolbox) Fetches(tool ecosystem.Lockfile) string {
	d := distributionOf(tool)
	if base, released := d.repository(); !released || base != purl.DefaultRegistry("maven") || tool.Tool != d.wrapper {
		return ""
	}
	return d.pin().PURL
}
