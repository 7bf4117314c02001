//go:build linux

package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
	"github.com/provgate/provgate/internal/testsigstore"
)

type release = reg.Release

// pythonWorld has the public registry for its index, and only the system's Python, which any user can run.
func pythonWorld(t *testing.T) *world {
	testenv.Need(t, "/usr/bin/pip", "uv")
	w := newWorld(t)
	w.env = append(w.env, "PIP_INDEX_URL="+w.public.URL+reg.Simple, "UV_DEFAULT_INDEX="+w.public.URL+reg.Simple)
	w.preferSystemPython()
	return w
}

// pythonTool returns the path of the system's python3 or pip, or of the one that make latest or make oldest has installed.
func pythonTool(name string) string {
	return cmp.Or(os.Getenv("PROVGATE_TEST_TOOLS"), "/usr/bin") + "/" + name
}

func (w *world) preferSystemPython() {
	w.env[0] = strings.Replace(w.env[0], ":", ":"+w.root+"/bin:", 1)
	w.write(w.root+"/bin/README", "")
	w.host("ln", "-s", pythonTool("python3"), w.root+"/bin/").ok()
}

func (w *world) python(script string) result { w.Helper(); return w.run("python", "-c", script) }

func hashed(releases ...*release) (lines string) {
	for _, p := range releases {
		lines += fmt.Sprintf("%s==%s \\\n    --hash=sha256:%s\n", p.Name, p.Version, p.SHA256)
	}
	return lines
}

// listVenv leaves out the documented differences from pip: launchers, bytecode, and who installed what.
const listVenv = `cd "$1" && find bin lib include share -type f ! -name '*.pyc' ! -name INSTALLER ! -name REQUESTED ! -name '_provgate*' ! -name '[aA]ctivate*' ! -name 'pip*' 2>/dev/null |
	LC_ALL=C sort | { files=$(cat)
	named() { printf '%s\n' "$files" | grep "$@"; }
	named ^bin/
	named '/RECORD$' | xargs -rd '\n' grep -v -e '^\.\./\.\./\.\./bin/' -e INSTALLER -e REQUESTED
	named -v -e ^bin/ -e '/RECORD$' | xargs -d '\n' sh -ec 'stat -c "%n %a" "$@"; sha256sum "$@"' sh; }`

func (w *world) sameTreeAsPip() {
	w.Helper()
	w.write(w.root+"/mounted", w.run("sh", "-c", listVenv, "sh", ".venv").ok().prints("site-packages").stdout)
	w.host("sh", "-ec", "umask 022; python3 -m venv --without-pip ../real; "+pythonTool("pip")+" --python ../real/bin/python install -q --no-compile --no-deps -r requirements.txt").ok()
	w.write(w.root+"/installed", w.host("sh", "-c", listVenv, "sh", "../real").ok().stdout)
	w.host("diff", w.root+"/installed", w.root+"/mounted").ok()
}

func TestPythonEnvironmentEqualsPips(t *testing.T) {
	w := pythonWorld(t)
	w.public.Wheel(release{Name: "left-pad", Tag: "py3-none-win_amd64"})
	left := w.public.Wheel(release{Name: "left-pad", Files: map[string]string{
		"left_pad-1.0.0.dist-info/entry_points.txt": "[console_scripts]\nleft = left_pad:main [cli]\n",
		"left_pad-1.0.0.data/scripts/raw":           "#!python\nimport left_pad; print('raw', left_pad.WHO)\n",
		"left_pad-1.0.0.data/data/share/left.txt":   "data", "left_pad-1.0.0.data/headers/left.h": "header", "left_pad-1.0.0.data/platlib/extra.py": "",
	}})
	hook := w.public.Wheel(release{Name: "hook", Files: map[string]string{"hook.pth": "import sys\n"}})
	w.write("requirements.txt", "\ufeff# pinned\r\n"+hashed(left, hook)+"other==1.0.0 ; sys_platform == 'win32' --hash=sha256:"+w.public.Wheel(release{Name: "other"}).SHA256)
	w.pg("run", "--", "true").refused("requirements.txt: it is not approved", "3 new")
	w.sh("left; raw; ls .venv/lib/*/site-packages/left_pad/__pycache__; pip freeze").ok().
		says("hook@1.0.0 has hook.pth, which Python reads at every start").prints("left-pad@1.0.0\nraw left-pad@1.0.0", ".pyc", "hook==1.0.0").never("other==")
	w.sh("touch .venv/x").fails().says("Read-only")
	w.sameTreeAsPip()
	w.pg("revoke", "pkg:pypi/Left_Pad@1.0").ok()
	w.pg("run", "--", "true").refused("left-pad@1.0.0", "was revoked")
}

