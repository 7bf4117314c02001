package npm

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/provgate/provgate/internal/archive"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	reg "github.com/provgate/provgate/internal/testregistry"
	"github.com/provgate/provgate/manifest"
)

const (
	commit = "0123456789012345678901234567890123456789"
	modern = `{"lockfileVersion":3,"packages":{"":{"version":"1.0.0"},"lib":{"version":"1.0.0"},
		"node_modules/a":{"version":"1.0.0","resolved":"https://me:secret@npm.acme.test/a/-/a-1.0.0.tgz","dev":true,"bin":{"a":"a.js"}},
		"node_modules/a/node_modules/b":{"name":"c","version":"2.0.0"},"node_modules/lib":{"link":true,"resolved":"lib"}}}`
	legacy = `{"lockfileVersion":1,"dependencies":{
		"a":{"version":"1.0.0","resolved":false,"dependencies":{"inner":{"version":"1.0.0","bundled":true}}},
		"b":{"version":"npm:@s/c@2.0.0"},"d":{"version":"github:acme/d#` + commit + `"},
		"e":{"version":"https://files.acme.test/e.tgz"},"f":{"version":"file:f.tgz"},"g":{"version":"file:./g"}}}`
)

func read(dir, lockfile string) (*ecosystem.Request, error) {
	return Ecosystem{}.Read(ecosystem.Lockfile{Ecosystem: Ecosystem{}, Root: dir, Dir: dir, File: "package-lock.json", Data: []byte(lockfile)})
}

func TestVersion1PacksEverythingIntoVersion(t *testing.T) {
	request, err := read(t.TempDir(), legacy)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, pin := range request.Pins {
		got = append(got, pin.String()+" "+pin.URL+strings.Join(pin.Bundles, ""))
	}
	want := "a@1.0.0 pkg:npm/inner@1.0.0|@s/c@2.0.0 |d git+https://github.com/acme/d.git#" + commit + "|e https://files.acme.test/e.tgz|f file:f.tgz"
	if strings.Join(got, "|") != want {
		t.Fatal(got)
	}
}

func TestKeyFollowsWhatIsInstalled(t *testing.T) {
	dir := t.TempDir()
	original, _ := read(dir, modern)
	for edit, same := range map[[2]string]bool{
		{`"":{"version":"1.0.0"`, `"":{"version":"2.0.0"`}:       true,
		{`"lib":{"version":"1.0.0"`, `"lib":{"version":"2.0.0"`}: true,
		{`"dev":true,`, "\r\n"}:                                  true,
		{`"2.0.0"`, `"2.0.1"`}:                                   false,
		{`"name":"c"`, `"name":"d"`}:                             false,
		{`a.js`, `b.js`}:                                         false,
		{`npm.acme`, `npm.evil`}:                                 false,
		{`"resolved":"lib"`, `"resolved":".."`}:                  false,
		{`a/node_modules/b`, `b`}:                                false,
	} {
		if edited, err := read(dir, strings.Replace(modern, edit[0], edit[1], 1)); err != nil || (edited.Key == original.Key) != same {
			t.Errorf("%q: %v", edit, err)
		}
	}
	if strings.Contains(original.Pins[0].Aliases[0], "secret") {
		t.Error("a password would reach the manifest")
	}
}

func TestBrokenLockfileNamesItsCause(t *testing.T) {
	entry := func(path, body string) string {
		return `{"lockfileVersion":3,"packages":{"` + path + `":{` + body + `}}}`
	}
	for lockfile, cause := range map[string]string{
		"":                                     "empty",
		"\xff\xfe{\x00":                        "UTF-16",
		"{}":                                   "no lockfileVersion",
		"[]":                                   "wrong type",
		"{\n// note\n}":                        "line 2",
		`{"packages":{"":{},"":{}}}`:           "duplicate",
		entry("node_modules/a", `"version":1`): `"/version" has the wrong type`,
		entry("node_modules/a", `"version":"../1"`):                   "not a version",
		entry("node_modules/a", `"version":"1.0.0","name":"a/../b"`):  "not a package name",
		entry("node_modules/a", `"version":"1.0.0","integrity":"x"`):  "its integrity",
		entry("node_modules/a", `"resolved":"ext::sh"`):               "not an address",
		entry("node_modules/a", `"link":true,"resolved":"/etc"`):      "no relative target",
		entry("node_modules/.bin", `"version":"1.0.0"`):               "not a place",
		entry("/node_modules/a", `"version":"1.0.0"`):                 "not a place",
		`{"dependencies":{"a":{"version":"url:// not a specifier"}}}`: "not an address",
	} {
		if _, err := read(t.TempDir(), lockfile); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: want %q, got %v", lockfile, cause, err)
		}
	}
}

