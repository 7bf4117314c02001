// Package deb is Debian's ecosystem. Its indexes are signed, so the gate passes
// them on as they are, and refuses at the .deb. Nothing is installed or mounted.
package deb

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/manifest"
)

// Ecosystem implements ecosystem.Ecosystem.
type Ecosystem struct{ ecosystem.Defaults }

// Name returns the purl type.
func (Ecosystem) Name() string { return "deb" }

var traits = ecosystem.Traits{
	Tools:    []string{"apt-get", "apt"},
	Recorded: true,
	Refusals: ecosystem.PlainText,

	Namespaced: true,
	Disposable: true,
	Mirror: ecosystem.Mirror{
		Path: "/deb", Sources: sourcesList, Route: routeMirror, AlsoDefault: true,
		Clients: map[string]ecosystem.Settings{
			"apt": {Text: "# sources.list\n{sources}", Token: "# and in auth.conf: machine {url} login token password TOKEN\n"},
		},
	},
}

// Traits implements ecosystem.Ecosystem.
func (Ecosystem) Traits() *ecosystem.Traits { return &traits }

// Read files a recording under the project's name, which is all that the stand-in lockfile holds.
func (Ecosystem) Read(lock ecosystem.Lockfile) (*ecosystem.Request, error) {
	return &ecosystem.Request{Name: string(lock.Data) + " (apt)", Key: ecosystem.Key("deb", lock.Data)}, nil
}

// vendor is the namespace of a purl.
var vendor = sync.OnceValue(func() string {
	release, _ := os.ReadFile("/etc/os-release")
	if _, rest, found := strings.Cut("\n"+string(release), "\nID="); found {
		id, _, _ := strings.Cut(rest, "\n")
		return strings.Trim(id, `"`)
	}
	return "debian"
})

// Route reads NAME_VERSION_ARCHITECTURE.deb. Any other path may be an index.
func (Ecosystem) Route(_, requestPath string) ecosystem.Ask {
	file := path.Base(requestPath)
	if path.Ext(file) != ".deb" {
		return ecosystem.Ask{Kind: ecosystem.Relayed, Name: file, File: path.Clean(requestPath)[1:]}
	}
	parts := strings.Split(strings.TrimSuffix(file, ".deb"), "_")
	if len(parts) < 2 || strings.Trim(parts[0], ".") == "" || !ecosystem.Only(file, "._+~-%:") {
		return ecosystem.Ask{}
	}
	return ecosystem.Ask{Kind: ecosystem.Artifact, Name: vendor() + "/" + parts[0], Version: parts[1], File: file}
}

// Path implements ecosystem.Ecosystem.
func (Ecosystem) Path(p manifest.Package) string {
	return "/" + p.File
}

// The lists persist with /var/tmp: they are signed indexes, not packages.
const configInside = `Dir::Etc::sourcelist "%[1]s/sources.list"; Dir::Etc::sourceparts "-";
Dir::Etc::parts "%[2]s"; Dir::Etc::preferencesparts "%[2]s";
Dir::State "/var/tmp"; Dir::State::lists "apt-lists/"; Dir::State::status "/dev/null"; Dir::Cache "%[2]s"; Dir::Cache::archives "%[2]s";
APT::Sandbox::User ""; Acquire::https::CaInfo "%[3]s"; Acquire::Languages "none"; Acquire::PDiffs "false";
`

// Client gives apt the host's sources and keys, without credentials. It checks the signatures again.
func (Ecosystem) Client(config *ecosystem.Config, _ ecosystem.Inside) ecosystem.Setup {
	entries := entriesOf(config)
	if len(entries) == 0 {
		return ecosystem.Setup{}
	}
	dir := ecosystem.FilesDir + "/apt"
	files := map[string][]byte{dir + "/apt.conf": fmt.Appendf(nil, configInside, dir, ecosystem.CacheDir, ecosystem.CABundle)}
	for i, e := range entries {
		var keyrings []string
		for n, keyring := range e.keyrings {
			if !strings.HasPrefix(keyring, "/usr/") && !strings.HasPrefix(keyring, "/etc/apt/keyrings/") &&
				!strings.HasPrefix(keyring, "/etc/apt/trusted.gpg.d/") {
				content := readKeyring(keyring)
				ending := map[bool]string{true: ".asc", false: ".gpg"}[isArmored(content)]
				keyring = filepath.Join(dir, fmt.Sprint(i, "-", n, ending))
				files[keyring] = content
			}
			keyrings = append(keyrings, keyring)
		}
		options := "arch=" + strings.Join(e.architectures, ",")
		if len(keyrings) > 0 {
			options += " signed-by=" + strings.Join(keyrings, ",")
		}
		files[dir+"/sources.list"] = fmt.Appendf(files[dir+"/sources.list"], "deb [%s] %s %s %s\n", options, e.base, e.suite,
			strings.Join(e.components, " "))
	}
	return ecosystem.Setup{Env: []string{"APT_CONFIG=" + dir + "/apt.conf"}, Files: files}
}

// sourcesList writes the host's sources as a sources.list whose repositories lie below a mirror, each at its host and path.
func sourcesList(config *ecosystem.Config, mirror string) (list string) {
	for _, e := range entriesOf(config) {
		options := ""
		if len(e.keyrings) > 0 && !isArmored([]byte(e.keyrings[0])) {
			options = "[signed-by=" + strings.Join(e.keyrings, ",") + "] "
		}
		_, place, _ := strings.Cut(e.base, "://")
		list += fmt.Sprintf("deb %s%s/%s %s %s\n", options, mirror, place, e.suite, strings.Join(e.components, " "))
	}
	return list
}

// Activity implements ecosystem.Ecosystem.
func (Ecosystem) Activity(args []string) (ecosystem.Activity, []string) {
	if !slices.Contains(traits.Tools, path.Base(args[0])) {
		return ecosystem.Bystander, nil
	}
	return ecosystem.Fetcher, ecosystem.Typed(args)
}

// Remedy updates the lists first, since a recording starts without any.
func (Ecosystem) Remedy(want ecosystem.Want) string {
	return ecosystem.Record("sh", "-c", "apt-get update && apt-get download "+path.Base(want.Name))
}

// routeMirror finds each of apt's repositories at its own host and path.
func routeMirror(config *ecosystem.Config, _, requestPath string, _ bool) (ask ecosystem.Ask) {
	for _, source := range config.Also {
		if rest, below := strings.CutPrefix(requestPath, source[strings.Index(source, "//")+1:]+"/"); below {
			ask = Ecosystem{}.Route(source, "/"+rest)
			ask.Base = source
			break
		}
	}
	return ask
}