func TestPythonBytecodeIsSealedAfterTheFirstRun(t *testing.T) {
	w := pythonWorld(t)
	const script = "python -c 'import left; print(left.WHO)'; find .venv/ -name '*.pyc'; ! touch .venv/x"
	const compiling = "bytecode compiler"
	usual := func() result {
		return w.host("env", "-u", "PROVGATE_BACKGROUND", "provgate", "run", "--", "sh", "-ec", script).ok()
	}
	firstRun := func(version string) []string {
		w.write("requirements.txt", hashed(w.public.Wheel(release{Name: "left", Version: version})))
		w.pg("approve", "--yes").ok()
		ran, args := w.leaveBehind(script)
		ran.prints("left@"+version).says("Read-only").never(".pyc", compiling)
		return args
	}

	args := firstRun("1.0.0")
	usual().never(".pyc", compiling)
	w.pg(args...).ok().says(compiling)
	w.pg("log").ok().prints("import left").never("compileall")
	sealed := len(w.glob(w.state + "/store/trees/*"))
	usual().prints(".pyc").says("Read-only").never(compiling)
	if now := len(w.glob(w.state + "/store/trees/*")); now != sealed || now == 0 {
		t.Errorf("the background left %d snapshots, and after the next run there are %d", sealed, now)
	}

	// A process that was lost is not waited for forever.
	firstRun("2.0.0")
	w.host("sh", "-c", "touch -c -d '1 hour ago' "+w.state+"/lookups/later-*").ok()
	usual().prints(".pyc").says(compiling)

	args = firstRun("3.0.0")
	w.pg("revoke", "pkg:pypi/left@3.0.0").ok()
	w.pg(args...).refused("was revoked").never(compiling)
}

func TestPythonUnpinnedRequirementsAreResolvedByRecording(t *testing.T) {
	w := pythonWorld(t)
	w.public.Wheel(release{Name: "left", Needs: []string{"right>=1", "fancy; extra == 'all'"}})
	w.public.Wheel(release{Name: "right"})
	w.public.Wheel(release{Name: "right", Version: "2.0.0", Age: time.Hour})
	w.public.Wheel(release{Name: "fancy"})
	w.public.Wheel(release{Name: "stranger"})
	w.write("requirements.txt", "-r deps/base.txt\n")
	w.write("deps/base.txt", "Left[all]  # the library\n")
	w.write("src/app/__init__.py", "def main(): print('own command')\n")
	w.write("pyproject.toml", "[project]\nname = 'app'\nversion = '3.1'\n[project.scripts]\nown = 'app:main'\n")
	w.sh(`own; cd /; python -c "import right, fancy, app, importlib.metadata as m; print(right.WHO, m.version('app'))"`).ok().prints("own command", "right@1.0.0 3.1")
	w.pg("run", "--offline", "--", "sh", "-c", "pip install --force-reinstall left && uv pip install --reinstall fancy").ok()
	w.public.Requests()
	for _, installer := range []string{"pip", "uv pip"} {
		w.sh(installer+" install stranger").refused("refused stranger: no approved manifest pins it", "putting stranger in requirements.txt")
	}
	w.neverAsked(w.public, "stranger")
	w.write("deps/base.txt", "Left[all]\nstranger\n")
	w.pg("run", "--", "true").refused("not approved")
	w.python("import stranger").ok().says("+ stranger@1.0.0")
}