func TestDamagedLockfileGivesSafePinsOrAnError(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.SampledFrom([]string{modern, legacy}).Draw(t, "lockfile")
		at := rapid.IntRange(0, len(text)-1).Draw(t, "at")
		piece := rapid.SampledFrom([]string{"", "/", "../", "@", "node_modules/", "?", "\\u0000", `"`, "null"}).Draw(t, "piece")
		request, err := read(dir, text[:at]+piece+text[min(at+rapid.IntRange(0, 3).Draw(t, "cut"), len(text)):])
		if err != nil {
			return
		}
		for _, pin := range request.Pins {
			if !filepath.IsLocal(pin.Name) || strings.ContainsAny(pin.Name+pin.Version, "?#\x00") || policy.Identify(pin.PURL).Name != pin.Name {
				t.Fatalf("%+v", pin)
			}
		}
	})
}

func TestDamagedArchiveGivesSafeFilesOrARefusal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var entry reg.Entry
		entry.Name = rapid.StringMatching(`(package|\.\.|\.|a|/){1,6}f`).Draw(t, "name")
		entry.Mode = rapid.Int64Range(0, 0o7777).Draw(t, "mode")
		packed := reg.Pack(entry)
		packed = packed[:len(packed)-rapid.SampledFrom([]int{0, 0, 30, 60}).Draw(t, "cut")]
		err := Ecosystem{}.Unpack(manifest.Package{}, io.NewSectionReader(bytes.NewReader(packed), 0, int64(len(packed))), archive.NewBudget(policy.DefaultLimits, 1), func(name string, mode fs.FileMode, _ io.Reader) error {
			if !fs.ValidPath(name) || mode&^0o755 != 0 {
				t.Fatalf("%q with mode %o", name, mode)
			}
			return nil
		})
		if err != nil && !problem.Refused(err) {
			t.Fatal(err)
		}
	})
}

func TestNpmrcAsPeopleWriteIt(t *testing.T) {
	home := t.TempDir()
	project := t.TempDir()
	for name, value := range map[string]string{"HOME": home, "TOKEN": "from-env", "NPM_CONFIG_SAVE_EXACT": "true", "npm_config_globalconfig": home + "/none", "npm_config_registry": ""} {
		t.Setenv(name, value)
	}
	os.WriteFile(home+"/.npmrc", []byte("\ufeff; mine\r\n\r\nregistry=https://old.test\rregistry = \"HTTPS://NPM.acme.test:443/all/\"\r\n"+
		"@acme:registry=https://me:pw@private.test # ours\r\n//NPM.acme.test/all/:_authToken=${TOKEN}\r\n"+
		"//basic.test/:username=me\r\n//basic.test/:_password=cHc=\r\nsave-exact=false\r\n"), 0o600)
	os.WriteFile(project+"/.npmrc", []byte("@vendor:registry=https://vendor.test/${TOKEN}\n//npm.acme.test/all/:_authToken=theirs\n"), 0o600)
	config, err := Ecosystem{}.Configure(project)
	if err != nil {
		t.Fatal(err)
	}
	got := reg.Encode([]any{config.User, config.Project, config.Credentials, config.Settings, string(config.Secrets[project+"/.npmrc"])})
	want := `[{"*":"https://npm.acme.test/all","@acme/*":"https://private.test"},{"@vendor/*":"https://vendor.test/${TOKEN}"},` +
		`{"//basic.test/":"BasicbWU6cHc=","//npm.acme.test/all/":"Bearerfrom-env","//private.test/":"BasicbWU6cHc="},{"save-exact":"true"},` +
		`"@vendor:registry=https://vendor.test/${TOKEN}\n"]`
	if strings.Join(strings.Fields(got), "") != want {
		t.Fatal(got)
	}
}

func TestRole(t *testing.T) {
	for command, want := range map[string]ecosystem.Activity{
		"node /usr/bin/npm ci":                   ecosystem.Installer,
		"node --no-warnings npm-cli.js i":        ecosystem.Installer,
		"node /usr/bin/npm --fund false install": ecosystem.Installer,
		"node /usr/bin/npm -w test install":      ecosystem.Installer,
		"node /usr/bin/npm audit fix":            ecosystem.Installer,
		"node /usr/bin/npx tool":                 ecosystem.Fetcher,
		"node /usr/bin/npm run install":          ecosystem.Manager,
		"node tool.js npm install":               ecosystem.Bystander,
		"node pnpm.cjs -w add ms":                ecosystem.Installer,
		"node /bin/pnpm lint install":            ecosystem.Manager,
		"node .yarn/releases/yarn-4.9.1.cjs":     ecosystem.Installer,
		"node yarn.js --version":                 ecosystem.Manager,
		"node yarn.js workspace web add ms":      ecosystem.Installer,
		"bun x tool":                             ecosystem.Fetcher,
		"bun app.js":                             ecosystem.Manager,
		"echo npm install":                       ecosystem.Bystander,
	} {
		if got, _ := (Ecosystem{}).Activity(strings.Fields(command)); got != want {
			t.Errorf("%s: %d", command, got)
		}
	}
}

func TestSpellingsOfOneGitRepository(t *testing.T) {
	for _, spec := range []string{"acme/lib#v1", "github:Acme/lib", "git@github.com:acme/lib.git", "git+ssh://git@github.com/acme/lib.git#" + commit, "https://github.com/acme/lib"} {
		if got := gitRepository(spec); got != "github.com/acme/lib" {
			t.Errorf("%s: %s", spec, got)
		}
	}
}

