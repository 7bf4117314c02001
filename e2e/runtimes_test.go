//go:build linux

package e2e

import (
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
)

// standInNode is a Node that prints its version.
func standInNode(prefix, version, codename string) map[string]string {
	numbers := strings.Split(version, ".")
	return map[string]string{
		prefix + "/bin/node": "#!/bin/sh\necho node " + version + "\n",
		prefix + "/include/node/node_version.h": fmt.Sprintf("#define NODE_MAJOR_VERSION %s\n#define NODE_MINOR_VERSION %s\n"+
			"#define NODE_PATCH_VERSION %s\n#define NODE_VERSION_LTS_CODENAME %q\n", numbers[0], numbers[1], numbers[2], codename),
	}
}

// standInPython answers provgate's question as Python would, and else prints its version.
func standInPython(prefix, version string) map[string]string {
	answer := fmt.Sprintf(`{"prefix":"~/%s","markers":{"python_full_version":"%s"}}`, prefix, version)
	return map[string]string{
		prefix + "/bin/python3":       "#!/bin/sh\n[ \"$1\" = -I ] && echo '" + answer + "' || echo python " + version + "\n",
		prefix + "/lib/python3/os.py": "",
	}
}

func standInJava(prefix, version string) map[string]string {
	return map[string]string{
		prefix + "/bin/java":    "#!/bin/sh\necho java " + version + "\n",
		prefix + "/lib/jvm.cfg": "",
		prefix + "/release":     `JAVA_VERSION="` + version + "\"\n",
	}
}

func standInRust(channel, version string) map[string]string {
	prefix := ".rustup/toolchains/" + channel + "-x86_64-unknown-linux-gnu"
	return map[string]string{
		prefix + "/bin/rustc":                                   "#!/bin/sh\necho rust " + version + "\n",
		prefix + "/lib/rustlib/components":                      "rustc-x86_64-unknown-linux-gnu\nclippy-preview-x86_64-unknown-linux-gnu\n",
		prefix + "/lib/rustlib/multirust-channel-manifest.toml": "[pkg.rustc]\nversion = \"" + version + " (0 2026-01-01)\"\n",
	}
}

func allFiles(parts ...map[string]string) map[string]string {
	files := map[string]string{}
	for _, part := range parts {
		maps.Copy(files, part)
	}
	return files
}

// asking runs a command while the project has one more file.
func (w *world) asking(file, content string, command ...string) result {
	w.Helper()
	w.write(file, content)
	defer os.Remove(w.path(file))
	return w.run(command...)
}

func TestRuntimeNodeIsTheProjects(t *testing.T) {
	w := newWorld(t)
	w.install(installation{path: "~/.nvm/versions/node/v90.1.0/bin", files: allFiles(
		standInNode(".nvm/versions/node/v90.1.0", "90.1.0", "Alpha"),
		standInNode(".nvm/versions/node/v92.3.0", "92.3.0", "Beta"),
		standInNode(".local/share/fnm/node-versions/v92.8.0/installation", "92.8.0", "Beta"),
		standInNode(".volta/tools/image/node/93.0.0", "93.0.0", ""),
		standInNode(".asdf/installs/nodejs/88.0.0", "88.0.0", ""),
		map[string]string{".nvm/versions/node/v90.1.0/bin/global": "#!/bin/sh\nexec node\n"},
	)})
	for _, c := range [][3]string{
		{".nvmrc", "\ufeff# ours\r\nv92.3.0\r\n", "92.3.0"},
		{".nvmrc", "lts/*", "92.8.0"},
		{".nvmrc", "lts/Alpha", "90.1.0"},
		{".nvmrc", "node", "93.0.0"},
		{".node-version", "92", "92.8.0"},
		{".tool-versions", "deno 2\nnodejs 88.0.0 90.1.0\n", "88.0.0"},
		{"mise.toml", "[tools]\nnode = '93'\n", "93.0.0"},
		{"package.json", `{"volta": {"node": "93.0.0"}}`, "93.0.0"},
		{"package.json", `{"engines": {"node": ">= 88"}}`, "90.1.0"},
		{"package.json", `{"engines": {"node": "^70 || >=91"}}`, "92.8.0"},
		{"package.json", `{"devEngines": {"runtime": {"name": "node", "version": "^93"}}}`, "93.0.0"},
	} {
		w.asking(c[0], c[1], "global").ok().prints("node " + c[2]).never("asks for")
	}
	w.asking(".nvmrc", "92.1.0", "node").ok().prints("92.3.0").says("the nearest installed is used: Node 92.3.0")
	w.asking(".nvmrc", "92.1.0", "node").ok().prints("92.3.0").never("nearest")
	w.asking(".nvmrc", "94", "node").ok().prints("90.1.0").says(".nvmrc asks for Node 94, but 90.1.0 is used; to install it: nvm install 94")

	w.write(".git/HEAD", "ref: refs/heads/main\n")
	w.write(".nvmrc", "93")
	w.write("near/.nvmrc", "88")
	w.write("near/below/README", "")
	w.pg("-C", "near/below", "run", "--", "node").ok().prints("88.0.0")
	w.pg("approve", "--yes", "--", "sh", "-c", "node; false").exits(1).prints("93.0.0")
}