func TestPythonLockfilesOfEveryTool(t *testing.T) {
	t.Parallel()
	for lockfile, lock := range map[string]string{
		"uv.lock":     "uv lock",
		"pylock.toml": "uv export -q -o pylock.toml && rm uv.lock",
		"poetry.lock": "poetry lock",
	} {
		t.Run(lockfile, func(t *testing.T) {
			w := pythonWorld(t)
			testenv.Need(t, strings.Fields(lock)[0])
			w.public.Wheel(release{Name: "left", Needs: []string{"right", "windows; os_name == 'nt'"}})
			for _, name := range []string{"right", "windows", "tester", "added"} {
				w.public.Wheel(release{Name: name})
			}
			w.write("pyproject.toml", "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.9'\ndependencies = ['left']\n[dependency-groups]\ndev = ['tester']\n"+
				"[[tool.poetry.source]]\nname = 'mirror'\nurl = '"+w.public.URL+reg.Simple+"'\n")
			w.host("sh", "-ec", lock).ok()
			outside := w.read(lockfile)
			w.sh("pip freeze").ok().prints("left==1.0.0", "right==1.0.0", "tester==1.0.0").never("windows==")
			w.pg("why", "right").ok().prints("right@1.0.0")
			w.host("rm", lockfile).ok()
			w.pg("approve", "--yes", "--", "sh", "-ec", lock).ok()
			if w.read(lockfile) != outside {
				t.Fatalf("inside:\n%s\noutside:\n%s", w.read(lockfile), outside)
			}
			if tool := strings.TrimSuffix(lockfile, ".lock"); tool != lockfile {
				w.pg("run", "--offline", "--", "sh", "-ec", map[string]string{"uv": "uv sync --reinstall", "poetry": "pip uninstall -y left; poetry install --no-root"}[tool]+"; "+tool+" run python -c 'import left'").ok()
				w.pg("run", "--", tool, "add", "added").refused("refused added")
				w.pg("approve", "--yes", "--", tool, "add", "added").ok().says("+ added@1.0.0")
				w.python("import added").ok()
			}
		})
	}
}

func TestPipfileLock(t *testing.T) {
	w := pythonWorld(t)
	left := w.public.Wheel(release{Name: "left"})
	w.public.Wheel(release{Name: "unhashed", Tag: "py3-none-win_amd64"})
	w.public.Wheel(release{Name: "unhashed"})
	w.write("Pipfile.lock", reg.Encode(JSON{
		"_meta":   JSON{"pipfile-spec": 6, "sources": []JSON{{"name": "mirror", "url": w.public.URL + reg.Simple}}},
		"default": JSON{"left": JSON{"version": "==1.0.0", "hashes": []string{"sha256:" + left.SHA256, "sha256:" + strings.Repeat("0", 64)}}},
		"develop": JSON{"unhashed": JSON{"version": "==1.0.0"}},
	}))
	w.python("import left, unhashed").ok().says("left out, because the source lists no such file: left@1.0.0 sha256:000000000000")
	w.write("Pipfile.lock", strings.Replace(w.read("Pipfile.lock"), `"develop": {`, `"develop": {"more": {"version": "==1.0.0"},`, 1))
	w.public.Wheel(release{Name: "more"})
	w.python("import left, more").ok()
}

// backend builds a wheel, and writes into it whether it saw the project.
const backend = `
import os, zipfile
def build_wheel(directory, config_settings=None, metadata_directory=None):
    reached = os.path.exists(os.path.expanduser("~/app/README"))
    with zipfile.ZipFile(directory + "/built-1.0.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("built.py", "REACHED = %r" % reached)
        wheel.writestr("built-1.0.0.dist-info/METADATA", open("PKG-INFO").read())
        wheel.writestr("built-1.0.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("built-1.0.0.dist-info/RECORD", "")
    return "built-1.0.0-py3-none-any.whl"
`

