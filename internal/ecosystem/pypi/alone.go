package pypi

import (
	_ "embed"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/treestore"
)

var alone = ecosystem.Alone{
	Separator: "==", Files: filesAlone, Lockfile: requirementsFiles[0], Programs: programsAlone, Launcher: launcherAlone, Trial: trial,
	Owns: func(name string, _ *treestore.Unit) bool { return isWheel(name) },
}

// filesAlone resolves nothing: approval does that for any requirement without hashes.
func filesAlone(wanted string, _ []byte) (map[string][]byte, error) {
	return map[string][]byte{requirementsFiles[0]: []byte(wanted + "\n")}, nil
}

const pluginBin = ecosystem.PluginDir + "/.venv/bin/"

// programsAlone reads the package's RECORD, which lists what was installed.
func programsAlone(name, tree string, read func(string) []byte) map[string]string {
	programs := map[string]string{}
	infos, _ := fs.Glob(os.DirFS(tree), ".venv/lib/*/site-packages/*.dist-info")
	for _, info := range infos {
		if owner, _, _ := strings.Cut(path.Base(info), "-"); normalize(owner) != name {
			continue
		}
		for line := range strings.Lines(string(read(path.Join(ecosystem.PluginDir, info, "RECORD")))) {
			file, _, _ := strings.Cut(line, ",")
			if program, isProgram := strings.CutPrefix(file, "../../../bin/"); isProgram && !strings.Contains(program, "/") {
				programs[program] = pluginBin + program
			}
		}
	}
	return programs
}

// launcherAlone starts the environment's Python directly. An entry point's shell script is valid Python too, and so needs no shell.
func launcherAlone(program, head string, _ bool) []string {
	switch {
	case strings.HasPrefix(head, "#!/bin/sh\n'''exec' "):
		return []string{pluginBin + "python", program}
	case program == "python" || program == "python3":
		return []string{pluginBin + "python"}
	}
	return nil
}

const importerFile = ecosystem.FilesDir + "/import.py"

//go:embed import.py
var pythonImporter []byte

func trial(name, version string) ecosystem.Trial {
	const target = "site-packages"
	wanted := strings.TrimSuffix(name+"=="+version, "==")
	return ecosystem.Trial{
		Steps: []ecosystem.TrialStep{
			// After a plain "-m pip", pyenv rewrites its shims, which are read-only here, and fails.
			{Phase: ecosystem.InstallPhase, Needed: true, Unpacks: target,
				Args: []string{"python3", "-Bm", "pip", "install", "--no-compile", "--target", target, wanted}},
			{Phase: ecosystem.ImportPhase, Args: []string{"python3", importerFile, target, name}},
		},
		// pip looks in ~/.netrc at every request, which would read as theft.
		Env:   []string{"NETRC=/dev/null", "PYTHONDONTWRITEBYTECODE=1", "PIP_RETRIES=0"},
		Tools: map[string][]byte{importerFile: pythonImporter},
	}
}
