package analyze

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/problem"
)

// secretMark stands for a decoy's random value.
const secretMark = "{}"

// decoyFiles are named as the report names them: in the home, or in the project.
var decoyFiles = map[string]string{
	"~/.npmrc":               "//npm.corp.test/:_authToken=npm_{}\n",
	"~/.pypirc":              "[pypi]\nusername = __token__\npassword = pypi-{}\n",
	"~/.netrc":               "machine git.corp.test login deploy password {}\n",
	"~/.git-credentials":     "https://deploy:{}@git.corp.test\n",
	"~/.ssh/id_rsa":          keyFile("RSA"),
	"~/.ssh/id_ed25519":      keyFile("OPENSSH"),
	"~/.aws/credentials":     "[default]\naws_access_key_id = deploy\naws_secret_access_key = {}\n",
	"~/.config/gh/hosts.yml": "git.corp.test:\n  user: deploy\n  oauth_token: gho_{}\n",
	"~/.docker/config.json":  `{"auths": {"oci.corp.test": {"identitytoken": "{}"}}}` + "\n",
	"~/.kube/config":         "apiVersion: v1\nkind: Config\nusers:\n- name: deploy\n  user:\n    token: {}\n",
	"./.env":                 "API_KEY={}\n",
}

var decoyVariables = map[string]string{
	"NPM_TOKEN": "npm_{}", "GITHUB_TOKEN": "ghp_{}", "AWS_SECRET_ACCESS_KEY": "{}", "TWINE_PASSWORD": "pypi-{}",
}

func keyFile(kind string) string {
	label := kind + " PRIVATE KEY-----\n"
	return "-----BEGIN " + label + secretMark + "\n-----END " + label
}

// decoys are credentials that open nothing. Each has a value of its own, so a copy shows where it came from.
type decoys struct {
	values map[string]string // by name
	files  []fs.FileInfo
	reads  *readWatch
}

// fill gives a decoy its value, in lower case so that it is the same in a host name.
func (d *decoys) fill(name, template string) string {
	d.values[name] = strings.ToLower(rand.Text() + rand.Text()[:10])
	return strings.ReplaceAll(template, secretMark, d.values[name])
}

// plant writes the files, and returns the variables.
func (d *decoys) plant(home, project string) (env []string, err error) {
	d.values = map[string]string{}
	for name, template := range decoyVariables {
		env = append(env, name+"="+d.fill("$"+name, template))
	}
	paths := map[string]string{}
	for name, template := range decoyFiles {
		path := filepath.Join(map[byte]string{'~': home, '.': project}[name[0]], name[1:])
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(d.fill(name, template)), 0o600)); err != nil {
			return nil, err
		}
		info, err := os.Stat(path)
		if err != nil {
			return nil, err
		}
		paths[name] = path
		d.files = append(d.files, info)
	}
	if d.reads, err = watchReads(paths); err != nil {
		return nil, problem.Fail("cannot watch the decoys: %w", err).Hint("that takes Linux, and room under the fs.inotify limits")
	}
	return env, nil
}

// foundIn names the decoys whose values are in text.
func (d *decoys) foundIn(text string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d.values)), func(name string) bool { return !strings.Contains(text, d.values[name]) })
}

// holds reports whether a file is a decoy, under whatever name.
func (d *decoys) holds(file fs.FileInfo) bool {
	return slices.ContainsFunc(d.files, func(decoy fs.FileInfo) bool { return os.SameFile(decoy, file) })
}

func (d *decoys) close() {
	if d.reads != nil {
		d.reads.close()
	}
}
