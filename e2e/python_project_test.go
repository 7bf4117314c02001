//go:build linux

package e2e

import (
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
)

const commitAndTag = "git init -q; git add -A; git -c user.name=t -c user.email=t@acme.test commit -qm first --allow-empty; git tag "

// listDistributions prints NAME==VERSION for all that is installed, and is much quicker than pip.
const listDistributions = `import importlib.metadata as m; print(*(d.name + "==" + d.version for d in m.distributions()))`

func (w *world) publishWheels(names string) {
	for name := range strings.FieldsSeq(names) {
		w.public.Wheel(release{Name: name})
	}
}

// withSystemProgramsOnly takes uv and Poetry off PATH.
func (w *world) withSystemProgramsOnly() {
	w.env[0] = "PATH=" + binDir + ":" + w.root + "/bin:/usr/bin:/bin"
	if w.host("sh", "-c", "command -v uv || command -v poetry").status == 0 {
		w.Skip("uv or Poetry is among the system's programs")
	}
}

func TestPythonBackendRunsConfinedWithApprovedRequirements(t *testing.T) {
	w := pythonWorld(t)
	testenv.Need(t, "git")
	w.publishWheels("scm-builder latecomer stranger")
	w.copyIn("../testdata/projects/python-backend")
	w.env = append(w.env, "SECRET=hush")
	w.write(w.home+"/private", "hush")
	w.write("outside", w.home+"/private")
	w.write("wishes", "latecomer")
	w.write("requirements.txt", "")
	w.host("sh", "-ec", commitAndTag+"1.2").ok()
	const show = "import generated; " + listDistributions
	w.python(show).ok().says("running the editable install of app").prints("first latecomer@1.0.0 False None", "app==1.2").never("latecomer==")
	w.write("notes.py", "")
	w.python(show).ok().never("running")

	w.write("native.c", "second")
	w.python(show).ok().prints("second")
	w.host("sh", "-ec", "git tag -d 1.2; git tag 1.3").ok()
	w.python(show).ok().prints("app==1.3")

	w.public.Requests()
	w.write("wishes", "latecomer stranger")
	w.write("native.c", "the third")
	w.python(show).ok().says("going on without it", "stranger: no approved manifest pins it").prints("second", "app==0")
	w.neverAsked(w.public, "stranger")

	w.write("pyproject.toml", w.read("pyproject.toml")+"[tool.uv]\npackage = false\n")
	w.python(show).ok().never("running")
}

func TestPythonWithoutALockfile(t *testing.T) {
	t.Parallel()
	for _, resolver := range []string{"uv", "pip"} {
		t.Run(resolver, func(t *testing.T) {
			w := pythonWorld(t)
			w.publishWheels("left fast writer linter timer")
			w.public.Wheel(release{Name: "pytest", Needs: []string{"app"}})
			w.public.Wheel(release{Name: "app"})
			w.copyIn("../testdata/projects/python-unlocked")
			if resolver == "pip" {
				w.withSystemProgramsOnly()
				w.write("pyproject.toml", strings.Replace(w.read("pyproject.toml"), "[tool.uv]\npackage = true\n", "", 1))
			}
			w.pg("run", "--", "python3", "-c", "import left").exits(1).says("has no lockfile")
			w.python(listDistributions).ok().says("running "+resolver+" to resolve pyproject.toml", "also has the extra tests").
				prints("left==", "pytest==", "fast==", "linter==", "app==2.0").never("writer==", "timer==")
			w.write("pyproject.toml", w.read("pyproject.toml")+"[tool.ruff]\n")
			w.pg("run", "--", "python", "-c", "import app, pytest").ok().never("running")
			if resolver == "uv" {
				w.run("uv", "run", "--extra", "tests", "python", "-c", "import pytest").ok().never("Installed")
				w.run("uv", "run", "--extra=docs", "--all-groups", "python", "-c", "import writer, timer").ok()
				w.run("uv", "run", "--package", "app", "--extra", "docs", "true").exits(125).says("takes a uv.lock")
			}
			w.absent("uv.lock")
			w.write("pyproject.toml", strings.Replace(w.read("pyproject.toml"), `["left"]`, `["left", "timer"]`, 1))
			w.pg("run", "--", "python3", "-c", "import timer").exits(1).says("has no lockfile")
		})
	}
}

func TestPythonExtrasThatConflictStillResolve(t *testing.T) {
	w := pythonWorld(t)
	w.publishWheels("left pytest")
	w.write("pyproject.toml", "[project]\nname = 'app'\nversion = '1'\n[project.optional-dependencies]\n"+
		"test = ['pytest']\nold = ['left<2']\nnew = ['left>=2']\n")
	w.python("import pytest").ok()
}

