package run

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/gate"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/session"
)

// Places in every sandbox.
const (
	filesDir = "/run/provgate"
	cacheDir = filesDir + "/cache"
	caFile   = filesDir + "/ca.pem"
	caBundle = filesDir + "/ca-bundle.pem"
)

// Variables that describe the terminal and the locale, and hold nothing else.
var harmlessVariables = []string{"TERM", "TERM_PROGRAM", "COLORTERM", "NO_COLOR", "FORCE_COLOR", "LANG", "LANGUAGE", "LC_*", "TZ", "SHELL"}

// placeholder stands in for a credential that the gate adds, since many clients will not start without one.
const placeholder = "added-by-provgate"

// A view is all that a job's command can see.
type view struct {
	*job
	mounts []sandbox.Mount
	// shown are the mounts of the user's own files, beneath which secrets may lie.
	shown     []sandbox.Mount
	variables map[string]string
	path      []string
	dir       string
	private   string // the folder that holds the private home and scratch folders
	secrets   []string
}

func (j *job) view(authority *gate.Authority) (*view, error) {
	user := cmp.Or(strings.Map(func(r rune) rune {
		if r == ':' || r <= ' ' {
			return -1
		}
		return r
	}, os.Getenv("USER")), "user")
	if j.user != nil {
		user = "user"
	}
	j.home = cmp.Or(j.home, j.Project.Home)
	v := &view{
		job: j, dir: j.dir, mounts: sandbox.Identity(user, j.who(), j.home, gate.NameServer),
		variables: map[string]string{"HOME": j.home, "USER": user, "LOGNAME": user, "PROVGATE": "1"},
	}
	if j.image != nil {
		v.useImage()
	}
	for _, step := range []func() error{v.addHome, v.addGrants, v.addToolchains, v.addTrees, v.useTrees, v.protectGit, v.hideState, v.hideKeys} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	if err := v.addClients(authority); err != nil {
		return nil, err
	}
	v.addVariables()
	if j.adjust != nil {
		if err := j.adjust(v); err != nil {
			return nil, err
		}
	}
	if err := v.clearHome(); err != nil {
		return nil, err
	}
	return v, v.addImage()
}

// addHome mounts a private home at the real one's path, so that toolchains are where they expect to be.
// It persists with /tmp, because compilers and test runners keep their caches there.
func (v *view) addHome() error {
	if !v.fresh {
		if err := v.openHome(); err != nil {
			return err
		}
	}
	if v.kept == nil {
		dir, discard, err := Throwaway(v.Session)
		if err != nil {
			return err
		}
		v.private = dir
		v.later(discard)
	}
	v.mounts = append(v.mounts, sandbox.Mount{Kind: sandbox.Memory, Target: cacheDir, Writable: true})
	return errors.Join(v.addPrivate("tmp", "/tmp"), v.addPrivate("var-tmp", "/var/tmp"), v.addPrivate("home", v.home))
}

func (v *view) addPrivate(name, target string) error {
	source := filepath.Join(v.private, name)
	v.mounts = append(v.mounts, sandbox.Mount{Source: source, Target: target, Writable: true})
	return os.MkdirAll(source, 0o700)
}

func (v *view) addFile(target string, content []byte) {
	v.mounts = append(v.mounts, sandbox.Mount{Kind: sandbox.File, Target: target, Source: string(content)})
}

// addClients sets up package managers and TLS clients for the gate.
func (v *view) addClients(authority *gate.Authority) error {
	v.addFile(caFile, authority.PEM())
	v.addFile(caBundle, slices.Concat(v.hostRoots(), authority.PEM()))
	for _, name := range []string{"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO", "AWS_CA_BUNDLE"} {
		v.variables[name] = caBundle
	}
	// With this set, every start of Node parses all its root certificates, which takes longer than provgate's own start.
	if len(v.profile.Endpoints()) > 0 || v.grantless() {
		v.variables["NODE_EXTRA_CA_CERTS"] = caFile
	}
	for _, eco := range all.Ecosystems {
		if err := v.addClient(eco, authority); err != nil {
			return err
		}
	}
	return nil
}

