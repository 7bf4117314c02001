package plugin

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/tailscale/hujson"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/sandbox"
)

// ownVariables choose provgate's policy, its network, what it mounts, or the programs that it starts on the host.
// A client gives an entry's variables to provgate itself.
var ownVariables = strings.Fields(`PROVGATE* XDG_* HOME PATH TMPDIR LD_* GIT_* BASH_ENV NETRC *_PROXY SSL_* *_CA_BUNDLE *_CA_CERTS
	DOCKER_CONFIG REGISTRY_AUTH_FILE NODE_OPTIONS PIP_* PYTHONHOME NVM_* FNM_* RBENV_* ASDF_* MISE_* SDKMAN_*`)

// steers also knows the variables of the package managers, which choose where a package comes from.
func steers(name string) bool {
	patterns := slices.Concat(ownVariables, all.Collect(func(t *ecosystem.Traits) []string { return t.Variables }))
	for _, tool := range all.Collect(func(t *ecosystem.Traits) []string { return t.Tools }) {
		patterns = append(patterns, strings.ToUpper(tool)+"_*")
	}
	return slices.ContainsFunc(patterns, func(pattern string) bool { return policy.Glob(pattern, strings.ToUpper(name)) })
}

// A server is what an entry asks for. A stranger may have written it, so its grants are only proposed.
type server struct {
	source Source
	args   []string
	grants []string
}

// readServer returns an error that says why an entry cannot become a plugin.
func (i *importer) readServer(name string, written hujson.Value) (wanted server, err error) {
	var entry struct {
		Command string         `json:"command"`
		Args    []string       `json:"args"`
		Env     map[string]any `json:"env"`
		EnvFile string         `json:"envFile"`
		Dir     string         `json:"cwd"`
	}
	plain := written.Clone()
	plain.Standardize()
	// This refuses a key that stands twice, of which the client might take the other.
	if err := json.Unmarshal(plain.Pack(), &entry); err != nil {
		return wanted, fmt.Errorf("it cannot be read: %w", err)
	}
	eco, call := all.Invocation(append([]string{entry.Command}, entry.Args...))
	switch {
	case entry.Command == "":
		return wanted, errors.New("it starts no program on this machine")
	case entry.Command == i.self || filepath.Base(entry.Command) == "provgate":
		return wanted, errors.New("it starts provgate already")
	case call == nil:
		return wanted, fmt.Errorf("its command, %.100q, does not just run a package of a registry", entry.Command)
	case entry.EnvFile != "":
		return wanted, errors.New("its envFile could set any variable; name them in env")
	}
	if err := CheckName(name); err != nil {
		return wanted, err
	}
	if wanted.source.release, err = releaseOf(eco, call); err != nil {
		return wanted, err
	}
	if wanted.grants, err = variableGrants(entry.Env); err != nil {
		return wanted, err
	}
	dir := i.expand(entry.Dir, i.base)
	for _, arg := range call.Args {
		arg, path := i.pathIn(arg, dir)
		wanted.args = append(wanted.args, arg)
		if path != "" && i.mayPropose(name, path) {
			wanted.grants = append(wanted.grants, "read:"+path)
		}
	}
	return wanted, nil
}

func releaseOf(eco ecosystem.Ecosystem, call *ecosystem.Invocation) (release policy.Pattern, err error) {
	tool := call.Packages[0]
	purl := "pkg:" + eco.Name() + "/" + tool.Name
	switch {
	case len(call.Packages) > 1 || strings.Contains(tool.Text, "["):
		return release, errors.New("it asks for more than one package, or for extras")
	case call.Program != "" && policy.Canonical(eco.Name(), call.Program) != policy.Canonical(eco.Name(), tool.Name):
		return release, fmt.Errorf("it chooses the program %s; add %s yourself, and set command in its block", call.Program, purl)
	case tool.Exact:
		purl += "@" + tool.Version
	case tool.Version != "" && tool.Version != "latest":
		return release, fmt.Errorf("%q is not one release", tool.Text)
	}
	return admit.ParseRelease(purl)
}

func variableGrants(variables map[string]any) (grants []string, err error) {
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		// In a grant, * would stand for all of the user's.
		if name == "" || !ecosystem.Only(name, "_") {
			return nil, fmt.Errorf("%q is not a variable's name", name)
		}
		if steers(name) {
			return nil, fmt.Errorf("its variable %s would steer provgate itself; remove it", name)
		}
		grants = append(grants, policy.Env+":"+name)
	}
	return grants, nil
}

// pathIn returns the existing path that an argument names, if any, and the argument as the plugin needs it.
// That is the whole path with no link in it: the plugin starts elsewhere, and the user must see what would be opened.
func (i *importer) pathIn(arg, dir string) (rewritten, path string) {
	option, written := cutOption(arg)
	first, _, _ := strings.Cut(written, "/")
	if written == "" || !slices.Contains([]string{"", ".", "..", "~", "${workspaceFolder}", "${userHome}", "${HOME}"}, first) {
		return arg, ""
	}
	path, err := filepath.EvalSymlinks(i.expand(written, dir))
	if err != nil {
		return arg, ""
	}
	return option + path, path
}

// cutOption divides --option=VALUE after the sign. Any other argument is all value.
func cutOption(arg string) (option, value string) {
	if at := strings.IndexByte(arg, '='); at > 0 && arg[0] == '-' {
		return arg[:at+1], arg[at+1:]
	}
	return "", arg
}

// expand makes a path absolute, as clients and servers do.
func (i *importer) expand(path, dir string) string {
	switch first, rest, _ := strings.Cut(path, "/"); {
	case filepath.IsAbs(path):
		return path
	case first == "${workspaceFolder}":
		return filepath.Join(i.base, rest)
	case first == "~" || first == "${userHome}" || first == "${HOME}":
		return filepath.Join(i.session.Project.Home, rest)
	}
	return filepath.Join(dir, path)
}

// mayPropose leaves out what is too much to grant in passing, and what a grant would read as a pattern.
func (i *importer) mayPropose(name, path string) bool {
	home, _ := filepath.EvalSymlinks(i.session.Project.Home) // one that is missing holds nothing
	if sandbox.Within(home, path) || isSandboxOwn(path) || strings.ContainsAny(path, `*?[{\`) || path != strings.TrimSpace(path) {
		i.session.UI.Notice("server %q names %s, for which no grant is proposed; grant the folders that it needs", name, path)
		return false
	}
	return true
}