func TestRuntimeOfAProjectChoosesNoPath(t *testing.T) {
	w := newWorld(t)
	planted := "#!/bin/sh\ntouch ~/ran; echo 95.0.0\n"
	w.install(installation{path: "~/.nvm/versions/node/v90.1.0/bin", files: allFiles(
		standInNode(".nvm/versions/node/v90.1.0", "90.1.0", ""),
		standInNode("private", "96.0.0", ""),
		map[string]string{
			"app/own/bin/node":           planted,
			".nvm/versions/node/v95.0.0": "-> ~/app/own",
			"app/link":                   "-> ~/private",
			".nvm/versions/node/v96.0.0": "-> ~/app/link",
			".nodenv/shims/node":         planted,
		},
	)})
	w.env[0] += ":" + w.home + "/.nodenv/shims"
	for _, wish := range []string{"95", "96", "path:" + w.home + "/private", "../../../private", w.home + "/private"} {
		w.asking(".tool-versions", "nodejs "+wish, "sh", "-c", "node; ls ~/private").exits(2).prints("90.1.0").says("but 90.1.0 is used")
	}
	// Python is started on the host to learn its version, also for a lockfile in another folder.
	w.install(installation{path: "~/none", files: map[string]string{"app/own/bin/python3": planted, ".pyenv/versions/3.95.0": "-> ~/app/own"}})
	w.write("api/.python-version", "3.95")
	w.write("api/requirements.txt", "left\n")
	w.pg("run", "--approve", "--", "true").says("need Python 3.95")
	w.absent(w.home + "/ran")
}

func TestRuntimeUnderAnImageIsTheImages(t *testing.T) {
	s := newShipyard(t)
	s.demand(s.keyLine("ci"))
	app := s.signed("acme/app:1", probeImage(s.world, "first"))
	s.approveImage(app.ref).ok()
	s.write(".nvmrc", "99")
	s.release(app.ref).ok().prints("first").never("asks for")
	s.run("true").ok().says("asks for Node 99")
}

