package npm

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/text"
)

// nodeHeaders returns the prefix whose include/node matches the Node on PATH, so that node-gyp downloads none.
func nodeHeaders() string {
	prefix := filepath.Join("/", ecosystem.Program("node"), "..", "..")
	if _, err := os.Stat(prefix + "/include/node/node.h"); err != nil {
		return ""
	}
	return prefix
}

// nodeBuild tells Node builds apart, since an addon is compiled for one.
func nodeBuild() string { return ecosystem.Identity(ecosystem.Program("node")) }

// rebuildHoisted has npm itself run the scripts, in its order. Its record of
// the tree is set aside, because it would hide scripts that the metadata hides.
const rebuildHoisted = `echo '{}' > package.json
mv node_modules/.package-lock.json /tmp/
npm rebuild --foreground-scripts --ignore-scripts=false --no-bin-links
mv /tmp/.package-lock.json node_modules/
rm package.json`

// rebuildAnywhere serves the other managers' layouts, by finding each package's real folders.
const rebuildAnywhere = `for name; do
	find . -type d -path "*/node_modules/$name" | sort | while read -r dir; do
		for step in preinstall install postinstall; do (cd "$dir" && npm run --if-present --ignore-scripts $step </dev/null); done
	done
done`

// Rebuild implements ecosystem.Scripts. The supervisor skips the scripts that are not allowed.
func (Ecosystem) Rebuild(_ ecosystem.Lockfile, names []string) ecosystem.Step {
	// The tree tells who made it, which a project with no lockfile does not.
	script := "if [ -f node_modules/.package-lock.json ]; then\n" + rebuildHoisted + "\nelse\n" + rebuildAnywhere + "\nfi"
	step := ecosystem.Step{
		What: "the install scripts of " + text.Few(names, 5), Args: append([]string{"/bin/sh", "-ec", script, "sh"}, names...),
		Env: []string{"JOBS=max"}, Variant: nodeBuild(),
	}
	if headers := nodeHeaders(); headers != "" {
		step.Env = append(step.Env, "npm_config_nodedir="+headers)
	}
	return step
}

// The folders where patch-package, Prisma and most hand-written scripts keep their input.
var usualInputs = []string{"package.json", "package-lock.json", "npm-shrinkwrap.json", "patches", "prisma", "prisma.config.*", "*.prisma"}

// OwnScripts returns the project's own install scripts, if it has any.
func (Ecosystem) OwnScripts(dir string) (*ecosystem.OwnScripts, error) {
	var root struct { // every run reads it, so the dependencies are passed over
		Scripts specs `json:"scripts"`
	}
	if _, err := readOwnPackageJSON(dir, "", &root); err != nil {
		return nil, err
	}
	own := &ecosystem.OwnScripts{Inputs: slices.Clone(usualInputs)}
	var commands []string
	for _, step := range installSteps {
		if root.Scripts[step] != "" {
			own.Names = append(own.Names, step)
			commands = append(commands, "npm run --ignore-scripts "+step)
		}
	}
	if len(commands) == 0 {
		return nil, nil
	}
	own.Inputs = append(own.Inputs, mentioned(root.Scripts, installSteps...)...)
	own.Step = ecosystem.Step{
		What: "the project's own " + strings.Join(own.Names, " and ") + " script", Args: []string{"/bin/sh", "-ec", strings.Join(commands, "\n")},
		Variant: nodeBuild(),
		Env:     []string{"CI=true"}, // outside CI, patch-package exits 0 when a patch does not apply
		Hint:    "it sees only its input files; to add one: provgate allow script_input:PATH",
	}
	return own, nil
}

// Script reads the variables that npm sets for a lifecycle script.
func (Ecosystem) Script(env []string, dir string) (ecosystem.Script, bool) {
	values := map[string]string{}
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		values[name] = value
	}
	script := ecosystem.Script{Step: values["npm_lifecycle_event"]}
	// Where it lies names the package: a package chooses the name in its own package.json.
	if _, installedAs := split(dir); installedAs != "" {
		script.PURL = purlOf(installedAs, values["npm_package_version"])
	}
	return script, slices.Contains(installSteps, script.Step)
}