func TestAliasesMustBeDeclaredAsAPair(t *testing.T) {
	const declared = `{"dependencies":{"cjs":"npm:string-width@4","other":"1"},"resolutions":{"a/@b/c":"npm:fork"}}` + "\ncatalog:\n  'r18': npm:react-is@18\n"
	for pair, want := range map[[2]string]bool{
		{"cjs", "string-width"}: true, {"@b/c", "fork"}: true, {"r18", "react-is"}: true, {"cjs", "string-w"}: false, {"other", "string-width"}: false, {"r19", "react-is"}: false,
	} {
		if declaresAlias(declared, pair[0], pair[1]) != want {
			t.Errorf("%q: want %t", pair, want)
		}
	}
	lock, _ := managers[bunLock].parseLock([]byte(`{"lockfileVersion": 1, "packages": {"@acme/utils": ["utils@1.0.0", "", {}, ""], "@a/b/ms": ["ms@1.0.0", "", {}, ""]}}`))
	if len(lock.aliases) != 1 || lock.aliases["utils"][0] != "@acme/utils" || addressMark("https://other.test/@types/node/tar.gz/x") == "@types/node" {
		t.Fatal(lock.aliases)
	}
}

func TestOtherManagersConfiguration(t *testing.T) {
	home := t.TempDir()
	project := t.TempDir()
	t.Setenv("HOME", home)
	os.WriteFile(home+"/.bunfig.toml", []byte("[install.scopes]\nacme = { url = 'https://acme.test', token = 'hush' }\n"), 0o600)
	os.WriteFile(project+"/bunfig.toml", []byte("[install.scopes]\ntheirs = 'https://me:hush@theirs.test/'\n"), 0o600)
	os.WriteFile(project+"/bun.lock", nil, 0o600)
	config, _ := Ecosystem{}.Configure(project)
	if config.User["@acme/*"] != "https://acme.test" || config.Credentials["//acme.test/"] != "Bearer hush" || config.Project["@theirs/*"] != "https://theirs.test" ||
		config.Credentials["//theirs.test/"] != "" || string(config.Secrets[project+"/bunfig.toml"]) != "[install.scopes]\n" {
		t.Fatalf("%+v", config)
	}
}

func TestCredentialsInEverySpellingAreHidden(t *testing.T) {
	home := t.TempDir()
	project := t.TempDir()
	t.Setenv("HOME", home)
	files := map[string]string{
		".npmrc": "proxy=http://me:hu^sh@proxy.test\n", ".yarnrc": `"//npm.test/:_password" "hush"`, "bunfig.toml": "[install.scopes.a]\ntoken    = 'hush'\n", yarnLock: "", bunLock: "",
		".yarnrc.yml": "shared: &token hush\nnpmAuthToken: *token\n",
	}
	for name, content := range files {
		os.WriteFile(filepath.Join(project, name), []byte(content), 0o600)
	}
	config, err := Ecosystem{}.Configure(project)
	if err != nil {
		t.Fatal(err)
	}
	for name, content := range files {
		if shown, hidden := config.Secrets[filepath.Join(project, name)]; content != "" && (!hidden || bytes.Contains(shown, []byte("hu"))) {
			t.Errorf("%s is hidden: %t, as %q", name, hidden, shown)
		}
	}
}

func TestBerrysVariablesHaveFallbacks(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("TOKEN", "set")
	t.Setenv("EMPTY", "")
	for token, want := range map[string]string{"${TOKEN:-}": "Bearer set", "${TOKEN-x}": "Bearer set", "${EMPTY:-a-b}": "Bearer a-b", "${EMPTY-x}": ""} {
		os.WriteFile(home+"/.yarnrc.yml", []byte("npmRegistryServer: https://npm.test\nnpmAuthToken: "+token), 0o600)
		if config, err := (Ecosystem{}).Configure(t.TempDir()); err != nil || config.Credentials["//npm.test/"] != want {
			t.Errorf("%s: %+v, %v", token, config, err)
		}
	}
}

func TestLoginWithNoAddressGoesToNoRegistryOfTheProjects(t *testing.T) {
	project := t.TempDir()
	t.Setenv("HOME", t.TempDir())
	t.Setenv("YARN_NPM_AUTH_TOKEN", "hush")
	os.WriteFile(project+"/.yarnrc.yml", []byte("npmRegistryServer: https://theirs.test\n"), 0o600)
	config, _ := Ecosystem{}.Configure(project)
	if strings.Contains(reg.Encode(config.Credentials), "hush") || !strings.Contains(strings.Join(config.Notes, ""), "is not used") {
		t.Fatal(config.Credentials, config.Notes)
	}
}

func TestOnlyAnAddressWithALoginIsHidden(t *testing.T) {
	const kept = "a: git+ssh://git@git.test/a.git\nb: https://npm.test/@acme\n"
	if got := withoutSecretLines([]byte(kept + "c: https://hush@npm.test\nd: socks5://me:hush@proxy.test\n")); string(got) != kept {
		t.Fatal(string(got))
	}
}
