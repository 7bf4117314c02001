package npm

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/provgate/provgate/internal/decode"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
)

// newestBun is the highest version known. 2 has the content of 1, and 3 adds nested overrides, which only bun has to read.
const newestBun = 3

// parseBun reads bun.lock: JSON with trailing commas, where each package is a list that starts with name@resolution.
func parseBun(data []byte, lock *managedLock) error {
	data, err := decode.JSONC(data)
	if err != nil {
		return err
	}
	var file struct {
		Version    *int                        `json:"lockfileVersion"`
		Workspaces map[string]needs            `json:"workspaces"`
		Patches    map[string]string           `json:"patchedDependencies"`
		Packages   map[string][]jsontext.Value `json:"packages"`
	}
	if err := json.Unmarshal(data, &file); err != nil {
		return ecosystem.ExplainJSON(data, err)
	}
	if file.Version == nil || *file.Version < 0 || *file.Version > newestBun {
		return problem.Fail("its lockfileVersion is not one of 0 to %d", newestBun).Hint("upgrade provgate")
	}
	lock.flavour = "bun"
	lock.entries = len(file.Packages)
	lock.inputs = slices.Collect(maps.Values(file.Patches))
	for folder := range file.Workspaces {
		lock.folders = append(lock.folders, cmp.Or(folder, "."))
	}
	for key, fields := range ecosystem.InOrder(file.Packages) {
		lock.rootNeeds[key] = true
		if err := lock.addBun(key, fields); err != nil {
			return fmt.Errorf("the entry %s: %w", key, err)
		}
	}
	return nil
}

func (l *managedLock) addBun(key string, fields []jsontext.Value) error {
	var texts []string
	var described struct {
		locked  `json:",inline"`
		Bundled bool `json:"bundled"`
	}
	// Otherwise one could call it bundled here, and another have it installed under a name that nobody approved.
	if first := slices.IndexFunc(fields, isJSONObject); first >= 0 && slices.ContainsFunc(fields[first+1:], isJSONObject) {
		return errors.New("it describes its package twice")
	}
	for _, field := range fields {
		var text string
		if isJSONObject(field) {
			if err := json.Unmarshal(field, &described); err != nil {
				return err
			}
		} else if err := json.Unmarshal(field, &text); err != nil {
			return err
		} else {
			texts = append(texts, text)
		}
	}
	texts = append(texts, "", "", "")
	name, resolution := splitDescriptor(texts[0])
	_, installedAs := splitBunKey(key)
	p := managedPackage{name: name, installedAs: []string{installedAs}, OS: described.OS, CPU: described.CPU, Libc: described.Libc}
	switch protocol, _, _ := strings.Cut(resolution, ":"); {
	case protocol == "workspace" || protocol == "link" || protocol == "root":
		l.noteLink(resolution, installedAs)
	case described.Bundled && isOnlyItself(installedAs, name, resolution, texts[1]):
		l.noteLink(resolution, installedAs)
		// bun follows a path from the folder of the package that finds it, beside which the others lie.
		if strings.Contains(resolution, "..") && resolution != "file:../"+installedAs {
			l.noteDetour(resolution, installedAs)
		}
	case resolution == "":
		return fmt.Errorf("%q names no package", texts[0])
	case validVersion(resolution):
		p.version = resolution
		p.integrity = texts[2]
		p.address = texts[1] // bun asks for just this, whatever it ends with
		l.packages = append(l.packages, p)
		l.alias(installedAs, name)
	case protocol == "github":
		// bun takes the service's tarball, and locks only the start of its commit. The tarball's digest holds it still.
		repository, commit, _ := strings.Cut(strings.TrimPrefix(resolution, "github:"), "#")
		p.address = "https://codeload.github.com/" + repository + "/legacy.tar.gz/" + commit
		p.aliases = []string{"https://api.github.com/repos/" + repository + "/tarball/" + commit}
		p.integrity = texts[2]
		l.addByAddress(p)
	default:
		p.address = resolution
		if protocol == resolution {
			p.address = "file:" + resolution
		}
		if strings.HasPrefix(texts[1], "sha") {
			p.integrity = texts[1]
		}
		l.addByAddress(p)
	}
	return nil
}

// isOnlyItself reports whether a bundled entry can stand for no other package. bun installs such an entry after all
// if another package finds it, and takes its address for every entry of that version. So any other is checked as a package.
func isOnlyItself(installedAs, name, resolution, address string) bool {
	if validVersion(resolution) {
		return installedAs == name && (address == "" || namesPackage(address, name, resolution) || isGitHubDownload(address, name, resolution))
	}
	// A path is one in the package that bundles it, where provgate has nothing to pin.
	return strings.HasPrefix(resolution, "file:") || !strings.Contains(resolution, ":")
}

// isGitHubDownload reports whether an address is a release's in the form of GitHub Packages, which ends with a hash.
func isGitHubDownload(address, name, version string) bool {
	hash, found := strings.CutPrefix(address, ecosystem.Origin(address)+"/download/"+name+"/"+version+"/")
	return found && ecosystem.Only(hash, "-")
}

// asFirstKeyed returns pins for a key under which earlier approvals still count. The first release took an address of
// GitHub Packages for a registry's, and added the archive's path. Both forms name the same release, so they may share a key.
func asFirstKeyed(pins []*ecosystem.Pin) []*ecosystem.Pin {
	keyed := slices.Clone(pins)
	for i, pin := range pins {
		if pin.Registry && len(pin.Aliases) == 1 && isGitHubDownload(pin.Aliases[0], pin.Name, pin.Version) {
			copied := *pin
			copied.Aliases = []string{tarballURL(pin.Aliases[0], pin.Name, pin.Version)}
			keyed[i] = &copied
		}
	}
	return keyed
}

func isJSONObject(value jsontext.Value) bool { return value.Kind() == '{' }

// splitBunKey returns the last of the names in an entry's key, and the key of the entry above it.
func splitBunKey(key string) (above, installedAs string) {
	installedAs = path.Base(key)
	if scope := path.Base(path.Dir(key)); strings.HasPrefix(scope, "@") {
		installedAs = scope + "/" + installedAs
	}
	return strings.TrimSuffix(strings.TrimSuffix(key, installedAs), "/"), installedAs
}
