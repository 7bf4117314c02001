package policy

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/provgate/provgate/internal/problem"
)

func mustParse(t interface{ Fatal(...any) }, text string) *Policy {
	p, err := Parse("sandbox.hcl", []byte(text))
	if err != nil {
		t.Fatal(err, "\n", text)
	}
	return p
}

func TestMistakesHaveAFileALineAndAHint(t *testing.T) {
	profile := func(line string) string { return "profile \"p\" {\n" + line + "\n}" }
	for text, want := range map[string]string{
		profile(`capabilitiez = []`):                             `unknown key "capabilitiez"|did you mean "capabilities"`,
		profile(`capabilities = ["nett: https://a.test"]`):       `unknown capability "nett"|did you mean "net"`,
		profile(`capabilities = ["net: https://a.test b.test"]`): `has a space in it|an entry of its own`,
		profile(`capabilities = ["net: a.test"]`):                `does not start with https://|write it like`,
		profile(`capabilities = ["net: https://a.test/v1"]`):     `more than a host|whole host`,
		profile(`capabilities = ["net: tcp://a.test"]`):          `has no port|5432`,
		profile(`capabilities = ["net: https://[2001:db8::1]"]`): `IPv6|by its name`,
		profile(`capabilities = ["command: git status"]`):        `not a program's name|arguments`,
		profile(`capabilities = ["host_port: *"]`):               `not a port|65535`,
		profile(`capabilities = "command: *"`):                   `takes a list|write capabilities`,
		profile(`filesystem = ["read:etc/x"]`):                   `relative path|start it with`,
		profile(`filesystem = ["read:${project}/../x"]`):         `has \.\. in it|itself`,
		profile(`filesystem = ["read:${projekt}"]`):              `unknown variable|project`,
		profile(`syscalls = ["opne"]`):                           `unknown system call|man 2`,
		profile(`chain "x" { capabilities = ["env: CI"] }`):      `cannot narrow "env"|a chain takes`,
		profile(`limits { time = "soon" }`):                      `not a length of time|24h`,
		"\npackage \"pkg:npm/a@^3.0.0\" {}":                      `not a version or a range|>=1.2.0`,
		"\npackage \"pkg:npm/a@3\" {}":                           `not a version or a range|>=1.2.0`,
		"\nprofile {}":                                           `takes 1 labels|profile "NAME"`,
		"approval {}\napproval {}":                               `repeats the one on line 1|merge`,
		"host \"a.test\" {}\nhost \"A.test.\" {}":                `another host block is for a.test|merge`,
		"\npackage \"left-pad\" {}":                              `not a purl|pkg:npm/left-pad`,
		"host \"a.test\" {\nca = \"nonsense\" \n}":               `no PEM certificate|file`,
		"\nprofile \"p\" {":                                      `unclosed|closing brace`,
	} {
		message, hint, _ := strings.Cut(want, "|")
		_, err := Parse("sandbox.hcl", []byte(text))
		if err == nil || !regexp.MustCompile(`^sandbox.hcl:2: .*`+message).MatchString(err.Error()) || !strings.Contains(strings.Join(problem.Hints(err), "\n"), hint) {
			t.Errorf("%s\ngave %v %q", text, err, problem.Hints(err))
		}
	}
}

func TestTwoSourcesCannotOwnANameUnderTwoSpellings(t *testing.T) {
	text, err := Allow(nil, "source:pypi:acme-*=https://a.test", Scope{Profile: DefaultProfile})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := Allow(text, "source:pypi:Acme_*=https://b.test", Scope{Profile: DefaultProfile}); err == nil || !strings.Contains(err.Error(), "already owns") {
		t.Fatal(err)
	}
}

func TestAMistypedEcosystemIsNotSigned(t *testing.T) {
	for ecosystem, known := range map[string]bool{"pypi": true, "Golang": true, "pip": false, "go": false} {
		_, source := Embed("sandbox.hcl", "", []byte(`source "`+ecosystem+`" "acme" {}`))
		_, rule := Embed("sandbox.hcl", "", []byte(`package "pkg:`+ecosystem+`/acme" {}`))
		for i, err := range []error{source, rule, CheckGrant("source:"+ecosystem+":acme=https://a.test", ""), CheckGrant("young:pkg:"+ecosystem+"/acme", "")} {
			if (err == nil) != known || (err != nil && !strings.Contains(err.Error(), "unknown ecosystem")) {
				t.Errorf("%s, case %d: %v", ecosystem, i, err)
			}
		}
	}
}

