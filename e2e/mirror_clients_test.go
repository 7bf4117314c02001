//go:build linux

package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
)

// client is another user, whose folder has copies of the project's files and whose only settings are the printed ones.
func (m *servedMirror) client(name, settingsFile string, files ...string) *world {
	m.w.Helper()
	c := *m.w
	c.home = m.log + "-client"
	c.project, c.env = c.home+"/app", []string{m.w.env[0], "HOME=" + c.home, "LANG=C.UTF-8"}
	c.write("README", "")
	for _, file := range files {
		c.write(file, m.w.read(file))
	}
	_, address, _ := strings.Cut(m.url, "://")
	c.write(c.home+"/"+settingsFile, m.w.pg(slices.Concat([]string{"serve", "--print-config", name, "--listen", address}, m.args)...).ok().stdout)
	if slices.Contains(m.args, "--token-file") {
		c.env = append(c.env, "PROVGATE_TOKEN="+mirrorToken, "CARGO_REGISTRIES_PROVGATE_TOKEN="+mirrorToken)
	}
	return &c
}

// mirrorsBothWays runs use against an open mirror, and one that demands a token. Each must have handed out purl.
func (w *world) mirrorsBothWays(purl string, use func(m *servedMirror), args ...string) {
	w.Helper()
	for _, more := range [][]string{nil, w.mirrorTokens()} {
		w.public.Requests()
		m := w.serveMirror(append(more, args...)...)
		use(m)
		m.stop().ok().prints(`"purl":"`+purl, `"status":403`)
		w.neverAsked(w.public, "stranger")
	}
}

func TestMirrorServesJavaScript(t *testing.T) {
	t.Parallel()
	for tool, c := range map[string]struct{ lockfile, install, settings string }{
		"npm":  {"package-lock.json", "ci", ".npmrc"},
		"pnpm": {"pnpm-lock.yaml", "install --frozen-lockfile", ".npmrc"},
		"bun":  {"bun.lock", "install", ".npmrc"},
		"yarn": {"yarn.lock", "install --immutable", ".yarnrc.yml"},
	} {
		t.Run(tool, func(t *testing.T) {
			testenv.Need(t, tool)
			w := newWorld(t)
			w.publish("left")
			w.publish("@acme/right")
			w.publish("stranger")
			w.write("package.json", reg.Encode(JSON{"name": "app", "dependencies": JSON{"left": "1", "@acme/right": "1"}}))
			w.write(w.home+"/.yarnrc.yml", "npmRegistryServer: "+w.public.URL+"\nunsafeHttpWhitelist: [127.0.0.1]\n")
			w.host("sh", "-ec", tool+" install; rm -rf node_modules .pnp.* .yarn").ok()
			w.pg("approve", "--yes").ok()
			w.public.Publish(pkg{Name: "left", Version: "1.1.0"})
			w.mirrorsBothWays("pkg:npm/left@1.0.0", func(m *servedMirror) {
				client := m.client(tool, c.settings, "package.json")
				// bun.lock has full addresses for all but the public registry.
				if tool != "bun" {
					client.write(c.lockfile, w.read(c.lockfile))
				}
				client.host(tool, strings.Fields(c.install)...).ok()
				node := map[bool]string{true: "yarn node", false: "node"}[tool == "yarn"]
				client.host("sh", "-c", node+` -p "require('left') + require('@acme/right')"`).ok().prints("left@1.0.0@acme/right@1.0.0")
				client.host("sh", "-c", tool+" add stranger 2>&1").fails().prints("403")
			})
		})
	}
}

func TestMirrorServesNpmWithoutALockfile(t *testing.T) {
	testenv.Need(t, "npm")
	w := newWorld(t)
	w.lock(w.publish("left"))
	w.pg("approve", "--yes").ok()
	w.public.Publish(pkg{Name: "left", Version: "1.1.0"})
	client := w.serveMirror().client("npm", ".npmrc")
	client.host("sh", "-c", "npm install left && cat node_modules/left/index.js").ok().prints("left@1.0.0")
	client.host("npm", "install", "stranger").fails().says("refused stranger: no approved manifest pins it", "provgate approve")
}

func TestMirrorServesPython(t *testing.T) {
	t.Parallel()
	for tool, install := range map[string]string{"pip": "/usr/bin/pip install", "uv": "uv pip install --python /usr/bin/python3"} {
		t.Run(tool, func(t *testing.T) {
			w := pythonWorld(t)
			w.write("requirements.txt", hashed(w.public.Wheel(release{Name: "left-pad"})))
			w.pg("approve", "--yes").ok()
			w.public.Wheel(release{Name: "left-pad", Version: "2.0.0"})
			w.public.Wheel(release{Name: "stranger"})
			w.mirrorsBothWays("pkg:pypi/left-pad@1.0.0", func(m *servedMirror) {
				client, command := m.client(tool, "settings"), ". ~/settings; "+install+" --target lib "
				client.host("sh", "-c", command+"Left_Pad && cat lib/left_pad/__init__.py").ok().prints("left-pad@1.0.0")
				client.host("sh", "-c", command+"stranger").fails().says("provgate: refused stranger: no approved manifest pins it")
			})
		})
	}
}

func TestMirrorServesAnExportedUvLock(t *testing.T) {
	w := pythonWorld(t)
	w.public.Wheel(release{Name: "left"})
	w.write("pyproject.toml", "[project]\nname = 'app'\nversion = '1'\ndependencies = ['left']\n")
	w.host("uv", "lock").ok()
	w.pg("approve", "--yes").ok()
	m := w.serveMirror()
	m.client("uv", "settings", "pyproject.toml", "uv.lock").host("sh", "-c", ". ~/settings; uv venv && uv export --frozen | uv pip sync -").ok()
	m.stop().prints(`"purl":"pkg:pypi/left@1.0.0`)
}