func TestRuntimeThatIsMissingStopsBeforeAnyDownload(t *testing.T) {
	w := newWorld(t)
	w.install(installation{path: "~/none", files: standInNode(".local/share/mise/installs/node/90.1.0", "90.1.0", "")})
	w.lockWith(JSON{"devEngines": JSON{"runtime": JSON{"name": "node", "version": ">=99.2"}}}, nil, w.publish("left"))
	w.write("uv.lock", "version = 1\nrequires-python = \">=3.99\"\n")
	w.pg("run", "--approve", "--", "sh", "-c", "npm test && pytest").exits(125).
		says("need Node >=99.2 (in package.json)", "mise install node@99", "need Python >=3.99 (in uv.lock)", "3.99\n")
	w.pg("approve", "--yes").exits(125).says("need Node >=99.2", "need Python >=3.99")
	w.pg("approve", "--yes", "--", "npm", "install").exits(125).says("need Node >=99.2").never("Python")
	w.neverAsked(w.public, "left")

	// A preference stops nothing, and nor does a language that the command has no use for.
	w.lockWith(JSON{"engines": JSON{"node": ">=99"}}, nil)
	w.pg("run", "--approve", "--", "node", "-v").ok().says("package.json asks for Node >=99, but").never("Python")
	w.asking(".npmrc", "engine-strict=true\n", "node", "-v").exits(125).says("need Node >=99")
}

func TestRuntimeKeepsTheUsersOwnSources(t *testing.T) {
	w := newWorld(t)
	private := w.registry()
	w.install(installation{path: "~/.nvm/versions/node/v90.1.0/bin", files: allFiles(
		standInNode(".nvm/versions/node/v90.1.0", "90.1.0", ""),
		standInNode(".nvm/versions/node/v92.0.0", "92.0.0", ""),
		map[string]string{".nvm/versions/node/v90.1.0/etc/npmrc": "@acme:registry=" + private.URL + "\n"},
	)})
	w.lock(private.Publish(pkg{Name: "@acme/lib"}))
	w.write(".nvmrc", "92")
	w.pg("run", "--approve", "--", "node").ok().prints("92.0.0")
	w.neverAsked(w.public, "lib")
}

func TestRuntimePythonAndJavaAreTheProjects(t *testing.T) {
	w := newWorld(t)
	w.install(installation{path: "~/.sdkman/candidates/java/90.0.1-tem/bin", files: allFiles(
		standInPython(".pyenv/versions/3.90.2", "3.90.2"),
		standInPython(".local/share/uv/python/cpython-3.91.0", "3.91.0"),
		standInJava(".sdkman/candidates/java/90.0.1-tem", "90.0.1"),
		standInJava(".sdkman/candidates/java/92.0.1-tem", "92.0.1"),
		standInJava(".sdkman/candidates/java/92.0.1-zulu", "92.0.1"),
		standInJava(".asdf/installs/java/temurin-94.0.2+7", "94.0.2"),
	)})
	w.asking(".python-version", "3.90\n", "python3").ok().prints("python 3.90.2")
	w.asking(".tool-versions", "python 3.90.7\n", "python3").ok().prints("python 3.90.2").says("nearest")
	w.asking("pyproject.toml", "[project]\nrequires-python = '>=3.91'\n", "python3").ok().prints("python 3.91.0")
	w.asking(".python-version", "3.95\n", "python3", "-V").ok().says(".python-version asks for Python 3.95, but")

	java := []string{"sh", "-c", `java; echo "$JAVA_HOME"; ls ~/.sdkman/candidates/java`}
	pom := "<project><properties><level>%d</level><maven.compiler.release>${level}</maven.compiler.release></properties></project>"
	w.asking(".sdkmanrc", "# ours\njava=92.0.1-zulu\n", java...).ok().prints("java 92.0.1", "java/92.0.1-zulu\n")
	w.asking(".java-version", "94\n", java...).ok().prints("java 94.0.2", "temurin-94.0.2+7\n")
	w.asking("pom.xml", fmt.Sprintf(pom, 17), java...).ok().prints("java 90.0.1")
	w.asking("pom.xml", fmt.Sprintf(pom, 91), java...).ok().prints("java 92.0.1")
	w.asking("pom.xml", fmt.Sprintf(pom, 99), "mvn", "test").exits(125).says("need Java >=99 (in pom.xml)", "sdk install java")
	w.asking("build.gradle", "// sourceCompatibility = 99\nsourceCompatibility = '93'\n", java...).ok().prints("java 94.0.2")
	toolchain := "java {\n  toolchain {\n    languageVersion = JavaLanguageVersion.of(92)\n  }\n}\n"
	w.asking("build.gradle.kts", toolchain, java...).ok().prints("java 90.0.1", "92.0.1-tem")
}

