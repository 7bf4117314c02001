package npm

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/treestore"
)

var alone = ecosystem.Alone{
	Separator: "@", Scoped: true, Archive: "plugin.tgz", Resolve: resolveAlone, Files: filesAlone, Lockfile: "package-lock.json",
	Owns: ownsArchive, Programs: programsAlone, Launcher: launcherAlone, Trial: trial,
}

const lockOne = `echo '{"private": true}' > package.json
npm install --package-lock-only --lockfile-version=3 --save-exact --ignore-scripts --no-audit --no-fund -- "$1" >&2
cat package-lock.json`

// resolveAlone has npm resolve. Its word counts for no more than any lockfile's.
func resolveAlone(wanted string) ecosystem.Step {
	return ecosystem.Step{
		What: "npm to resolve " + strings.TrimPrefix(wanted, "./"), Args: []string{"/bin/sh", "-ec", lockOne, "sh", wanted}, WithProject: true,
		Hint: "it takes npm on PATH, and a release whose dependencies all come from registries",
	}
}

func filesAlone(_ string, lockfile []byte) (map[string][]byte, error) {
	var file struct {
		Packages map[string]jsontext.Value `json:"packages"`
	}
	if err := json.Unmarshal(lockfile, &file); err != nil || file.Packages[""] == nil {
		return nil, problem.Fail("npm wrote no usable lockfile").Hint("it takes npm 7 or later")
	}
	return map[string][]byte{"package-lock.json": lockfile, "package.json": file.Packages[""]}, nil
}

// ownsArchive takes a tarball that is laid out as npm pack does it.
func ownsArchive(name string, files *treestore.Unit) bool {
	isZip := slices.Contains([]string{".zip", ".whl"}, path.Ext(name))
	return !isZip && slices.Contains(slices.Collect(files.Names()), "package/package.json")
}

// launcherAlone takes a file that is neither a binary nor names its interpreter for JavaScript.
func launcherAlone(program, head string, namesInterpreter bool) []string {
	if namesInterpreter || head == "" || strings.HasPrefix(head, "\x7fELF") {
		return nil
	}
	return []string{"node", program}
}

// trial unpacks first and runs the scripts after, so that what they write in node_modules shows too.
func trial(name, version string) ecosystem.Trial {
	return ecosystem.Trial{
		Steps: []ecosystem.TrialStep{
			{Phase: ecosystem.InstallPhase, Prepares: true, Needed: true,
				Args: []string{"npm", "install", "--ignore-scripts", "--no-package-lock", name + "@" + cmp.Or(version, "latest")}},
			// npm's record of the tree would hide the scripts that the metadata hides.
			{Phase: ecosystem.InstallPhase, Prepares: true, Needed: true, Args: []string{"rm", "-f", "node_modules/.package-lock.json"}},
			{Phase: ecosystem.InstallPhase, Args: []string{"npm", "rebuild", "--ignore-scripts=false", "--foreground-scripts", "--no-bin-links"}},
			{Phase: ecosystem.ImportPhase, Args: []string{"node", "-e", "import(process.argv[1])", name}},
		},
		Env:     []string{"NODE_DISABLE_COMPILE_CACHE=1", "npm_config_fetch_retries=0"},
		Project: map[string][]byte{"package.json": []byte(`{"private": true}` + "\n")},
	}
}
