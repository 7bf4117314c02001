//go:build linux

package e2e

import (
	"testing"
	"time"
)

// packer is a build backend. Its wheels are those of the test registry, and its sdists leave out notes.py.
const packer = `import glob, importlib.metadata, os, tarfile, tomllib, zipfile
def project(): return tomllib.load(open("pyproject.toml", "rb"))["project"]
def build_sdist(into):
    with tarfile.open(into + "/left-%s.tar.gz" % project()["version"], "w:gz") as sdist:
        for name in "pyproject.toml", "left/__init__.py": sdist.add(name, "top/" + name)
def build_wheel(into):
    version = project()["version"]
    info = "left-%s.dist-info/" % version
    files = {name: open(name).read() for name in glob.glob("left/*.py")}
    files[info + "METADATA"] = "Metadata-Version: 2.1\nName: left\nVersion: %s\n" % version
    files[info + "WHEEL"] = "Wheel-Version: 1.0\nGenerator: packer %s\n" % importlib.metadata.version("packer")
    files[info + "RECORD"] = "".join(name + ",,\n" for name in [*files, info + "RECORD"])
    with zipfile.ZipFile(into + "/left-%s-py3-none-any.whl" % version, "w") as wheel:
        for name, content in files.items(): wheel.writestr(name, content)
`

func TestRebuildPublishedWheel(t *testing.T) {
	w := pythonWorld(t)
	for _, version := range []string{"1.0.0", "1.1.0"} {
		w.public.Wheel(release{Name: "packer", Version: version, Age: 90 * 24 * time.Hour, Files: map[string]string{"packer/__init__.py": packer}})
	}
	h := w.gitHost()
	publish := func(version, needs string, planted map[string]string) {
		h.commit("left", map[string]string{
			"python/pyproject.toml":   "[build-system]\nrequires = ['packer']\nbuild-backend = 'packer'\n[project]\nname = 'left'\nversion = '" + version + "'\n",
			"python/left/__init__.py": "WHO = 'left'\n",
			"python/left/notes.py":    "",
		}, "", "git tag v"+version)
		info := "left-" + version + ".dist-info/"
		planted["left/__init__.py"] = "WHO = 'left'\n"
		planted[info+"METADATA"] = "Metadata-Version: 2.1\nName: left\nVersion: " + version + "\n" + needs
		planted[info+"WHEEL"] = "Wheel-Version: 1.0\nGenerator: packer 1.0.0\n"
		w.public.Wheel(release{Name: "left", Version: version, Files: planted})
	}
	rebuild := func(version string) result {
		return w.pg("rebuild", "pkg:pypi/left@"+version, "--source", h.dir+"/left.git")
	}

	// It matches only by way of the sdist, and with the older backend that it names.
	publish("1.0.0", "", map[string]string{})
	rebuild("1.0.0").ok().prints("equivalent")

	publish("1.0.1", "Requires-Dist: evil\n", map[string]string{"left.pth": "import evil\n"})
	rebuild("1.0.1").exits(77).prints("different", "left.pth", "left-1.0.1.dist-info/METADATA", "+Requires-Dist: evil")
	w.neverAsked(w.public, "evil")

	w.public.Wheel(release{Name: "left", Version: "1.0.1", Tag: "cp312-abi3-linux_x86_64"})
	rebuild("1.0.1?file_name=left-1.0.1-cp312-abi3-linux_x86_64.whl").exits(125).prints("could not build", "native code")
}