func TestPythonSourceBuildsConfinedWithApprovedRequirements(t *testing.T) {
	w := pythonWorld(t)
	w.public.Wheel(release{Name: "builder", Files: map[string]string{"builder/api.py": backend}})
	w.write("requirements.txt", hashed(w.public.Wheel(release{Name: "built", Tag: "source", Files: map[string]string{
		"pyproject.toml": "[build-system]\nrequires = ['builder']\nbuild-backend = 'builder.api'\n",
	}})))
	w.sh("python -c 'import built; print(built.REACHED)'; pip freeze").ok().prints("False", "built==1.0.0").
		says("built@1.0.0 has no wheel for this platform", "builder@1.0.0", "running the build of built").never("builder==")
	w.sh("true").ok().never("running")
	w.pg("revoke", "pkg:pypi/builder").ok()
	w.pg("run", "--", "true").refused("builder@1.0.0")
}

func TestPythonPublicVersionNeverShadowsAPrivateOne(t *testing.T) {
	w := pythonWorld(t)
	private := w.registry()
	private.Wheel(release{Name: "acme-auth"})
	evil := w.public.Wheel(release{Name: "acme-auth", Version: "9.9.9"})
	w.public.Wheel(release{Name: "left"})
	w.env = append(w.env, "PIP_EXTRA_INDEX_URL="+private.URL+reg.Simple)
	w.write("requirements.txt", "Acme_Auth\nleft\n")
	w.python("").refused("nothing states which names each owns")
	w.pg("allow", "source:pypi:acme_*="+private.URL+reg.Simple).ok()
	w.python("import acme_auth, left; print(acme_auth.WHO)").ok().prints("acme-auth@1.0.0")
	w.write("requirements.txt", hashed(evil))
	w.python("").refused("acme-auth@9.9.9", "does not have that version")
	w.write("pylock.toml", fmt.Sprintf("lock-version = '1.0'\n[[packages]]\nname = 'acme-auth'\nversion = '9.9.9'\nwheels = [{url = %q, hashes = {sha256 = %q}}]\n", evil.URL, evil.SHA256))
	w.python("").refused("this is what dependency confusion looks like")
	w.neverAsked(w.public, "acme")
}

func TestPythonProjectCannotChooseItsIndex(t *testing.T) {
	w := pythonWorld(t)
	theirs := w.registry()
	theirs.Wheel(release{Name: "left"})
	w.write("requirements.txt", "--extra-index-url "+theirs.URL+reg.Simple+"\nleft\n")
	w.python("").refused("nothing states which names each owns")
	w.write("requirements.txt", "-i "+theirs.URL+reg.Simple+"\nleft\n")
	refusal := w.python("").refused("only the project declares it")
	w.neverAsked(theirs, "left")
	w.neverAsked(w.public, "left")
	refusal.followHint("to allow it")
	w.python("import left").ok()
}

func TestPythonBadInputNamesTheNextStep(t *testing.T) {
	w := pythonWorld(t)
	w.write("requirements.txt", hashed(w.public.Wheel(release{Name: "left", Tag: "py3-none-win_amd64"})))
	w.python("").exits(125).says("no wheel for Python 3.", "lock it for this platform")
	w.write("requirements.txt", hashed(w.public.Wheel(release{Name: "liar", Files: map[string]string{"liar-1.0.0.dist-info/METADATA": "Name: requests\nVersion: 1.0.0\n"}})))
	w.python("").refused("it calls itself requests@1.0.0")
	w.write(".python-version", "3.2\n")
	w.python("").exits(125).says("need Python 3.2 (in .python-version)", "uv python install")
	w.write(".python-version", "")
	w.write("uv.lock", "version = 2\n")
	w.python("").exits(125).says("its version is 2, not 1", "upgrade provgate")
}