func TestMirrorServesGo(t *testing.T) {
	w := goWorld(t)
	w.goModule(".", w.public.Module(release{Name: "lib.test/left"}), "lib.test/left")
	w.pg("approve", "--yes").ok()
	w.public.Module(release{Name: "lib.test/stranger"})
	w.mirrorsBothWays("pkg:golang/lib.test/left@v1.0.0", func(m *servedMirror) {
		client := m.client("go", "settings", "go.mod", "go.sum", "main.go")
		client.env = append(client.env, "SSL_CERT_FILE="+w.root+"/cert.pem")
		client.host("sh", "-c", ". ~/settings; go list -deps . && go mod tidy && go mod verify").ok().prints("lib.test/left")
		client.host("sh", "-c", ". ~/settings; go get lib.test/stranger").fails().says("provgate: refused lib.test/stranger")
	}, w.mirrorCertificate()...)
}

func TestMirrorServesCargo(t *testing.T) {
	w, _ := cargoWorld(t, "left = '1'")
	w.public.Crate(release{Name: "left"})
	w.public.Crate(release{Name: "stranger"})
	w.host("cargo", "generate-lockfile").ok()
	w.pg("approve", "--yes").ok()
	w.mirrorsBothWays("pkg:cargo/left@1.0.0", func(m *servedMirror) {
		client := m.client("cargo", ".cargo/config.toml", "Cargo.toml", "Cargo.lock", "src/main.rs")
		client.host("sh", "-c", "cargo fetch --locked && cat ~/.cargo/registry/src/*/left-1.0.0/src/lib.rs").ok().prints("left@1.0.0")
		client.cargoProject("stranger = '1'", "")
		client.host("cargo", "fetch").fails().says("provgate: refused stranger")
	})
}

func TestMirrorServesMaven(t *testing.T) {
	w := mavenWorld(t, "mvn")
	w.public.POM(release{Name: "org.left/base"}, "pom")
	w.public.POM(release{Name: "org.stranger/base"}, "pom")
	w.inherit("org.left", "1.0", "")
	w.run(validate...).ok()
	w.mirrorsBothWays("pkg:maven/org.left/base@1.0", func(m *servedMirror) {
		client := m.client("maven", ".m2/settings.xml", "pom.xml")
		// Java takes its home from the user database.
		client.env = append(client.env, "MAVEN_OPTS="+briefJVM+" -Duser.home="+client.home)
		client.host("mvn", validate[1:]...).ok().prints("Downloaded from provgate")
		client.inherit("org.stranger", "1.0", "")
		client.host("mvn", validate[1:]...).fails().prints("provgate: refused org.stranger/base")
	})
}

func TestMirrorServesApt(t *testing.T) {
	w := aptWorld(t)
	w.aptSource("main", w.public, w.public.Archive(time.Hour, &release{Name: "hello"}, &release{Name: "stranger"}))
	w.sh(aptDownload + "hello").ok()
	w.mirrorsBothWays("pkg:deb/debian/hello@1.0", func(m *servedMirror) {
		client := m.client("apt", "etc/sources.list")
		if _, login, found := strings.Cut(client.read("../etc/sources.list"), "auth.conf: "); found {
			client.write("../etc/auth.conf", strings.Replace(login, "TOKEN", mirrorToken, 1))
		}
		client.write("../lists/partial/README", "")
		client.write("../apt.conf", strings.ReplaceAll(`Dir::Etc "~/etc"; Dir::State "~"; Dir::State::status "/dev/null"; Dir::Cache "~"; APT::Sandbox::User "";`+"\n", "~", client.home))
		client.env = append(client.env, "APT_CONFIG="+client.home+"/apt.conf")
		client.host("sh", "-c", aptDownload+"hello && ls").ok().prints("hello_1.0_all.deb")
		client.host("apt-get", "download", "stranger").fails().says("provgate: refused debian/stranger@1.0")
	}, "--all")
}

func TestMirrorTellsAptToTryAgain(t *testing.T) {
	w := aptWorld(t)
	w.aptSource("main", w.public, w.public.Archive(time.Hour, &release{Name: "hello"}))
	index := "/deb/" + strings.TrimPrefix(w.public.URL, "http://") + reg.Debian + "/dists/stable/InRelease"
	w.serveMirror("--all", "--offline").ask(index).exits(502)
	w.serveMirror("--all").ask(index).exits(200)
}

func TestMirrorServesInsideGVisor(t *testing.T) {
	testenv.Need(t, "runsc")
	w := pythonWorld(t)
	w.write("requirements.txt", hashed(w.public.Wheel(release{Name: "left"})))
	w.pg("approve", "--yes").ok()
	w.public.Wheel(release{Name: "stranger"})
	client := w.serveMirror().client("uv", "settings")
	install := "uv pip install --python /usr/bin/python3 --target lib "
	client.host("runsc", "--rootless", "--network=host", "--ignore-cgroups", "--root", client.home+"/runsc", "do", "sh", "-c",
		"dmesg; . "+client.home+"/settings; "+install+"left && cat lib/left/__init__.py && ! "+install+"stranger").
		ok().prints("gVisor", "left@1.0.0").says("provgate: refused stranger")
	w.neverAsked(w.public, "stranger")
}
