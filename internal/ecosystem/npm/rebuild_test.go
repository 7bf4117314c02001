package npm

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/go-json-experiment/json"

	"github.com/provgate/provgate/internal/compare"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/upstream"
)

func commitOf(files map[string]string) fstest.MapFS {
	commit := fstest.MapFS{}
	for name, content := range files {
		commit[name] = &fstest.MapFile{Data: []byte(content)}
	}
	return commit
}

func claimsIn(t *testing.T, document string) ecosystem.Claims {
	t.Helper()
	var o origin
	if err := json.Unmarshal([]byte(document), &o); err != nil {
		t.Fatal(err)
	}
	return o.claims("it")
}

func TestEverySpellingOfARepositoryIsClaimed(t *testing.T) {
	const hosted = "https://github.com/Ann/lib.git"
	for spelled, want := range map[string][2]string{
		`"Ann/lib"`:                                                {hosted},
		`"github:Ann/lib#main"`:                                    {hosted},
		`"github.com/Ann/lib"`:                                     {hosted},
		`"git@github.com:Ann/lib"`:                                 {hosted},
		`"https://www.github.com/Ann/lib/"`:                        {hosted},
		`{"url":"git://github.com/Ann/lib.git"}`:                   {hosted},
		`{"url":"git+ssh://git@github.com:Ann/lib"}`:               {hosted},
		`[{"url":"git+https://me:secret@github.com/Ann/lib.git"}]`: {hosted},
		`{"url":"Ann/lib","directory":"./packages/a/"}`:            {hosted, "packages/a"},
		`{"url":"Ann/lib","directory":"../outside"}`:               {hosted},
		`"https://github.com/Ann/lib/tree/main/packages/a"`:        {hosted, "packages/a"},
		`"https://gitlab.com/group/inner/lib/-/tree/main/a"`:       {"https://gitlab.com/group/inner/lib.git", "a"},
		`"bitbucket:ann/lib"`:                                      {"https://bitbucket.org/ann/lib.git"},
		`"gist:ann/1a2b"`:                                          {"https://gist.github.com/1a2b.git"},
		`"git+http://127.0.0.1:8080/lib.git"`:                      {"http://127.0.0.1:8080/lib.git"},
		`"file:///srv/lib"`:                                        {},
		`"/srv/lib"`:                                               {},
		`"../lib"`:                                                 {},
		`"ext::sh -c id"`:                                          {},
		`"--upload-pack=x:y"`:                                      {},
		`7`:                                                        {},
	} {
		claims := claimsIn(t, `{"repository":`+spelled+`}`)
		if got := [2]string{claims.Repository, claims.Folder}; got != want {
			t.Errorf("%s gives %q, not %q", spelled, got, want)
		}
	}
}

func TestAClaimedRepositoryIsAlwaysRemote(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := strings.Fields("git+ https:// ssh:// file: github: gist: GitHub.com github.com gitlab.com www. git@ / / : - .. a tree # .git @")
	for range 20000 {
		spelled := ""
		for range random.IntN(8) {
			spelled += pieces[random.IntN(len(pieces))]
		}
		if address, _ := claimedRepository(spelled); address != "" && !upstream.Repository(address).IsRemote() {
			t.Fatalf("%q gives %q", spelled, address)
		}
	}
}

func TestOnlyAWholeCommitAndAnExactNpmAreClaimed(t *testing.T) {
	commit := strings.Repeat("a1", 20)
	listed := claimsIn(t, `{"gitHead":"`+commit+`","_npmVersion":"6.14.8"}`)
	packed := claimsIn(t, `{"gitHead":"`+strings.Repeat("b", 40)+`","repository":"ann/lib"}`)
	if got := mergeClaims(listed, packed); got.Commit != commit || got.Tools["npm"] != "6.14.8" || got.Repository != packed.Repository {
		t.Errorf("got %+v", got)
	}
	if got := claimsIn(t, `{"gitHead":"main","_npmVersion":"npm:other@1.0.0"}`); got.Commit != "" || got.Tools != nil {
		t.Errorf("got %+v", got)
	}
}

