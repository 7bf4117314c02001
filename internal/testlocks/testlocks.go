// Package testlocks makes a project with any number of packages, in each format of lockfile.
//
// The project depends on every package directly, since that makes each of its lists as long as it can be. Tests and
// the benchmark use it to see that reading costs in proportion. No registry has these packages.
package testlocks

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// A Format is one kind of lockfile.
type Format struct {
	Name, Ecosystem, Lockfile string
	// lock is its template, and others has those of the project's other files. Text between « and » stands once for each
	// package, with NUMBER replaced.
	lock   string
	others map[string]string
}

// Write makes a project of that many packages in a folder.
func (f Format) Write(dir string, packages int) error {
	err := errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(filepath.Join(dir, f.Lockfile), expand(f.lock, packages), 0o644))
	// The others stay within their own limit, so that it is the lockfile that gets refused.
	const mostDeclared = 30_000
	for name, template := range f.others {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), expand(template, min(packages, mostDeclared)), 0o644))
	}
	return err
}

func expand(template string, packages int) (text []byte) {
	for template = constants.Replace(template); template != ""; {
		once, rest, _ := strings.Cut(template, "«")
		each, rest, _ := strings.Cut(rest, "»")
		text = append(text, once...)
		for i := range packages {
			text = append(text, strings.ReplaceAll(each, "NUMBER", strconv.Itoa(i))...)
		}
		template = rest
	}
	// JSON allows no comma after a list's last item.
	return []byte(strings.ReplaceAll(string(text), ",END", ""))
}

var constants = strings.NewReplacer(
	"SRI", "sha512-"+strings.Repeat("A", 86)+"==",
	"HEX", fmt.Sprintf("%064d", 1),
	"H1", "h1:"+strings.Repeat("A", 43)+"=",
	"WHEEL", "pNUMBER-1.0.0-py3-none-any.whl",
)

const npmLock = `{"name": "app", "lockfileVersion": 3, "packages": {
"": {"name": "app", "dependencies": {«"pNUMBER": "1.0.0",»END}},«
"node_modules/pNUMBER": {"version": "1.0.0", "resolved": "https://npm.test/pNUMBER/-/pNUMBER-1.0.0.tgz", "integrity": "SRI"},»END}}
`

var (
	packageJSON = map[string]string{"package.json": `{"name": "app", "dependencies": {«"pNUMBER": "1.0.0",»END}}`}
	pyproject   = map[string]string{"pyproject.toml": "[project]\nname = \"app\"\nversion = \"1\"\ndependencies = [«\"pNUMBER\", »]\n"}
)

// Formats lists them all.
var Formats = []Format{
	{"package-lock", "npm", "package-lock.json", npmLock, packageJSON},
	{"package-lock 1", "npm", "package-lock.json", `{"lockfileVersion": 1, "dependencies": {«
"pNUMBER": {"version": "1.0.0", "integrity": "SRI"},»END}}
`, packageJSON},
	{"shrinkwrap", "npm", "npm-shrinkwrap.json", npmLock, packageJSON},
	{"pnpm", "npm", "pnpm-lock.yaml", `lockfileVersion: '9.0'
importers:
  .:
    dependencies:«
      pNUMBER:
        specifier: 1.0.0
        version: 1.0.0»
packages:«
  pNUMBER@1.0.0:
    resolution: {integrity: SRI}»
snapshots:«
  pNUMBER@1.0.0: {}»
`, packageJSON},
	{"yarn 1", "npm", "yarn.lock", `# yarn lockfile v1«
pNUMBER@1.0.0:
  version "1.0.0"
  resolved "https://npm.test/pNUMBER/-/pNUMBER-1.0.0.tgz"
  integrity SRI»
`, packageJSON},
	{"yarn berry", "npm", "yarn.lock", `__metadata:
  version: 8
"app@workspace:.":
  version: 0.0.0-use.local
  resolution: "app@workspace:."
  dependencies:«
    pNUMBER: "npm:1.0.0"»«
"pNUMBER@npm:1.0.0":
  version: 1.0.0
  resolution: "pNUMBER@npm:1.0.0"»
`, packageJSON},
	{"bun", "npm", "bun.lock", `{"lockfileVersion": 1, "workspaces": {"": {"name": "app", "dependencies": {«"pNUMBER": "1.0.0",»}}},
"packages": {«
"pNUMBER": ["pNUMBER@1.0.0", "", {}, "SRI"],»}}
`, packageJSON},
	{"requirements", "pypi", "requirements.txt", "«pNUMBER==1.0.0 \\\n    --hash=sha256:HEX\n»", nil},
	{"uv", "pypi", "uv.lock", `version = 1
[[package]]
name = "app"
version = "1"
source = { virtual = "." }
dependencies = [«{ name = "pNUMBER" }, »]«
[[package]]
name = "pNUMBER"
version = "1.0.0"
source = { registry = "https://pypi.test/simple" }
wheels = [{ url = "https://pypi.test/WHEEL", hash = "sha256:HEX" }]»
`, pyproject},
	{"poetry", "pypi", "poetry.lock", `«[[package]]
name = "pNUMBER"
version = "1.0.0"
files = [{file = "WHEEL", hash = "sha256:HEX"}]
»[metadata]
lock-version = "2.0"
`, pyproject},
	{"pylock", "pypi", "pylock.toml", `lock-version = "1.0"«
[[packages]]
name = "pNUMBER"
version = "1.0.0"
[[packages.wheels]]
url = "https://pypi.test/WHEEL"
hashes = {sha256 = "HEX"}»
`, nil},
	{"Pipfile", "pypi", "Pipfile.lock", `{"_meta": {"pipfile-spec": 6}, "default": {«
"pNUMBER": {"version": "==1.0.0", "hashes": ["sha256:HEX"]},»END}}
`, nil},
	{"go.sum", "golang", "go.sum", "«go.test/pNUMBER v1.0.0 H1\n»", map[string]string{
		"go.mod": "module app\ngo 1.21\nrequire (\n«go.test/pNUMBER v0.9.0\n»)\nreplace (\n«go.test/pNUMBER => go.test/pNUMBER v1.0.0\n»)\n",
	}},
	{"Cargo.lock", "cargo", "Cargo.lock", `version = 4
[[package]]
name = "app"
version = "1.0.0"
dependencies = [«"pNUMBER", »]«
[[package]]
name = "pNUMBER"
version = "1.0.0"
source = "sparse+https://crates.test/"
checksum = "HEX"»
`, map[string]string{"Cargo.toml": "[package]\nname = \"app\"\nversion = \"1.0.0\"\n[dependencies]\np0 = \"1\"\n"}},
}
