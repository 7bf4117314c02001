package pypi

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
)

// Client gives pip one index. The gate finds every name under it, each from its own source.
func (Ecosystem) Client(config *ecosystem.Config, inside ecosystem.Inside) ecosystem.Setup {
	index := inside.Default(config)
	env := []string{
		"PIP_CONFIG_FILE=/dev/null", "PIP_INDEX_URL=" + index, "PIP_CERT=" + ecosystem.CABundle,
		"PIP_NO_CACHE_DIR=1", "PIP_DISABLE_PIP_VERSION_CHECK=1", "PIP_ROOT_USER_ACTION=ignore",
		"UV_CACHE_DIR=" + ecosystem.CacheDir + "/uv", "UV_TOOL_DIR=" + ecosystem.CacheDir + "/uv-tools",
		"UV_PYTHON_DOWNLOADS=never", "UV_LINK_MODE=copy",
		"POETRY_CACHE_DIR=" + ecosystem.CacheDir + "/poetry", "POETRY_KEYRING_ENABLED=false",
		"PIPENV_CACHE_DIR=" + ecosystem.CacheDir + "/pipenv", "PIPENV_VERBOSITY=-1",
		"PYTHONUSERBASE=" + ecosystem.CacheDir + "/python", // or pip install --user would outlast the run
	}
	if host, plain := strings.CutPrefix(ecosystem.Origin(index), "http://"); plain {
		env = append(env, "PIP_TRUSTED_HOST="+host)
	}
	for name, value := range config.Settings {
		if value != "" {
			env = append(env, name+"="+value)
		}
	}
	return ecosystem.Setup{Env: env}
}

var activities = map[string]ecosystem.Activities{
	"pip": {
		ecosystem.Installer: "install uninstall",
		ecosystem.Fetcher:   "download wheel lock",
		ecosystem.Manager:   "list show freeze check",
	},
	"uv": {
		ecosystem.Installer: "sync add remove install uninstall venv",
		ecosystem.Fetcher:   "lock compile build export tool",
		ecosystem.Manager:   "run",
	},
	"poetry": {ecosystem.Installer: "install sync add remove update", ecosystem.Fetcher: "lock build", ecosystem.Manager: "run"},
	"pipenv": {ecosystem.Installer: "install sync uninstall update upgrade", ecosystem.Fetcher: "lock", ecosystem.Manager: "run"},
}

// Activity recognises uv, and "python SCRIPT" or "python -m MODULE" for the others.
func (Ecosystem) Activity(args []string) (ecosystem.Activity, []string) {
	if program := path.Base(args[0]); strings.HasPrefix(program, "python") || strings.HasPrefix(program, "pypy") {
		args = args[1:]
		for len(args) > 0 && strings.HasPrefix(args[0], "-") && args[0] != "-c" {
			args = args[1:]
		}
	} else if program != "uv" && program != "uvx" {
		return ecosystem.Bystander, nil
	}
	if len(args) == 0 {
		return ecosystem.Bystander, nil
	}
	typed := ecosystem.Typed(args)
	tool := strings.TrimRight(typed[0], "0123456789.")
	switch activity := activities[tool].Of(typed[1:], ecosystem.Manager); {
	case tool == "uvx" || (tool == "uv" && activity == ecosystem.Manager && slices.Contains(typed, "--with")):
		return ecosystem.Fetcher, typed
	case activities[tool] == nil:
		return ecosystem.Bystander, nil
	default:
		return activity, typed
	}
}

// Remedy goes by the lockfile: installing a package writes it into none.
func (Ecosystem) Remedy(want ecosystem.Want) string {
	tool := map[string]string{uvLock: "uv", "": "uv", poetryLock: "poetry", pipenvLock: "pipenv"}[want.Lockfile]
	wanted := strings.Replace(want.String(), "@", "==", 1)
	inNoLockfile := len(want.Typed) > 1 && (want.Typed[0] == "uvx" || want.Typed[1] == "tool" || want.Typed[1] == "run" || want.Lockfile == "")
	switch {
	case want.Name != "" && inNoLockfile:
		return want.RecordNamed()
	case tool != "" && want.Name == "":
		return ecosystem.Record(tool, "lock")
	case tool == "pipenv":
		return ecosystem.Record(tool, "install", wanted)
	case tool != "":
		return ecosystem.Record(tool, "add", wanted)
	}
	return "provgate approve  # after putting " + cmp.Or(wanted, "what you need") + " in " + want.Lockfile
}
