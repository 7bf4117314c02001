//go:build linux

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
)

// An installation is what an installer leaves in a home. In every value, ~ stands for that home.
type installation struct {
	// A file's content is a link's target after "-> ", and a program after "#!".
	files map[string]string
	path  string
	env   []string
}

func (w *world) install(i installation) {
	w.Helper()
	inHome := strings.NewReplacer("~", w.home).Replace
	for name, content := range i.files {
		name = w.home + "/" + name
		target, isLink := strings.CutPrefix(inHome(content), "-> ")
		w.write(name, inHome(content))
		if isLink {
			w.check(os.Remove(name))
			w.check(os.Symlink(target, name))
		} else if strings.HasPrefix(content, "#!") {
			w.check(os.Chmod(name, 0o755))
		}
	}
	w.env[0] = strings.Replace(w.env[0], ":", ":"+inHome(i.path)+":", 1)
	for _, variable := range i.env {
		w.env = append(w.env, inHome(variable))
	}
}

// needsItsPrefix is a program that works only if the rest of its installation is there.
const needsItsPrefix = "#!/bin/sh\ncat \"$(dirname \"$(readlink -f \"$0\")\")/../share/answer\"\n"

const npmLogin = "//npm.acme.test/:_authToken=hush\n"

// withNode adds a Node.js at prefix, whose global npmrc has a login.
func withNode(prefix string, files map[string]string) map[string]string {
	files[prefix+"/bin/tool"] = needsItsPrefix
	files[prefix+"/share/answer"] = "it works"
	files[prefix+"/include/node/node.h"] = ""
	files[prefix+"/etc/npmrc"] = npmLogin
	return files
}

// uvPython has a link for its minor version, through which all else names it.
func uvPython(files map[string]string) map[string]string {
	const patch = ".local/share/uv/python/cpython-3.13.1"
	files[patch+"/bin/python3.13"] = needsItsPrefix
	files[patch+"/share/answer"] = "it works"
	files[patch+"/lib/python3.13/os.py"] = ""
	files[".local/share/uv/python/cpython-3.13"] = "-> ~/" + patch
	files[".local/share/uv/credentials/credentials.toml"] = "password = 'hush'"
	return files
}

