package maven

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/git-pkgs/purl"
	"golang.org/x/net/html/charset"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/manifest"
)

// maxModules bounds the POMs of one build together. Links can give one folder a great many names.
const maxModules = 256 << 20

// maxPlace bounds the path of an element, which is kept with each value below it.
const maxPlace = 1024

func newDecoder(data []byte) *xml.Decoder {
	decoder := xml.NewDecoder(bytes.NewReader(data))
	decoder.Entity = xml.HTMLEntity
	decoder.CharsetReader = func(label string, input io.Reader) (io.Reader, error) {
		if strings.HasPrefix(strings.ToLower(label), "utf-16") {
			return input, nil // the label could not have been read otherwise
		}
		return charset.NewReaderLabel(label, input)
	}
	return decoder
}

func decodeXML(data []byte, into any) error {
	if err := newDecoder(data).Decode(into); err != nil {
		return cmp.Or(ecosystem.CheckText(data), err)
	}
	return nil
}

// Gather adds a POM's modules, or the scripts, locks and catalogs of a Gradle build and of those below it.
func (Ecosystem) Gather(lock *ecosystem.Lockfile, below []string) error {
	if lock.File == pomFile {
		room := int64(maxModules)
		return gatherModules(lock, ".", lock.Data, &room)
	}
	names := []string{verificationFile, "gradle/libs.versions.toml"}
	for _, file := range append(below, lock.File) {
		for _, name := range append(gradleScripts[:4:4], "gradle.lockfile", "buildscript-gradle.lockfile", "settings-gradle.lockfile") {
			names = append(names, path.Join(path.Dir(file), name))
		}
	}
	return lock.Gather(names...)
}

// gatherModules goes by the text alone, which is enough to tell when a POM has changed.
func gatherModules(lock *ecosystem.Lockfile, folder string, pom []byte, room *int64) error {
	for _, rest := range bytes.Split(pom, []byte("<module>"))[1:] {
		module, _, _ := bytes.Cut(rest, []byte("<"))
		name := path.Join(folder, strings.TrimSpace(string(module)))
		if !strings.HasSuffix(name, ".xml") {
			name = path.Join(name, pomFile)
		}
		if _, seen := lock.Others[name]; seen || !filepath.IsLocal(name) {
			continue
		}
		if err := lock.Gather(name); err != nil {
			return err
		}
		const leastCost = 4096
		if *room -= int64(len(lock.Others[name]) + leastCost); *room < 0 {
			return problem.Refuse("%s: the POMs of its modules come to more than %d MiB, which is the limit", lock.File, maxModules>>20)
		}
		if err := gatherModules(lock, path.Dir(name), lock.Others[name], room); err != nil {
			return err
		}
	}
	return nil
}

type repository struct {
	ID       string `xml:"id"`
	URL      string `xml:"url"`
	Releases string `xml:"releases>enabled"`
}

type repositories struct {
	Repositories []repository `xml:"repositories>repository"`
	ForPlugins   []repository `xml:"pluginRepositories>pluginRepository"`
}

// forReleases leaves out folders, and those that have only snapshots: the public repository is never asked for one.
func (r repositories) forReleases() []repository {
	return slices.DeleteFunc(slices.Concat(r.Repositories, r.ForPlugins), func(r repository) bool {
		return strings.TrimSpace(r.Releases) == "false" || strings.HasPrefix(strings.TrimSpace(r.URL), "file:")
	})
}

type dependency struct {
	Group    string `xml:"groupId"`
	Artifact string `xml:"artifactId"`
}

type pom struct {
	XMLName      xml.Name     `xml:"project"`
	Group        string       `xml:"groupId"`
	Artifact     string       `xml:"artifactId"`
	ParentGroup  string       `xml:"parent>groupId"`
	Parent       string       `xml:"parent>artifactId"`
	Dependencies []dependency `xml:"dependencies>dependency"`
	Managed      []dependency `xml:"dependencyManagement>dependencies>dependency"`
	repositories
	Profiles []struct {
		Activation *struct{} `xml:"activation"`
		repositories
	} `xml:"profiles>profile"`
}