func TestPythonAttestations(t *testing.T) {
	n := pythonWorld(t).notary().trust(`package "pkg:pypi/left" { repository = "https://git.acme.test/acme/*" }`)
	publish := func(version, publisher string, change func(*testsigstore.Build)) {
		p := n.public.Wheel(release{Name: "left", Version: version})
		n.write("requirements.txt", hashed(p))
		build := testsigstore.Build{Subject: p.File, Digest: map[string]string{"sha256": p.SHA256}, PredicateType: "https://docs.pypi.org/attestations/publish/v1", Repository: acme}
		if change(&build); publisher != "" {
			n.public.Put("/integrity/"+p.File, []byte(reg.Encode(JSON{"attestation_bundles": []JSON{{
				"publisher": JSON{"repository": publisher}, "attestations": []any{n.authority.AttestForPyPI(build)},
			}}})))
		}
	}
	publish("1.0.0", "acme/left", func(*testsigstore.Build) {})
	n.python("import left").ok().says("1 attested")
	publish("1.0.1", "", func(*testsigstore.Build) {})
	n.python("").refused("it has no provenance, but left@1.0.0 was built from")
	publish("1.0.2", "acme/left", func(b *testsigstore.Build) { b.Subject = "left-1.0.0-py3-none-any.whl" })
	n.python("").refused("it is for left-1.0.0")
	publish("1.0.3", "acme/left", func(b *testsigstore.Build) { b.Digest["sha256"] = strings.Repeat("0", 64) })
	n.python("").refused("the signature")
	publish("1.0.4", "acme/other", func(*testsigstore.Build) {})
	n.python("").refused("the index names the publisher acme/other")
}

func TestPythonNamesStayWithTheUsersFurtherIndexes(t *testing.T) {
	w := pythonWorld(t)
	private := w.registry()
	w.env = append(w.env, "UV_EXTRA_INDEX_URL="+private.URL+reg.Simple)
	w.write("requirements.txt", "acme-auth\n")
	w.python("").refused("nothing states which names each owns")
	w.env = w.env[:len(w.env)-1]
	w.write("requirements.txt", "--extra-index-url "+private.URL+reg.Simple+"\nacme-auth\n")
	w.pg("approve", "--yes", "--", "python3", "-m", "pip", "download", "acme-auth").refused("nothing states which names each owns")
	w.neverAsked(w.public, "acme")
}

func TestPythonAddressesGetNoLogins(t *testing.T) {
	w := pythonWorld(t)
	other := w.registry()
	w.write(w.home+"/.netrc", "machine "+strings.TrimPrefix(other.URL, "http://")+" login me password hush\n")
	other.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Header.Get("Authorization") != "" {
			t.Error("a login was sent")
		}
		return false
	})
	w.public.Wheel(release{Name: "right"})
	w.write("requirements.txt", "left @ "+other.Wheel(release{Name: "left", Needs: []string{"right"}}).URL+"\n")
	w.python("import left, right").ok().says("not from a registry")
	other.Put("/secrets", []byte("{}"))
	w.write("requirements.txt", "left @ "+other.URL+"/secrets ; os_name == 'nt'\n")
	w.python("").refused("not a whole tarball")
}

func TestPythonLocalWheelsAndFolders(t *testing.T) {
	w := pythonWorld(t)
	w.write("requirements.txt", "wheels/left-1.0.0-py3-none-any.whl\n")
	for _, word := range []string{"first", "second"} {
		p := w.registry().Wheel(release{Name: "left", Files: map[string]string{"word.py": "print('" + word + "')"}})
		w.host("curl", "-s", "--create-dirs", "-o", "wheels/"+p.File, p.URL).ok()
		w.python("import word").ok().prints(word).says("1 package to approve")
	}
}

func TestHostNeverRunsAProgramOfTheProject(t *testing.T) {
	w := pythonWorld(t)
	w.env[0] = strings.Replace(w.env[0], "=", "="+w.project+"/bin:", 1)
	for _, program := range []string{"python3", "go"} {
		w.write("bin/"+program, "#!/bin/sh\ntouch "+w.root+"/escaped\n")
	}
	w.write("go.mod", "module app.test/m\n")
	w.write("api/requirements.txt", hashed(w.public.Wheel(release{Name: "left"})))
	w.host("sh", "-c", "chmod +x bin/*").ok()
	w.sh("command -v go").ok().prints(w.project + "/bin/go")
	w.absent(w.root + "/escaped")
}