var installations = map[string]installation{
	"SDKMAN, any candidate": {path: "~/.sdkman/candidates/kotlin/current/bin", files: map[string]string{
		".sdkman/candidates/kotlin/current":          "-> 2.1",
		".sdkman/candidates/kotlin/2.1/bin/tool":     needsItsPrefix,
		".sdkman/candidates/kotlin/2.1/share/answer": "it works",
	}},
	"a JAVA_HOME that is not on PATH": {path: "~/scripts", env: []string{"JAVA_HOME=~/jdks/default"}, files: map[string]string{
		"scripts/tool":         "#!/bin/sh\nexec \"$JAVA_HOME/bin/java\"\n",
		"jdks/default":         "-> 21",
		"jdks/21/bin/java":     needsItsPrefix,
		"jdks/21/lib/jvm.cfg":  "",
		"jdks/21/share/answer": "it works",
	}},
	"asdf": {path: "~/.asdf/shims:~/.local/bin", files: withNode(".asdf/installs/nodejs/22", map[string]string{
		".asdf/shims/tool": "#!/bin/sh\nexec asdf exec tool\n",
		".local/bin/asdf":  "-> ~/programs/asdf",
		"programs/asdf":    "#!/bin/sh\nread name version < ~/.tool-versions && exec ~/.asdf/installs/$name/$version/bin/$2\n",
		".tool-versions":   "nodejs 22\n",

		".asdf/plugins/acme/.git/config": "[remote \"origin\"]\nurl = https://me:hush@git.acme.test/plugin\n",
	})},
	"pnpm 10": {path: "~/.local/share/pnpm", env: []string{"PNPM_HOME=~/.local/share/pnpm"},
		files: withNode(".local/share/pnpm/nodejs/22", map[string]string{
			".local/share/pnpm/tool":                 "-> nodejs/22/bin/tool",
			".local/share/pnpm/store/v10/files/00/a": "another project's hush",
		})},
	"pnpm 11": {path: "~/.local/share/pnpm/bin", env: []string{"PNPM_HOME=~/.local/share/pnpm"}, files: map[string]string{
		".local/share/pnpm/bin/tool":                       "#!/bin/sh\nexec \"${0%/*}/../global/v11/a/node_modules/tool/bin/tool\"\n",
		".local/share/pnpm/global/v11/a/node_modules/tool": "-> ../../../../store/v11/links/tool",

		".local/share/pnpm/store/v11/links/tool/bin/tool":     needsItsPrefix,
		".local/share/pnpm/store/v11/links/tool/share/answer": "it works",
		".local/share/pnpm/store/v11/files/00/a":              "another project's hush",
	}},
	"nvm": {path: "~/.nvm/versions/node/v22/bin", files: withNode(".nvm/versions/node/v22", map[string]string{})},
	"fnm": {path: "~/.local/state/fnm_multishells/1_2/bin:~/.local/share/fnm",
		files: withNode(".local/share/fnm/node-versions/v22/installation", map[string]string{
			".local/state/fnm_multishells/1_2": "-> ~/.local/share/fnm/aliases/default",
			".local/share/fnm/aliases/default": "-> ~/.local/share/fnm/node-versions/v22/installation",

			".local/share/fnm/node-versions/v20/installation/etc/npmrc": npmLogin,
		})},
	"Volta": {path: "~/.volta/bin", env: []string{"VOLTA_HOME=~/.volta"}, files: withNode(".volta/tools/image/node/22", map[string]string{
		".volta/bin/tool":       "-> ~/.volta/bin/volta-shim",
		".volta/bin/volta-shim": "#!/bin/sh\ncd \"$VOLTA_HOME\" && test -e layout.v4 && exec tools/image/node/22/bin/tool\n",
		".volta/layout.v4":      "",
		".volta/hooks.json":     `{"node":{"distro":{"prefix":"https://me:hush@node.acme.test/"}}}`,
	})},
	"mise's shims": {path: "~/.local/share/mise/shims", files: withNode(".local/share/mise/installs/node/22", map[string]string{
		".local/share/mise/shims/tool": "-> ~/.local/bin/mise",
		".local/bin/mise": "#!/bin/sh\nfile=${MISE_GLOBAL_CONFIG_FILE:-~/.config/mise/config.toml}\n" +
			"grep -q 22 $file && exec ~/.local/share/mise/installs/node/22/bin/tool\n",
		".config/mise/config.toml": "[env]\nTOKEN = 'hush'\n[tools]\nnode = { version = '22', install_env = { TOKEN = 'hush' } }\n",
	})},
	"mise activate": {path: "~/.local/share/mise/installs/ruby/latest/bin", files: map[string]string{
		".local/share/mise/installs/ruby/latest":           "-> ./3.4",
		".local/share/mise/installs/ruby/3.4/bin/tool":     needsItsPrefix,
		".local/share/mise/installs/ruby/3.4/share/answer": "it works",
	}},
	"pyenv on another disk": {path: "~/.pyenv/shims", env: []string{"PYENV_ROOT=~/.pyenv"}, files: map[string]string{
		".pyenv":                             "-> disk/pyenv",
		"disk/pyenv/shims/tool":              "#!/bin/sh\nexec ~/.pyenv/libexec/pyenv\n",
		"disk/pyenv/libexec/pyenv":           "#!/bin/sh\nexec \"$PYENV_ROOT/versions/3/bin/tool\"\n",
		"disk/pyenv/versions/3/bin/tool":     needsItsPrefix,
		"disk/pyenv/versions/3/share/answer": "it works",
		"disk/pyenv/versions/3/pip.conf":     "[global]\nindex-url = https://me:hush@pypi.acme.test/simple\n",
	}},
	"uv's Python": {path: "~/.local/bin", files: uvPython(map[string]string{
		".local/bin/tool":   "#!/bin/sh\nexec python\n",
		".local/bin/python": "-> ~/.local/share/uv/python/cpython-3.13/bin/python3.13",
	})},
	"uv's tools": {path: "~/.local/bin", files: uvPython(map[string]string{
		".local/bin/tool":                       "-> ~/.local/share/uv/tools/tool/bin/tool",
		".local/share/uv/tools/tool/bin/tool":   "#!/bin/sh\nexec ~/.local/share/uv/tools/tool/bin/python\n",
		".local/share/uv/tools/tool/bin/python": "-> ~/.local/share/uv/python/cpython-3.13/bin/python3.13",
		".local/share/uv/tools/tool/pyvenv.cfg": "",

		".local/share/uv/tools/tool/uv-receipt.toml": "[tool.options]\nindex-url = 'https://me:hush@pypi.acme.test/simple'\n",
	})},
	"rustup": {path: "~/.cargo/bin", files: map[string]string{
		".cargo/bin/tool":                        "-> rustup",
		".cargo/bin/rustup":                      "#!/bin/sh\nexec ~/.rustup/toolchains/stable/bin/tool\n",
		".cargo/credentials.toml":                "[registry]\ntoken = 'hush'\n",
		".rustup/toolchains/stable/bin/tool":     needsItsPrefix,
		".rustup/toolchains/stable/share/answer": "it works",
	}},
}