// inUse reports whether the gate may have packages of an ecosystem, other than implicit ones.
func (j *job) inUse(eco ecosystem.Ecosystem) bool {
	return j.recorders[eco] != nil || slices.ContainsFunc(j.approvals, func(a session.Approval) bool { return a.Ecosystem == eco })
}

func (v *view) addClient(eco ecosystem.Ecosystem, authority *gate.Authority) error {
	config, err := v.Config(eco, v.nearest(eco).Dir)
	if err != nil {
		return err
	}
	inside := ecosystem.Inside{
		Home: v.home, Files: filesDir, Cache: cacheDir, Tree: joinedPlace(eco), CA: caFile, CABundle: caBundle, CAPEM: authority.PEM(),
		Sources: v.Policy.SourcesOf(eco.Name()), InUse: v.inUse(eco), Online: len(v.profile.Endpoints()) > 0,
	}
	setup := eco.Client(config, inside)
	for _, dir := range setup.Fleeting {
		v.mounts = append(v.mounts, sandbox.Mount{Kind: sandbox.Memory, Target: dir, Writable: true})
	}
	for name, content := range setup.Files {
		v.addFile(name, content)
	}
	for name, target := range setup.Links {
		v.mounts = append(v.mounts, sandbox.Mount{Kind: sandbox.Symlink, Target: name, Source: target})
	}
	v.set(setup.Env)
	for _, header := range slices.AppendSeq(slices.Collect(maps.Values(config.Credentials)), maps.Values(config.Logins)) {
		v.secrets = append(v.secrets, header[strings.Index(header, " ")+1:])
	}
	return v.hideCredentials(eco)
}

// hostRoots matter only to tcp:// grants, where TLS runs from end to end.
func (v *view) hostRoots() []byte {
	if !slices.ContainsFunc(v.profile.Endpoints(), func(e policy.Endpoint) bool { return e.Scheme == "tcp" }) {
		return nil
	}
	for _, file := range []string{os.Getenv("SSL_CERT_FILE"), "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"} {
		if roots, err := os.ReadFile(file); err == nil {
			return append(roots, '\n')
		}
	}
	return nil
}

func (v *view) set(variables []string) {
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		v.variables[name] = value
	}
}

// addVariables comes last. What provgate sets outranks a grant, and a credential is never passed.
func (v *view) addVariables() {
	v.set(v.env)
	v.variables["PATH"], v.variables["PWD"] = strings.Join(v.path, ":"), v.dir
	for name, host := range v.Policy.Hosts {
		value := os.Getenv(host.Env)
		if value == "" {
			continue
		}
		v.secrets = append(v.secrets, value)
		if slices.ContainsFunc(v.profile.Endpoints(), func(e policy.Endpoint) bool { return e.CoversHost(name) }) || v.profile.Grants(policy.Env, host.Env) {
			v.variables[host.Env] = placeholder
		}
	}
	withheld := slices.Clone(v.secrets)
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if _, taken := v.variables[name]; taken || slices.Contains(withheld, value) {
			continue
		}
		if slices.ContainsFunc(harmlessVariables, func(pattern string) bool { return policy.Glob(pattern, name) }) {
			v.variables[name] = value
		} else if v.profile.Grants(policy.Env, name) {
			v.variables[name], v.secrets = value, append(v.secrets, value)
		}
	}
	if v.image != nil { // its variables are defaults
		own := maps.Clone(v.variables)
		v.set(v.image.Env)
		maps.Copy(v.variables, own)
	}
}

func (v *view) environment() (env []string) {
	for _, name := range slices.Sorted(maps.Keys(v.variables)) {
		env = append(env, name+"="+v.variables[name])
	}
	return env
}