func TestLimitsOnAPolicyItself(t *testing.T) {
	for reason, text := range map[string]string{
		"4 MiB":             strings.Repeat("#", MaxSize+1),
		"nested too deeply": "a = " + strings.Repeat("[", 100_000),
	} {
		if _, err := Parse("sandbox.hcl", []byte(text)); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("want %q, got %v", reason, err)
		}
	}
}

func TestFileAsEditorsSaveItMeansTheSame(t *testing.T) {
	const clean = "profile \"default\" {\n  capabilities = [\"net: https://api.acme.test\"]\n  filesystem = [\"read:${home}/x\"]\n}\n"
	path := filepath.Join(t.TempDir(), "sandbox.hcl")
	os.WriteFile(path, []byte("\ufeff# mine\r\n\r\nprofile \"default\" {\r\n  capabilities = [\" NET : HTTPS://API.acme.test:443/\",]\r\n  filesystem = [\"Read: ~/x/\"] // note\r\n}"), 0o600)
	loaded, err := Load(path)
	if err != nil {
		t.Fatal(err)
	}
	if differences := Compare(mustParse(t, clean), mustParse(t, string(loaded))); len(differences) > 0 {
		t.Fatal(differences)
	}
}

func TestAllowAddsExactlyOneRightAndKeepsComments(t *testing.T) {
	const text = "# mine\nprofile \"default\" {\n  capabilities = [\n    \"command: *\", # all\n  ]\n  chain \"py*\" {}\n}\nproject \"/app\" \"default\" { filesystem = [] }\n"
	for _, c := range []struct {
		grant string
		scope Scope
		want  string
	}{
		{"net:https://a.test", Scope{Project: "/app"}, "the project in /app has net:https://a.test"},
		{"write:${project}/.git", Scope{Project: "/app"}, "the project in /app has write:${project}/.git"},
		{"env:CI", Scope{}, "every project has env:CI"},
		{"command:git", Scope{Chain: "py*"}, `chain "py*" of profile "default" keeps command:git`},
		{"scripts:pkg:npm/%40a/b@1.0.0", Scope{}, "pkg:npm/@a/b@1.0.0 may run its install scripts, confined"},
		{"young:pkg:npm/b", Scope{}, "min_age for pkg:npm/b is 0s"},
		{"source:npm:@a/*=https://a.test/", Scope{}, "npm names @a/* come from https://a.test"},
	} {
		c.scope.Profile = DefaultProfile
		edited, err := Allow([]byte(text), c.grant, c.scope)
		if err != nil {
			t.Fatal(c.grant, err)
		}
		widened := slices.DeleteFunc(Compare(mustParse(t, text), mustParse(t, string(edited))), func(d Difference) bool { return !d.Widened })
		again, _ := Allow(edited, c.grant, c.scope)
		if len(widened) != 1 || widened[0].Text != c.want || !strings.Contains(string(edited), "# all") || string(again) != string(edited) {
			t.Errorf("%s: %v\n%s", c.grant, widened, again)
		}
	}
}