// standInRustup goes by its variable, then by a project's file. Where the real one would install something, it fails.
const standInRustup = `#!/bin/sh
cd ~/.rustup/toolchains
[ -n "$RUSTUP_TOOLCHAIN" ] && exec "$RUSTUP_TOOLCHAIN/bin/rustc"
grep -qs 1.95.0 ~/app/rust-toolchain.toml && echo by the file && exec 1.95.0-*/bin/rustc
echo syncing; exit 1
`

func TestRuntimeRustupInstallsNothing(t *testing.T) {
	w := newWorld(t)
	w.install(installation{path: "~/.cargo/bin", files: allFiles(
		map[string]string{".cargo/bin/rustup": standInRustup, ".cargo/bin/rustc": "-> rustup"},
		standInRust("stable", "1.90.0"), standInRust("1.80.1", "1.80.1"), standInRust("1.95.0", "1.95.0"),
		map[string]string{".rustup/settings.toml": "version = '12'\ndefault_toolchain = 'stable-x86_64-unknown-linux-gnu'\n"},
	)})
	const file = "rust-toolchain.toml"
	w.asking(file, "[toolchain]\nchannel = '1.95.0'\ncomponents = ['clippy']\n", "rustc").ok().
		prints("by the file", "rust 1.95.0").never("asks for")
	w.asking("rust-toolchain", "1.80\n", "rustc").ok().prints("rust 1.80.1").never("asks for")
	w.asking(file, "[toolchain]\nchannel = '1.85.0'\n", "rustc").ok().prints("rust 1.90.0").says("nearest", "rustup toolchain install 1.85.0")
	w.asking(file, "[toolchain]\ncomponents = ['rust-src']\n", "rustc").ok().prints("rust 1.90.0").
		says("rustup component add --toolchain stable rust-src").never("syncing")
	w.asking(file, "[toolchain]\npath = '"+w.project+"'\n", "rustc").ok().prints("rust 1.90.0").says("follows no path")
	w.asking("Cargo.toml", "[package]\nrust-version = '1.92'\n", "rustc").ok().prints("rust 1.95.0")
	w.write("Cargo.lock", "version = 4\n")
	w.asking("Cargo.toml", "[package]\nrust-version = '1.999'\n", "cargo", "test").exits(125).says("need Rust >=1.999", "install 1.999")
	w.asking("rust-toolchain", "nightly", "cargo", "test").exits(125).says("need Rust nightly", "rustup toolchain install nightly")
}

func TestRuntimeAlsoRunsTheInstallScripts(t *testing.T) {
	testenv.Need(t, "node", "npm")
	w := newWorld(t)
	older := strings.TrimSpace(w.host("node", "-v").ok().stdout)
	w.useNewerTools()
	w.run("node", "-v").ok().never(older)
	w.lock(w.public.Publish(scripted("addon", "node -v > built")))
	w.pg("allow", "scripts:pkg:npm/addon").ok()
	w.write(".nvmrc", older)
	w.sh("echo $(node -v) $(cat node_modules/addon/built); command -v verdaccio").ok().prints(older + " " + older)
}

func TestRuntimeShimIsNotStartedInTheProject(t *testing.T) {
	w := newWorld(t)
	w.install(installation{path: "~/bin", files: map[string]string{
		".asdf/shims/python3": "#!/bin/sh\npwd >> ~/started\n",
		"bin/python3":         "-> ../.asdf/shims/python3",
	}})
	w.write(".tool-versions", "python 3.11\n")
	w.run("true").ok()
	if folders := w.read(w.home + "/started"); strings.Contains(folders, w.project) {
		t.Fatalf("it was started in %s", folders)
	}
}
