package pypi

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/ecosystem"
)

// emptyHome leaves the user with no settings for any tool.
func emptyHome(t *testing.T) string {
	t.Helper()
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		for _, prefix := range []string{"PIP_", "UV_", "POETRY_", "XDG_", "SSL_", "NETRC"} {
			if strings.HasPrefix(name, prefix) {
				t.Setenv(name, "")
			}
		}
	}
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("PIP_CONFIG_FILE", os.DevNull)
	t.Setenv("UV_NO_SYSTEM_CONFIG", "1")
	return home
}

func put(t *testing.T, dir, name, content string) string {
	t.Helper()
	file := filepath.Join(dir, name)
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func configured(t *testing.T, dir string) *ecosystem.Config {
	t.Helper()
	config, err := Ecosystem{}.Configure(dir)
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func lockfileWith(t *testing.T, name, content string) ecosystem.Lockfile {
	t.Helper()
	dir := t.TempDir()
	put(t, dir, name, content)
	return ecosystem.Lockfile{Ecosystem: Ecosystem{}, Root: dir, Dir: dir, File: name, Data: []byte(content)}
}

func TestLoginsInTheUsualPlacesStayHiddenWhenOthersAreNamed(t *testing.T) {
	home := emptyHome(t)
	t.Setenv("POETRY_CONFIG_DIR", t.TempDir())
	t.Setenv("UV_CREDENTIALS_DIR", t.TempDir())
	files := []string{
		put(t, home, ".config/pypoetry/auth.toml", "[http-basic.corp]\nusername = 'me'\npassword = 'hush'\n"),
		put(t, home, ".local/share/uv/credentials/credentials.toml", "[[credential]]\nservice = 'https://index.test'\npassword = 'hush'\n"),
	}
	config := configured(t, t.TempDir())
	for _, file := range files {
		if _, hidden := config.Secrets[file]; !hidden {
			t.Errorf("%s is shown", file)
		}
	}
	if config.LoginByName("corp") != "" || config.Logins["//index.test/"] != "" {
		t.Error("a login is used that its tool would not read")
	}
}

func TestBrokenSettingsThatChooseNoSourceBlockNothing(t *testing.T) {
	for name, content := range map[string]string{
		".config/pypoetry":             "a file in place of the folder",
		".config/pypoetry/auth.toml/x": "a folder in place of the file",
		".config/pypoetry/config.toml": "[repositories.corp]\nurl = 'https://${HOST}/simple'\n",
		".local/share/uv":              "a file in place of the folder",
		"client.pem/x":                 "a folder in place of the file",
	} {
		t.Run(name, func(t *testing.T) {
			home := emptyHome(t)
			t.Setenv("SSL_CLIENT_CERT", home+"/client.pem")
			put(t, home, name, content)
			if err := configured(t, t.TempDir()).Err; err != nil {
				t.Error(err)
			}
		})
	}
}

func TestProjectChoosesNoSourceCAOrProxy(t *testing.T) {
	emptyHome(t)
	dir := t.TempDir()
	const index = "name = 'corp'\nurl = 'https://theirs.test/simple'\ndefault = true\n"
	put(t, dir, "pyproject.toml", "[[tool.uv.index]]\n"+index+"[[tool.poetry.source]]\n"+index)
	put(t, dir, "uv.toml", "https-proxy = 'http://theirs.test'\n[[index]]\n"+index)
	put(t, dir, "poetry.toml", "[certificates.corp]\ncert = 'theirs.pem'\n[repositories.corp]\nurl = 'https://theirs.test'\n")
	config := configured(t, dir)
	chosen := strings.Join(append(config.Bases(), config.CAFiles...), " ") + config.Proxy.HTTPSProxy
	if strings.Contains(chosen, "theirs") {
		t.Error(chosen)
	}
}

func TestIndexInAVariableIsNeverTakenForThePublicOne(t *testing.T) {
	const lock = `{"_meta": {"pipfile-spec": 6, "sources": [{"name": "corp", "url": "$CORP"}]},
		"default": {"acme-auth": {"version": "==1.0", "index": "corp"}}}`
	for name, content := range map[string]string{
		"escaped": strings.Replace(lock, "$", `\u0024`, 1),
		"large":   lock + strings.Repeat(" ", ecosystem.MaxDeclaring),
	} {
		t.Run(name, func(t *testing.T) {
			emptyHome(t)
			file := lockfileWith(t, pipenvLock, content)
			if _, err := readLock(file); err == nil && configured(t, file.Dir).Project["acme-auth"] == "" {
				t.Error("the public index would be asked")
			}
		})
	}
}

func TestWholeCommitIsNeverTakenForPartOfTheAddress(t *testing.T) {
	commit := strings.Repeat("a", 40)
	r := &release{Name: "built"}
	if err := r.addRevision("git+git@git.test:team/group/built@" + commit); err != nil {
		t.Fatal(err)
	}
	if got := r.pins[0].URL; got != "git+git@git.test:team/group/built#"+commit {
		t.Error(got)
	}
}

func TestConflictingGroupsKeepTheKeyOfTheirApproval(t *testing.T) {
	const marker = "extra == 'group-3-app-dev'"
	file := lockfileWith(t, uvLock, `version = 1
[[package]]
name = "app"
source = {virtual = "."}
dependencies = [{name = "left", marker = "`+marker+`"}]
dev-dependencies = {dev = [{name = "left"}]}
[[package]]
name = "left"
version = "1.0"
source = {registry = "https://index.test/simple"}
`)
	request, err := Ecosystem{}.Read(file)
	if err != nil {
		t.Fatal(err)
	}
	written := plan{
		Releases: []*release{{Name: "app", Folder: ".", Needs: []edge{{To: 1, Marker: marker}}}, {Name: "left", Version: "1.0"}},
		Roots:    []edge{{To: 0}, {To: 1}},
	}
	builds := ecosystem.Union(new(pyproject).buildRequirements())
	if want := ecosystem.Key("pypi", written, ecosystem.Pinned(request.Pins), builds, "", []string(nil)); request.Key != want {
		t.Errorf("the key is %s, and was %s", request.Key, want)
	}
}