func TestNoFolderNameCanInjectPolicy(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pieces := rapid.SampledFrom([]string{`"`, `\`, "${", "%{", "$", "}", "\n", "a", " ", "\\b", "\b", "{", "%", "#"})
		dir := "/x" + strings.Join(rapid.SliceOf(pieces).Draw(t, "name"), "")
		edited, err := Allow([]byte(BuiltIn), "env:CI", Scope{Project: dir, Profile: DefaultProfile})
		if err != nil {
			t.Fatal(err)
		}
		p := mustParse(t, string(edited))
		if profile, _ := p.Profile(DefaultProfile, dir); !profile.Grants(Env, "CI") || len(Compare(mustParse(t, BuiltIn), p)) != 1 {
			t.Fatalf("%s", edited)
		}
	})
}

func TestDamagedPolicyNeverPanics(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		at := rapid.IntRange(0, len(BuiltIn)-1).Draw(t, "at")
		text := BuiltIn[:at] + rapid.StringOf(rapid.RuneFrom([]rune("\"${}[]=\n:null-1a"))).Draw(t, "text") + BuiltIn[at+1:]
		if p, err := Parse("sandbox.hcl", []byte(text)); (p == nil) == (err == nil) {
			t.Fatalf("%v, %v", p, err)
		}
	})
}

func TestLiftingARestrictionCountsAsWidening(t *testing.T) {
	for _, restriction := range []string{
		`profile "p" { syscalls = ["read"] }`, "profile \"p\" {\nchain \"x\" {}\n}", "profile \"p\" {\nlimits { time = \"1m\" }\n}",
		`package "pkg:npm/a" { evidence = ["attested"] }`, `approval { min_age = "7d" }`, `limits { entries = 5 }`,
	} {
		strict := mustParse(t, restriction)
		loose := mustParse(t, "")
		lifted := Compare(strict, loose)
		added := Compare(loose, strict)
		if len(lifted) != 1 || !lifted[0].Widened || len(added) != 1 || added[0].Widened {
			t.Errorf("%s: %v, %v", restriction, lifted, added)
		}
	}
}

func TestRightsOnlyNarrow(t *testing.T) {
	profile, _ := mustParse(t, `profile "default" {
		capabilities = ["net: https://*.acme.test", "private_net: https://db.test"]
		chain "a" { capabilities = ["net: https://api.acme.test", "net: https://other.test", "net: https://db.test"] }
		chain "b" { capabilities = ["net: https://*.acme.test"] }
	}`).Profile(DefaultProfile, "")
	root := profile.Rights()
	for _, c := range []struct {
		rights           Rights
		host             string
		allowed, private bool
	}{
		{root, "x.acme.test", true, false}, {root, "acme.test", false, false}, {root, "xacme.test", false, false}, {root, "db.test", true, true},
		{root.Narrow("/bin/a"), "other.test", false, false}, {root.Narrow("a"), "db.test", true, false},
		{root.Narrow("a").Narrow("b"), "x.acme.test", false, false}, {root.Narrow("a").Narrow("b"), "api.acme.test", true, false},
	} {
		if denial, private := c.rights.Reach(Endpoint{"https", c.host, 443}); (denial == nil) != c.allowed || private != c.private {
			t.Errorf("%v to %s: %v, private %t", c.rights.Chains(), c.host, denial, private)
		}
	}
}

func TestExceptionDoesNotCoverATarballOfTheSameName(t *testing.T) {
	p := mustParse(t, `package "pkg:npm/left" { scripts = true }`)
	if !p.AllowsScripts("pkg:npm/left@1.0.0") || p.AllowsScripts("pkg:npm/left@1.0.0?download_url=x") || p.AllowsScripts("pkg:npm/left-pad@1.0.0") {
		t.Fatal("wrong match")
	}
}

func TestGlobAgreesWithARegularExpression(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern := rapid.StringMatching(`[ab*]{0,6}`).Draw(t, "pattern")
		s := rapid.StringMatching(`[ab]{0,6}`).Draw(t, "s")
		if Glob(pattern, s) != regexp.MustCompile("^"+strings.ReplaceAll(pattern, "*", ".*")+"$").MatchString(s) {
			t.Fatal("they differ")
		}
	})
}

func TestImportSaysWhatItLeftOut(t *testing.T) {
	path := filepath.Join(t.TempDir(), "policy.json")
	os.WriteFile(path, []byte(`{"allowed_syscalls":["READ","frobnicate"],"network_allowed":["api.acme.test"],"allowed_files":["/etc/a/*.yaml","data/**",5],"cpu":1}`), 0o600)
	imported, err := ImportFile(path, "p")
	if err != nil {
		t.Fatal(err)
	}
	profile, _ := mustParse(t, imported.HCL).Profile("p", "")
	notes := strings.Join(imported.Notes, "\n")
	if !slices.Equal(profile.Syscalls, []string{"read"}) || profile.Endpoints()[0].Host != "api.acme.test" || profile.Filesystem[1].Path != "${project}/data/**" ||
		!strings.Contains(notes, "frobnicate was left out") || !strings.Contains(notes, "5 was left out") || !strings.Contains(notes, `"cpu"`) {
		t.Fatal(imported)
	}
}

func TestAllowRefusesWhatAPolicyCannotSpell(t *testing.T) {
	_, err := Allow([]byte(`profile "default" {}`), "source:\x86pm:@a/*=https://npm.test", Scope{Profile: DefaultProfile})
	if err == nil || !strings.Contains(err.Error(), "not UTF-8") {
		t.Fatal(err)
	}
}