func TestFoldersThatDeclareAPackage(t *testing.T) {
	declared, err := declaredIn(commitOf(map[string]string{
		"package.json":                  `{"name":"root"}`,
		"package-lock.json":             `{"name":"lib","version":"9.0.0"}`,
		"a/package.json":                "\ufeff{\r\n\"name\":\"lib\",\"version\":\"1.0.0\"}",
		"a/package-old.json":            `{"name":"lib","version":"0.9.0"}`,
		"b/package.dist.json":           `{"name":"lib","version":"0.0.0-development"}`,
		"broken/package.json":           `{`,
		"node_modules/lib/package.json": `{"name":"lib","version":"1.0.0"}`,
	}), "lib")
	if want := []ecosystem.Declaration{{Folder: "a", Version: "1.0.0"}, {Folder: "b"}}; err != nil || !slices.Equal(declared, want) {
		t.Errorf("got %v, %v", declared, err)
	}
}

func normalised(content string) string {
	file := compare.Member{Name: ownPackageJSON, Content: []byte(content)}
	for _, n := range normalisations {
		if n.Members == file.Name {
			file.Content = n.Apply(file)
		}
	}
	return string(file.Content)
}

func TestNormalisationsExcuseLayoutAndGitHeadOnly(t *testing.T) {
	const source = `{"name":"a","bin":"a.js","scripts":{"test":"a b"},"dependencies":{"x":"1"},"exports":{"node":"./n.js","default":"./d.js"}}`
	gitHead := `{"gitHead":"` + strings.Repeat("c", 40) + `",`
	for _, change := range []struct {
		what, from, to string
		same           bool
	}{
		{"space and line endings", `,`, ",\r\n  ", true},
		{"order of the outermost keys", `"name":"a","bin":"a.js"`, `"bin":"a.js","name":"a"`, true},
		{"a commit", `{"name"`, gitHead + `"name"`, true},
		{"space in a string", `a b`, `a  b`, false},
		{"order of conditions", `"node":"./n.js","default":"./d.js"`, `"default":"./d.js","node":"./n.js"`, false},
		{"an install script", `"test"`, `"postinstall":"x","test"`, false},
		{"a dependency", `"x":"1"`, `"x":"2"`, false},
		{"a program", `a.js`, `b.js`, false},
		{"a repeated key", `{"name"`, `{"scripts":{"install":"x"},"name"`, false},
		{"a repeated key that is escaped", `{"name":"a"`, `{"n\u0061me":"a","name":"a"`, false},
		{"a second gitHead", `{"name"`, gitHead + gitHead[1:] + `"name"`, false},
		{"code as gitHead", `{"name"`, `{"gitHead":"require('x')","name"`, false},
		{"an object as gitHead", `{"name"`, `{"gitHead":{"a":1},"name"`, false},
		{"gitHead further in", `{"x"`, gitHead + `"x"`, false},
		{"text after the object", `"./d.js"}}`, `"./d.js"}} x`, false},
	} {
		changed := strings.ReplaceAll(source, change.from, change.to)
		if same := normalised(changed) == normalised(source); same != change.same || changed == source {
			t.Errorf("%s: counts as the same: %v", change.what, same)
		}
	}
	// Sorting must not hide which of two values comes last, and so counts.
	const repeated = `{"main":"a.js", "main":"b.js"}`
	if got := normalised(repeated); got != repeated {
		t.Errorf("a repeated key gives %s", got)
	}
}

func TestNormalisationsKeepWhatAParserReads(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	keys := []string{`"a"`, `"\u0061"`, `"b"`, `"gitHead"`, "\"\xff\""}
	values := []string{`1`, `1.0`, `" x "`, `{"b":1, "a":2}`, `{"a":1,"a":2}`, `[ 1,2 ]`, `null`, `}`}
	for range 5000 {
		var members []string
		for range random.IntN(4) {
			members = append(members, keys[random.IntN(len(keys))]+" :\n"+values[random.IntN(len(values))])
		}
		document := "{" + strings.Join(members, ",") + "}"
		result := normalised(document)
		var before, after any
		if json.Unmarshal([]byte(document), &before) != nil && result != document {
			t.Fatalf("%q is not understood, and still becomes %q", document, result)
		}
		json.Unmarshal([]byte(result), &after)
		if !reflect.DeepEqual(before, after) {
			t.Fatalf("%q becomes %q", document, result)
		}
	}
}
