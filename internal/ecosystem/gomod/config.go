package gomod

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/mod/module"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/upstream"
)

// defaults are the toolchain's own. They are read from its go.env where that can be found, since starting go takes as long as a run.
func defaults(dir string) map[string]string {
	program := ecosystem.Program("go")
	data, err := os.ReadFile(filepath.Join(cmp.Or(os.Getenv("GOROOT"), filepath.Join("/", program, "../..")), "go.env"))
	if _, noModule := os.Lstat(filepath.Join(dir, "go.mod")); err != nil && program != "" && noModule == nil {
		cmd := exec.CommandContext(context.Background(), "go", "env")
		cmd.Dir = "/"
		cmd.Env = append(os.Environ(), "GOENV=off", "GOPROXY=", "GOSUMDB=", "GOTOOLCHAIN=local")
		data, _ = cmd.Output() // without defaults, approval asks for a source
	}
	return ecosystem.ReadVariables(data)
}

// userFile is where go env -w writes.
func userFile() string {
	file := cmp.Or(os.Getenv("GOENV"), ecosystem.InConfigHome("go/env"))
	if file == "off" {
		return os.DevNull // or a project's file of that name would choose the proxy
	}
	return file
}

func proxiesOf(config *ecosystem.Config, list string) (proxies []string) {
	for proxy := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == '|' }) {
		switch proxy = strings.TrimSpace(proxy); {
		case proxy == "off" || proxy == upstream.Direct:
			return proxies
		case !strings.Contains(proxy, "://"):
			proxy = "https://" + proxy
		}
		proxies = append(proxies, config.Source("GOPROXY", proxy))
	}
	return proxies
}

// Configure takes GOPROXY's first entry for the source. Its fallback to repositories is never used; GOPRIVATE says which those are.
func (Ecosystem) Configure(dir string) (*ecosystem.Config, error) {
	config := ecosystem.NewConfig("")
	stock := defaults(dir)
	file := userFile()
	own := ecosystem.ReadVariables(config.ReadGuarded(file, "@"))
	setting := func(name string) string { return cmp.Or(os.Getenv(name), own[name], stock[name]) }
	config.Public = append(proxiesOf(config, stock["GOPROXY"]), "")[0]
	config.User[ecosystem.EveryName] = config.Public
	if proxies := proxiesOf(config, setting("GOPROXY")); len(proxies) > 0 {
		config.User[ecosystem.EveryName] = proxies[0]
		config.Pooled = proxies[1:]
	} else if first := strings.TrimSpace(setting("GOPROXY")); strings.HasPrefix(first, upstream.Direct) {
		config.User[ecosystem.EveryName] = upstream.Direct
	} else if first != "" {
		config.User[ecosystem.EveryName] = "" // it is off
	}
	private := cmp.Or(setting("GONOPROXY"), setting("GOPRIVATE"))
	config.Private = func(name string) bool { return module.MatchPrefixPatterns(private, name) }
	config.Settings["GONOPROXY"] = private
	config.Settings["GONOSUMDB"] = cmp.Or(setting("GONOSUMDB"), setting("GOPRIVATE"))
	config.Settings["GOSUMDB"] = setting("GOSUMDB")
	config.Settings["GOFLAGS"] = setting("GOFLAGS")
	if own["GOAUTH"] != "" { // a command's arguments may be a token
		config.Secrets[file] = nil
	}
	readLogins(config, cmp.Or(setting("GOAUTH"), "netrc"))
	return config, nil
}

// readLogins follows GOAUTH, a list of ways to log in. Only netrc is one that runs no program.
func readLogins(config *ecosystem.Config, ways string) {
	config.ReadSecret(ecosystem.UserNetrc())
	for way := range strings.SplitSeq(ways, ";") {
		switch strings.TrimSpace(way) {
		case "netrc":
			config.Netrc(ecosystem.UserNetrc())
		case "off", "":
		default:
			config.Notes = ecosystem.AppendNew(config.Notes, "GOAUTH names a command, which is not run for a proxy; put that login in .netrc")
		}
	}
}
