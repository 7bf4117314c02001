// Package gomod is the Go ecosystem: go.mod, go.sum and go.work, the module
// proxy protocol, the checksum database, and a read-only module cache.
//
// Other packages reach it through package all. The trees of all a project's modules are joined, because go
// reads one cache.
package gomod

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/mod/module"

	"github.com/provgate/provgate/internal/ecosystem"
)

// Ecosystem implements ecosystem.Ecosystem.
type Ecosystem struct{ ecosystem.Defaults }

// Name returns the purl type.
func (Ecosystem) Name() string { return "golang" }

var editing = ecosystem.Editing{
	Commands: map[string]map[ecosystem.Edit]string{"go": {ecosystem.Adds: "get", ecosystem.Rewrites: "mod tidy"}},
	Harmless: "-diff",
	Switches: "-t -u -v -x -tool",
}

var traits = ecosystem.Traits{
	Editing:   editing,
	Lockfiles: []string{"go.work", "go.sum"},
	Declaring: []string{"go.mod", "go.work.sum"},
	Tools:     []string{"go"},
	Programs:  []string{"gotestsum", "golangci-lint", "goreleaser"},
	Toolbox:   toolbox{},
	InHome:    []string{"go/bin", "go/pkg/mod", "go/src"},
	Refusals:  ecosystem.PlainText,
	Runners:   parseRunner,

	LockEndings: []string{".sum"},
	Output:      []string{"vendor"},
	PrefixMarks: []string{"pkg/tool"},
	Variables:   []string{"GOROOT"},
	Recipes:     []ecosystem.Recipe{{Marker: modFile, Script: `CGO_ENABLED=0 go build -trimpath -o "$OUT/" ./...`, Outputs: "*"}},
	Stocking:    stocking,
	Mirror: ecosystem.Mirror{Path: "/go", Sourced: sourced, Adopt: adopt, Clients: map[string]ecosystem.Settings{
		"go": {Text: "# shell. go sends a token only over https\nexport GOPROXY=\"{login}/go\" GONOPROXY=none GOSUMDB=off GOTOOLCHAIN=local\n"},
	}},

	Shims: shims,

	Executable: readProgram,

	Describe: aboutArchive,

	Comparing: &comparing,
}

// Traits implements ecosystem.Ecosystem.
func (Ecosystem) Traits() *ecosystem.Traits { return &traits }

// modFile is the File of a version's go.mod. Its zip has none.
const modFile = "go.mod"

func newPin(name, version, file string) *ecosystem.Pin {
	pin := ecosystem.RegistryPin("golang", name, version, file, "file_name", file)
	pin.Metadata = file == modFile
	return pin
}

// escaped spells a module as proxies and the cache do. Both parts were checked when they were read.
func escaped(name, version string) (string, string) {
	name, _ = module.EscapePath(name)
	version, _ = module.EscapeVersion(version)
	return name, version
}

func proxyPath(name, version, ending string) string {
	name, version = escaped(name, version)
	return name + "/@v/" + version + ending
}

// Client leaves the checksum database to the gate, which has asked it about all that it serves.
func (Ecosystem) Client(config *ecosystem.Config, inside ecosystem.Inside) ecosystem.Setup {
	env := []string{"GOMODCACHE=" + ecosystem.JoinedDir("golang") + "/" + cacheDir, "GOSUMDB=off", "GOTOOLCHAIN=local", "GOVCS=*:off"}
	// In another module's folder, go then finds that one's toolchain on PATH. It never downloads one.
	if inside.Brought && switchesItself() {
		env = append(env, "GOTOOLCHAIN=path")
	}
	for _, proxy := range []string{config.Public, inside.Default(config)} {
		if strings.HasPrefix(proxy, "http") {
			env = append(env, "GOPROXY="+proxy)
		}
	}
	if flags := config.Settings["GOFLAGS"]; flags != "" {
		env = append(env, "GOFLAGS="+flags)
	}
	return ecosystem.Setup{Env: env}
}

// Activity implements ecosystem.Ecosystem.
func (Ecosystem) Activity(args []string) (ecosystem.Activity, []string) {
	if path.Base(args[0]) != "go" {
		return ecosystem.Bystander, nil
	}
	typed := ecosystem.Typed(args)
	words := args[1:]
	if len(words) > 2 && words[0] == "-C" {
		words = words[2:]
	}
	versioned := slices.ContainsFunc(words, isVersioned)
	switch command := strings.Join(words[:min(len(words), 2)], " ") + " "; {
	case strings.HasPrefix(command, "get ") || command == "mod tidy " || command == "work sync " ||
		(command == "mod download " && len(words) > 2):
		return ecosystem.Installer, typed
	case (versioned && !strings.HasPrefix(command, "test ")) || slices.Contains(words, "-mod=mod") ||
		(slices.Contains(words, "all") && !slices.Contains(words, "-m")):
		return ecosystem.Writer, typed
	}
	return ecosystem.Fetcher, typed
}

func isVersioned(word string) bool {
	return !strings.HasPrefix(word, "-") && strings.Contains(word, "@")
}

// Remedy implements ecosystem.Ecosystem.
func (Ecosystem) Remedy(want ecosystem.Want) string {
	switch at := slices.IndexFunc(want.Typed, isVersioned); {
	case want.Activity == ecosystem.Installer:
		return ecosystem.Record(want.Typed...)
	case want.Activity == ecosystem.Writer && at >= 0:
		// go asks about every prefix of the program's path, and one command approves them all.
		program, _, _ := strings.Cut(want.Typed[at], "@")
		want.Name, _, _ = module.SplitPathVersion(strings.TrimSuffix(program, "/..."))
		return want.RecordNamed()
	}
	return ecosystem.Record("go", "mod", "tidy")
}