// searched returns the addresses of the repositories that the POM adds, even if only in a profile that may activate itself.
func (p pom) searched() (addresses []string) {
	declared := p.forReleases()
	for _, profile := range p.Profiles {
		if profile.Activation != nil {
			declared = append(declared, profile.forReleases()...)
		}
	}
	for _, r := range declared {
		address, _ := policy.SourceURL(r.URL) // one that has a property in it is shown as it is
		if address = cmp.Or(address, strings.TrimSpace(r.URL)); address != purl.DefaultRegistry("maven") {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

func (p pom) name() string {
	return strings.TrimSpace(cmp.Or(p.Group, p.ParentGroup)) + "/" + strings.TrimSpace(p.Artifact)
}

func poms(lock ecosystem.Lockfile) (map[string]pom, error) {
	parsed := map[string]pom{}
	for name, data := range lock.Files() {
		var p pom
		if err := decodeXML(data, &p); err != nil {
			return nil, lock.Unusable(name, problem.Fail("%w", err).Hint("correct that file"))
		}
		parsed[name] = p
	}
	return parsed, nil
}

// LocalNames returns the names of a Maven build's own modules.
func (e Ecosystem) LocalNames(dir string) (names []string, err error) {
	lock := ecosystem.Lockfile{Ecosystem: e, Root: dir, Dir: dir, File: pomFile, Limit: ecosystem.MaxDeclaring}
	if lock.Data, _ = lock.ReadFile(pomFile); lock.Data == nil {
		return nil, nil
	}
	if err := e.Gather(&lock, nil); err != nil {
		return nil, err
	}
	parsed, err := poms(lock)
	for _, p := range parsed {
		names = append(names, p.name())
	}
	return names, err
}

// Read pins nothing: its key is all that a recording is filed under.
func (Ecosystem) Read(lock ecosystem.Lockfile) (*ecosystem.Request, error) {
	request := &ecosystem.Request{}
	essence := map[string][]string{}
	if lock.File == pomFile {
		parsed, err := poms(lock)
		if err != nil {
			return nil, err
		}
		var own []string
		for name, p := range parsed {
			own = append(own, strings.TrimSpace(p.Artifact))
			if mayTakePart(name, parsed, lock.Recorded) {
				request.Pooled = append(request.Pooled, p.searched()...)
			}
		}
		slices.Sort(request.Pooled)
		for name, data := range lock.Files() {
			if essence[name], err = essenceOfPOM(data, own); err != nil {
				return nil, lock.Unusable(name, err)
			}
		}
		request.Name = strings.TrimSpace(parsed[pomFile].Artifact)
		request.Key = ecosystem.Key("maven", essence)
		return request, nil
	}
	for name, data := range ecosystem.InOrder(lock.Files()) {
		var err error
		essence[name] = essenceOfScript(data)
		if strings.HasSuffix(name, ".lockfile") {
			essence[name], err = parseGradleLock(data)
		} else if name == verificationFile {
			_, err = parseVerification(data)
		}
		if err != nil {
			return nil, lock.Unusable(name, err)
		}
	}
	request.Key = ecosystem.Key("maven", essence)
	return request, nil
}

// essenceOfPOM returns each value with its path, without what changes and fetches nothing: formatting, descriptions, and
// the project's own version.
func essenceOfPOM(data []byte, own []string) (values []string, err error) {
	var place []string
	ownParent := false
	for decoder := newDecoder(data); ; {
		switch token, _ := decoder.Token(); token := token.(type) { // it has been parsed before
		case nil:
			return values, nil
		case xml.StartElement:
			if place = append(place, token.Name.Local); len(strings.Join(place, "/")) > maxPlace {
				return nil, problem.Fail("its elements are nested too deeply: the limit is a path of %d bytes", maxPlace).Hint("correct that file")
			}
		case xml.EndElement:
			place = place[:len(place)-1]
		case xml.CharData:
			at := strings.Join(place, "/")
			value := strings.TrimSpace(string(token))
			ownParent = ownParent || (at == "project/parent/artifactId" && slices.Contains(own, value))
			idle := len(place) < 2 || slices.Contains([]string{"version", "name", "description", "url", "scm", "developers", "licenses"}, place[1])
			if value != "" && !idle && (!ownParent || at != "project/parent/version") {
				values = append(values, at+"="+value)
			}
		}
	}
}

// essenceOfScript drops blank lines, indentation, comments on lines of their own, and the project's own version.
func essenceOfScript(data []byte) (lines []string) {
	for raw := range bytes.Lines(data) {
		line := strings.TrimSpace(string(raw))
		if line != "" && !strings.HasPrefix(line, "//") && line[0] != '#' && !bytes.HasPrefix(raw, []byte("version = ")) {
			lines = append(lines, line)
		}
	}
	return lines
}

// parseGradleLock returns each group:artifact:version.
func parseGradleLock(data []byte) (modules []string, err error) {
	for i, line := range strings.Split(string(data), "\n") {
		module, _, _ := strings.Cut(strings.TrimSpace(line), "=")
		switch {
		case module == "" || module[0] == '#' || module == "empty":
		case strings.Count(module, ":") != 2 || !ecosystem.Only(module, ":._+-"):
			return nil, cmp.Or(ecosystem.CheckText(data), fmt.Errorf("line %d is not group:artifact:version=configurations", i+1))
		default:
			modules = append(modules, module)
		}
	}
	return modules, nil
}

type checksum struct {
	Value     string     `xml:"value,attr"`
	AlsoTrust []struct{} `xml:"also-trust"`
}

// parseVerification returns the digest that Gradle's verification metadata demands of each file, by Ask.Key.
// Where it trusts several, that is empty.
func parseVerification(data []byte) (map[string]string, error) {
	var file struct {
		XMLName    xml.Name `xml:"verification-metadata"`
		Components []struct {
			Group     string `xml:"group,attr"`
			Name      string `xml:"name,attr"`
			Version   string `xml:"version,attr"`
			Artifacts []struct {
				Name   string     `xml:"name,attr"`
				SHA256 []checksum `xml:"sha256"`
				SHA512 []checksum `xml:"sha512"`
			} `xml:"artifact"`
		} `xml:"components>component"`
	}
	if err := decodeXML(data, &file); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	digests := map[string]string{}
	for _, c := range file.Components {
		for _, artifact := range c.Artifacts {
			key := path.Join(c.Group, c.Name, c.Version, artifact.Name)
			digests[key] = ""
			for algorithm, sums := range map[string][]checksum{"sha256:": artifact.SHA256, "sha512:": artifact.SHA512} {
				if len(sums) == 1 && len(sums[0].AlsoTrust) == 0 {
					// One that is passed over would demand nothing.
					digest, err := manifest.ParseDigest(algorithm + strings.ToLower(strings.TrimSpace(sums[0].Value)))
					if err != nil {
						return nil, problem.Fail("the checksum of %s: %w", artifact.Name, err).Hint("correct that file")
					}
					digests[key] = max(digests[key], string(digest))
				}
			}
		}
	}
	return digests, nil
}
