package gomod

import (
	"maps"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/text"
)

// The settings that projects commonly change, and with which the standard library is shared. None names a file or a
// program. go files each result under all of its inputs, so a build with any other setting just finds less in the cache.
var (
	libraryVariables = []string{"CGO_ENABLED", "GOOS", "GOARCH", "GOAMD64", "GOARM", "GOARM64", "GOEXPERIMENT"}
	librarySwitches  = []string{"-race", "-trimpath"}
)

var (
	plainValue  = text.Pattern(`^[a-z0-9][a-z0-9.,]{0,99}$`)
	packagePath = text.Pattern(`^[a-z0-9][a-z0-9_./-]{0,199}$`)
)

var compilingCommands = []string{"build", "install", "run", "test", "tool", "vet"}

// BuildCache implements ecosystem.Library.
func (Ecosystem) BuildCache() string { return ".cache/go-build" }

// InstalledDriver returns nothing for a version manager's shim, which could stand for any toolchain.
func (Ecosystem) InstalledDriver() (program, identity string) {
	program = ecosystem.Program("go")
	compiler := filepath.Join(program, "../../pkg/tool/linux_"+runtime.GOARCH, "compile")
	if program == "" || !filetree.Exists(compiler) {
		return "", ""
	}
	return program, ecosystem.Identity(program) + " " + ecosystem.Identity(compiler)
}

// StartsBuild also knows a toolchain by the name under which another go starts it, such as go1.22.0.
func (Ecosystem) StartsBuild(args []string) bool {
	if name := path.Base(args[0]); name != "go" && !strings.HasPrefix(name, "go1") {
		return false
	}
	words := args[1:]
	if len(words) > 2 && words[0] == "-C" {
		words = words[2:]
	}
	return len(words) > 0 && slices.Contains(compilingCommands, words[0])
}

// BuildSettings implements ecosystem.Library.
func (Ecosystem) BuildSettings(args, env []string) (settings []string, usesCache bool) {
	variables := map[string]string{}
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		variables[name] = value
	}
	chosen := map[string]bool{}
	for _, name := range libraryVariables {
		chosen[name+"="+variables[name]] = true
	}
	for _, word := range slices.Concat(strings.Fields(variables["GOFLAGS"]), args) {
		name, value, hasValue := strings.Cut(strings.Replace(word, "--", "-", 1), "=")
		if slices.Contains(librarySwitches, name) {
			on, _ := strconv.ParseBool(value) // go refuses any other value
			chosen[name] = on || !hasValue
		}
	}
	maps.DeleteFunc(chosen, func(setting string, on bool) bool { return !on || !isLibrarySetting(setting) })
	return slices.Sorted(maps.Keys(chosen)), variables["GOCACHE"] == "" && variables["GOCACHEPROG"] == ""
}

func isLibrarySetting(setting string) bool {
	name, value, _ := strings.Cut(setting, "=")
	return slices.Contains(librarySwitches, setting) || (slices.Contains(libraryVariables, name) && plainValue().MatchString(value))
}

// Compiles implements ecosystem.Library.
func (Ecosystem) Compiles(args []string) string {
	if path.Base(args[0]) != "compile" || !slices.Contains(args, "-std") {
		return ""
	}
	at := slices.Index(args, "-p") + 1
	if at == 0 || at == len(args) || !packagePath().MatchString(args[at]) {
		return ""
	}
	return args[at]
}

// precompileScript builds those of the wanted packages that are in the standard library. go test also has vet go
// through all that a test imports, and only a test's build files those results where go test looks for them.
const precompileScript = `
export HOME="$PWD" GOCACHE="$PWD/` + ecosystem.LibraryCache + `"
go list -e std | grep -Fxf wanted > ` + ecosystem.LibraryParts + `
parts=$(cat ` + ecosystem.LibraryParts + `)
go build $parts
if echo "$parts" | grep -qx testing; then
	mkdir imports
	cd imports
	echo 'module imports' > go.mod
	echo 'package imports' > imports_test.go
	echo "$parts" | grep -Ev '(^|/)(internal|vendor)(/|$)' | sed 's/.*/import _ "&"/' >> imports_test.go
	go test -c -o /dev/null
fi
`

// Precompile starts from an empty environment, so that not even the user's own GOFLAGS has a say.
func (Ecosystem) Precompile(driver string, settings, parts []string) ecosystem.Step {
	root := path.Join(driver, "../..")
	args := []string{
		"/usr/bin/env", "-i", "PATH=" + root + "/bin:/usr/bin:/bin", "GOROOT=" + root, "GOENV=off", "GOTOOLCHAIN=local", "GOPROXY=off",
	}
	var switches []string
	for _, setting := range settings {
		if slices.Contains(librarySwitches, setting) {
			switches = append(switches, setting)
		} else if isLibrarySetting(setting) {
			args = append(args, setting)
		}
	}
	return ecosystem.Step{
		What:   "the build of Go's standard library",
		Args:   append(args, "GOFLAGS="+strings.Join(switches, " "), "/bin/sh", "-ec", precompileScript),
		Inputs: map[string]ecosystem.File{"wanted": {Mode: 0o644, Content: []byte(strings.Join(parts, "\n") + "\n")}},
	}
}
