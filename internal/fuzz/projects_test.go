package fuzz

import (
	"errors"
	"io/fs"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/text"
)

// fuzzProject takes the files of a project with no lockfile: what it declares, and which tools, runtimes and hooks it wants.
func fuzzProject(f *testing.F, name, files, command string, seed ...string) {
	eco, _ := all.Named(name)
	traits := eco.Traits()
	dir := f.TempDir()
	f.Setenv("HOME", f.TempDir())
	names := strings.Fields(files)
	fuzzText(f, func(t testing.TB, input string) error {
		writeAll(t, dir, names, input)
		place := ecosystem.Lockfile{Ecosystem: eco, Root: dir, Dir: dir, Limit: 16 << 20}
		if traits.Follow != nil {
			traits.Follow(place, strings.Fields(command))
		}
		if traits.Hooks != nil {
			traits.Hooks(dir, strings.Fields(command))
		}
		if traits.Runtime != nil {
			for _, wish := range traits.Runtime.Wishes(place, place) {
				wish.Names(ecosystem.RuntimeRelease{Version: "1.2.3"})
				if text.Line(wish.Words()) != wish.Words() {
					t.Fatalf("%q is not safe to print", wish.Words())
				}
			}
		}
		_, err := eco.Configure(dir)
		return errors.Join(err, readTools(t, place), readDeclared(t, place, names[0]))
	}, strings.Join(seed, nextFile))
}

func readTools(t testing.TB, place ecosystem.Lockfile) (err error) {
	toolbox := place.Ecosystem.Traits().Toolbox
	if toolbox == nil {
		return nil
	}
	for _, pin := range toolbox.Wanted(place) {
		request, failure := toolbox.Read(place.ToolFor(pin))
		err = errors.Join(err, checkRequest(t, request, failure))
	}
	return err
}

func readDeclared(t testing.TB, lock ecosystem.Lockfile, file string) error {
	resolver := lock.Ecosystem.Traits().Resolver
	if resolver == nil {
		return nil
	}
	lock.File = file
	lock.Declared = true
	lock.Data, _ = lock.ReadFile(file)
	if installs, err := resolver.Gather(&lock); err != nil || !installs {
		return err
	}
	request, err := resolver.Read(lock)
	if errors.Is(err, ecosystem.ErrUnusable) { // these tests have no interpreter
		return nil
	}
	return checkRequest(t, request, err)
}

func checkRequest(t testing.TB, request *ecosystem.Request, err error) error {
	if err != nil {
		return err
	}
	if !fs.ValidPath(request.Key) || strings.Contains(request.Key, "/") {
		t.Fatalf("it is filed under %q", request.Key)
	}
	for _, pin := range request.Pins {
		if id := pin.Name + pin.Version; !fs.ValidPath(pin.Name) || text.Line(id) != id {
			t.Fatalf("it pins %q at %q", pin.Name, pin.Version)
		}
	}
	return nil
}

func FuzzNpmProject(f *testing.F) {
	fuzzProject(f, "npm", "package.json w/package.json pnpm-workspace.yaml .nvmrc .tool-versions mise.toml .npmrc", "npm install",
		`{"workspaces": ["w"], "packageManager": "pnpm@10.0.0", "engines": {"node": ">=20 <23 || ^24.1"}, "volta": {"node": "22.1.0"},
"scripts": {"prepare": "husky && npm run b", "b": "python3 a.py"}, "dependencies": {"left": "^1", "husky": "9"}}`,
		`{"name": "w", "dependencies": {"a": "npm:b@1"}}`, "packages: [w]\ncatalog: {a: ^1}\n", "lts/*\n", "nodejs 22.1.0 # a\n",
		"[tools]\nnode = [{version = '22'}]\n", "engine-strict=true\n")
}

func FuzzPythonProject(f *testing.F) {
	fuzzProject(f, "pypi", "pyproject.toml .python-version uv.toml poetry.toml .pre-commit-config.yaml", "pre-commit install",
		"[project]\nname = 'app'\nrequires-python = '>=3.9,!=3.10.*'\ndependencies = ['left[a]>=1; os_name == \"posix\"']\n"+
			"[dependency-groups]\ndev = ['a', {include-group = 'b'}]\nb = ['c']\n[tool.uv]\nrequired-version = '==0.9.0'\n",
		"cpython@3.12\n", "[[index]]\nname = 'a'\nurl = 'https://a.test'\n", "[repositories.a]\nurl = 'https://a.test'\n", "repos: []\n")
}

func FuzzCargoProject(f *testing.F) {
	fuzzProject(f, "cargo", "Cargo.toml w/Cargo.toml rust-toolchain.toml", "cargo build",
		"[package]\nname = 'app'\nrust-version = '1.70'\n[workspace]\nmembers = ['*']\n[dependencies]\nleft = '1'\nw = {path = 'w'}\n",
		"[package]\nname = 'w'\n", "[toolchain]\nchannel = '1.80.0'\ncomponents = ['clippy']\ntargets = ['wasm32-wasip1']\n")
}

func FuzzGoProject(f *testing.F) {
	fuzzProject(f, "golang", "go.mod .go-version", "go test", "module app.test/m\ngo 1.24.0\ntoolchain go1.25.1\n", "1.24\n")
}

func FuzzJavaProject(f *testing.F) {
	const files = ".mvn/wrapper/maven-wrapper.properties gradle/wrapper/gradle-wrapper.properties gradle.properties pom.xml mvnw gradlew"
	fuzzProject(f, "maven", files, "./mvnw test",
		"distributionUrl=https://maven.test/org/apache/maven/apache-maven/3.9.9/apache-maven-3.9.9-bin.zip\n",
		"# a\ndistributionUrl = https\\://gradle.test/distributions/gradle-8.10-bin.zip\n", "systemProp.https.proxyHost : a.\\\n  test\n",
		"<project/>")
}

// FuzzRunnerCommand takes a command line from a sandbox, whose packages become a tool's name and a launcher's words.
func FuzzRunnerCommand(f *testing.F) {
	fuzzText(f, func(t testing.TB, line string) error {
		_, call := all.Invocation(strings.Split(line, " "))
		if call == nil {
			return errors.New("it runs no tool")
		}
		for _, wanted := range call.Packages {
			if strings.HasPrefix(wanted.Text, "-") || strings.ContainsAny(wanted.Text, "\r\n") || !fs.ValidPath(wanted.Name) {
				t.Fatalf("it asks for %#v", wanted)
			}
		}
		return nil
	}, "npx -y -p @a/left@^1 left a", "pnpm dlx left@latest", "npm create left", "uvx --from left[a]>=1 --with b left",
		"go run lib.test/left/cmd@v1.0.0")
}