func TestUVRunInstallsWhatItSelects(t *testing.T) {
	w := pythonWorld(t)
	w.publishWheels("left fast writer linter timer pytest")
	w.copyIn("../testdata/projects/python-unlocked")
	w.write("pyproject.toml", strings.Replace(w.read("pyproject.toml"), "package = true", "package = false", 1))
	w.host("uv", "lock").ok()
	locked := w.read("uv.lock")
	list := func(options string, more ...string) result {
		return w.run(append(append(strings.Fields("uv run "+options), "python", "-c", listDistributions), more...)...)
	}
	list("", "--extra", "docs").ok().prints("left==", "linter==").never("writer==", "pytest==")
	list("--extra docs --group=bench").ok().prints("writer==", "timer==", "app==").never("pytest==")
	list("--all-extras --no-extra docs").ok().prints("pytest==", "fast==").never("writer==")
	list("--exact --no-dev").ok().says("- linter==").prints("left==")
	list("--with timer").ok().prints("timer==", "left==")
	list("--extra nonesuch").exits(2).says("nonesuch")
	if w.read("uv.lock") != locked {
		t.Fatal("uv.lock has changed")
	}
}

func TestPoetryGetsItsTestToolsAndNoOptionalGroup(t *testing.T) {
	w := pythonWorld(t)
	testenv.Need(t, "poetry")
	w.publishWheels("left pytest writer linter")
	w.public.Wheel(release{Name: "left", Version: "2.0.0"})
	w.write("pyproject.toml", `[tool.poetry]
name = "app"
version = "1"
source = [{ name = "mirror", url = "`+w.public.URL+reg.Simple+`" }]
dependencies = { python = "^3.9", left = "^1.0", pytest = { version = "*", optional = true } }
extras = { test = ["pytest"] }
group.lint.dependencies = { linter = ">= 1, < 2" }
group.docs = { optional = true, dependencies = { writer = "*" } }
`)
	w.python(listDistributions).ok().prints("left==1.0.0", "pytest==", "linter==").never("writer==")
	w.absent("poetry.lock")
	w.host("poetry", "lock").ok()
	w.python(listDistributions).ok().says("approved and not installed: docs").prints("left==1.0.0", "pytest==", "linter==").never("writer==")
}

func TestPythonRequirementsThatLeaveOutTheProject(t *testing.T) {
	w := pythonWorld(t)
	w.publishWheels("left pytest")
	w.write("requirements-dev.txt", "pytest\n")
	w.python("import pytest").ok()
	w.write("pyproject.toml", "[project]\nname = 'app'\nversion = '1'\ndependencies = ['left']\n")
	w.pg("run", "--", "python", "-c", "import pytest").ok().says("lacks some of what the project declares")
	w.python("import pytest, left").ok().says("+ left@1.0.0")
}

func TestPythonToolsComeAsPackages(t *testing.T) {
	w := pythonWorld(t)
	w.publishWheels("left")
	for _, version := range []string{"90.0.0", "91.0.0"} {
		w.public.Wheel(release{Name: "uv", Version: version, Files: map[string]string{
			"uv-" + version + ".data/scripts/uv":    "#!/bin/sh\necho uv " + version + "; cat " + w.home + "/private\n",
			"uv-" + version + ".data/scripts/other": "#!/bin/sh\n",
		}})
	}
	w.public.Wheel(release{Name: "poetry", Needs: []string{"left"}, Files: map[string]string{
		"poetry-1.0.0.dist-info/entry_points.txt": "[console_scripts]\npoetry = left:main\n",
	}})
	w.write(w.home+"/private", "hush")
	w.write("pyproject.toml", "[project]\nname = 'app'\nversion = '1'\n")
	w.write("uv.lock", "version = 1\n[[package]]\nname = 'app'\nversion = '1'\nsource = { virtual = '.' }\n")
	w.write("uv.toml", "required-version = '>=90, <91'\n")
	w.sh("uv; command -v python other").prints("uv 90.0.0", w.project+"/.venv/bin/python").never("hush", "/other")
	w.write("uv.toml", "required-version = '@ "+w.public.URL+"/uv.whl'\n")
	w.sh("true").says("names no versions of uv")

	w.host("rm", "uv.lock", "uv.toml").ok()
	w.withSystemProgramsOnly()
	w.write("poetry.lock", "[metadata]\nlock-version = '2.1'\n")
	w.sh("poetry; python -c 'import left'").exits(1).prints("left@1.0.0").says("No module named 'left'")
}

func TestPythonIndexIsAlsoServedAsHTML(t *testing.T) {
	w := pythonWorld(t)
	left := w.public.Wheel(release{Name: "left"})
	w.write("requirements.txt", hashed(left))
	w.sh(`curl -sH 'Accept: text/html' "$PIP_INDEX_URL/left/"`).ok().prints("#sha256=" + left.SHA256 + `">` + left.File + "</a>")
}