// worksAndHidesLogins runs the program called tool natively, and then twice inside, since the private home is kept.
func (w *world) worksAndHidesLogins() {
	w.Helper()
	w.host("sh", "-c", "tool").ok().prints("it works")
	w.run("tool").ok().prints("it works")
	w.run("tool").ok().prints("it works")
	w.sh(`grep -rs 'h[u]sh' ~ $MISE_GLOBAL_CONFIG_FILE; touch "$(dirname "$(command -v tool)")/new"`).exits(1).says("Read-only").never("hush")
}

func TestToolchainsWorkAsTheirInstallersLayThemOut(t *testing.T) {
	t.Parallel()
	for name, installed := range installations {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.install(installed)
			w.worksAndHidesLogins()
		})
	}
}

func TestMavenRunsUnderSDKMAN(t *testing.T) {
	testenv.Need(t, "mvn", "java")
	w := newWorld(t)
	real := func(program string) string {
		found, _ := exec.LookPath(program)
		found, _ = filepath.EvalSymlinks(found)
		return found
	}
	w.install(installation{
		path: "~/.sdkman/candidates/java/current/bin:~/.sdkman/candidates/maven/current/bin",
		env:  []string{"JAVA_HOME=~/.sdkman/candidates/java/current"},
		files: map[string]string{
			".sdkman/candidates/java/current":              "-> ~/.sdkman/candidates/java/21",
			".sdkman/candidates/java/21/bin/java":          "#!/bin/sh\necho SDKMAN chose this\nexec " + real("java") + " \"$@\"\n",
			".sdkman/candidates/java/21/lib/jvm.cfg":       "",
			".sdkman/candidates/maven/current":             "-> 3",
			".sdkman/candidates/maven/3/bin/mvn":           "#!/bin/sh\nexec " + real("mvn") + " \"$@\"\n",
			".sdkman/candidates/maven/3/conf/settings.xml": "<settings><servers><server><password>hush</password></server></servers></settings>",
		},
	})
	w.host("sh", "-c", "mvn -v").ok().prints("Apache Maven", "SDKMAN chose this")
	w.run("mvn", "-v").ok().prints("Apache Maven", "SDKMAN chose this")
	w.sh(`cat ~/.sdkman/candidates/maven/*/conf/*; touch "$JAVA_HOME/new"`).exits(1).prints("<settings/>").says("Read-only").never("hush")
}

func TestHomebrewProgramsFindTheirLibraries(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "cc")
	for name, path := range map[string]string{"linked": "~/.linuxbrew/bin", "keg-only": "~/.linuxbrew/opt/tool/bin"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.install(installation{path: path, files: map[string]string{
				".linuxbrew/bin/tool":                      "-> ../Cellar/tool/1/bin/tool",
				".linuxbrew/opt/tool":                      "-> ../Cellar/tool/1",
				".linuxbrew/opt/answer":                    "-> ../Cellar/answer/1",
				".linuxbrew/Cellar/tool/1/bin/tool.c":      "void answer(void); int main(void) { answer(); }",
				".linuxbrew/Cellar/answer/1/lib/answer.c":  "int puts(const char *); void answer(void) { puts(\"it works\"); }",
				".linuxbrew/etc/npmrc":                     npmLogin,
				".linuxbrew/etc/openssl@3/private/own.key": "hush",
				".linuxbrew/var/postgresql/data":           "hush",
			}})
			w.host("sh", "-ec", `cd ~/.linuxbrew/opt; lib=$PWD/answer/lib
				cc -shared -fPIC -o $lib/libanswer.so $lib/answer.c
				cc -o tool/bin/tool tool/bin/tool.c -L$lib -lanswer -Wl,-rpath,$lib`).ok()
			w.worksAndHidesLogins()
		})
	}
}

func TestALinkInTheProjectChoosesNoJavaHome(t *testing.T) {
	w := newWorld(t)
	w.install(installation{path: "~/none", env: []string{"JAVA_HOME=~/app/jdk"}, files: map[string]string{
		"app/jdk":             "-> ~/private",
		"private/bin/java":    "hush",
		"private/lib/jvm.cfg": "",
	}})
	w.host("sh", "-c", `cat "$JAVA_HOME/bin/java"`).ok().prints("hush")
	w.sh(`cat "$JAVA_HOME/bin/java"`).exits(1).says("No such file").never("hush")
}
