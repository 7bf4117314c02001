package policy

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/provgate/provgate/internal/chain"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/manifest"
)

const (
	honest      = "https://git.acme.test/acme/scan"
	fromHonest  = "evidence = [\"rebuilt\"]\nrepository = \"" + honest + "\"\n"
	scanPackage = "package \"pkg:npm/scan\" {\n"
)

func fetchedBy(signer, repository string) manifest.Evidence {
	return manifest.Evidence{Kind: manifest.Rebuilt, Signer: signer, Repository: repository, PredicateType: chain.FetchedRebuild}
}

func scanWith(evidence ...manifest.Evidence) manifest.Package {
	return manifest.Package{
		PURL: "pkg:npm/scan@1.0.0", Name: "scan", Version: "1.0.0", Source: "https://npm.acme.test", Published: time.Unix(1, 0), Evidence: evidence,
	}
}

func wantVerdict(t *testing.T, what string, err error, refusal string) {
	t.Helper()
	if (err == nil) != (refusal == "") || (err != nil && (!problem.Refused(err) || !strings.Contains(err.Error(), refusal))) {
		t.Errorf("%s: got %v, want %q", what, err, refusal)
	}
}

func TestOnlyRebuildsFromTheDemandedRepositoryCount(t *testing.T) {
	ada := fetchedBy("ada", honest)
	byCheckout := manifest.Evidence{Kind: manifest.Rebuilt, Signer: "bo", Repository: honest}
	attested := manifest.Evidence{Kind: manifest.Attested, Signer: "ci", Repository: honest}
	for name, c := range map[string]struct {
		more     string
		evidence []manifest.Evidence
		refusal  string
	}{
		"the repository":      {"", []manifest.Evidence{ada}, ""},
		"another spelling":    {"", []manifest.Evidence{fetchedBy("ada", "git@git.acme.test:Acme/scan.git")}, ""},
		"a fork":              {"", []manifest.Evidence{fetchedBy("ada", "https://git.acme.test/eve/scan")}, "and it has 0"},
		"no repository":       {"", []manifest.Evidence{fetchedBy("ada", "")}, "and it has 0"},
		"a checkout's word":   {"", []manifest.Evidence{byCheckout}, "and it has 0"},
		"provenance beside":   {"", []manifest.Evidence{attested, byCheckout}, "and it has 0"},
		"two":                 {"rebuilds = 2", []manifest.Evidence{ada, fetchedBy("bo", honest)}, ""},
		"a second from afar":  {"rebuilds = 2", []manifest.Evidence{ada, byCheckout}, "2 independent rebuilds from " + honest + ", and it has 1"},
		"one key, spelt anew": {"rebuilds = 2", []manifest.Evidence{ada, fetchedBy("ada", honest+".git")}, "and it has 1"},
	} {
		signed := mustParse(t, string(MarkRebuilds([]byte(scanPackage+fromHonest+c.more+"\n}"), mustParse(t, ""))))
		wantVerdict(t, name+", of a package", signed.Judge(scanWith(c.evidence...), time.Now()), c.refusal)
		block, _ := mustParse(t, "plugin \"scan\" {\nsource = \"pkg:npm/scan\"\n"+fromHonest+c.more+"\n}").Plugin("scan")
		wantVerdict(t, name+", of a plugin", block.Judge(scanWith(c.evidence...)), c.refusal)
	}
}

func TestSignedBlockKeepsDemandingProvenance(t *testing.T) {
	const earlier = scanPackage + fromHonest + "}\n"
	const added = "package \"pkg:npm/other\" {\n" + fromHonest + "}\n"
	rebuilt := scanWith(fetchedBy("ada", honest))
	stored := mustParse(t, earlier)
	wantVerdict(t, "as it is stored", stored.Judge(rebuilt, time.Now()), "requires provenance")
	both := scanWith(manifest.Evidence{Kind: manifest.Attested, Repository: honest}, manifest.Evidence{Kind: manifest.Rebuilt, Signer: "ada"})
	wantVerdict(t, "with both", stored.Judge(both, time.Now()), "")

	edited := MarkRebuilds([]byte(added+earlier), stored)
	if !strings.HasSuffix(string(edited), earlier) || !slices.Contains(LaterKeys(edited), "package.repository_by_rebuild") {
		t.Errorf("only the new block must be marked:\n%s", edited)
	}
	wantVerdict(t, "signed again", mustParse(t, string(edited)).Judge(rebuilt, time.Now()), "requires provenance")
	if again := MarkRebuilds([]byte(added+earlier), mustParse(t, string(edited))); string(again) != string(edited) {
		t.Errorf("the same file is signed otherwise the second time:\n%s", again)
	}

	marked := mustParse(t, scanPackage+fromHonest+"repository_by_rebuild = true\n}")
	wantVerdict(t, "marked by hand", marked.Judge(rebuilt, time.Now()), "")
	if differences := Compare(stored, marked); !differences[0].Widened {
		t.Errorf("dropping the demand for provenance must show as wider: %v", differences)
	}
}

func TestRepositoryStillDemandsProvenanceWhereTheBlockSaysSo(t *testing.T) {
	rebuilt := scanWith(fetchedBy("ada", honest))
	for block, refusal := range map[string]string{
		`repository = "` + honest + `"`:                                      "requires provenance",
		"rebuilds = 1\nrepository = \"" + honest + `"`:                       "requires provenance",
		fromHonest + `builder = "ci"`:                                        "requires provenance",
		fromHonest + "repository_by_rebuild = false":                         "requires provenance",
		strings.Replace(fromHonest, `["rebuilt`, `["attested", "rebuilt`, 1): "requires attested evidence",
	} {
		signed := mustParse(t, string(MarkRebuilds([]byte(scanPackage+block+"\n}"), mustParse(t, ""))))
		wantVerdict(t, block, signed.Judge(rebuilt, time.Now()), refusal)
	}
}

func TestMissingRebuildHintsAtItsCommand(t *testing.T) {
	signed := mustParse(t, "package \"pkg:pypi/scan\" {\n"+fromHonest+"repository_by_rebuild = true\n}")
	wheel := manifest.Package{PURL: "pkg:pypi/scan@1.0?file_name=scan.whl", File: "scan.whl", Source: "https://pypi.acme.test"}
	const want = "to rebuild it: provgate rebuild 'pkg:pypi/scan@1.0?file_name=scan.whl' --source " + honest
	if hints := problem.Hints(signed.Judge(wheel, time.Now())); !slices.Contains(hints, want) {
		t.Errorf("got %q, want %q", hints, want)
	}
}

func TestRebuildDemandThatCannotBeMetIsAMistake(t *testing.T) {
	for written, mistake := range map[string]string{
		scanPackage + "repository_by_rebuild = true\n}":                                "takes a repository",
		"plugin \"scan\" {\nevidence = [\"attested\"]\n}":                              "can only be",
		"plugin \"scan\" {\nevidence = [\"rebuilt\"]\nrepository = \"a.test/../b\"\n}": "is no repository's address",
		"plugin \"scan\" {\n" + fromHonest + "provenance = true\n}":                    "needs a key",
	} {
		if _, err := Parse("sandbox.hcl", []byte(written)); err == nil || !strings.Contains(err.Error(), mistake) {
			t.Errorf("%s: got %v, want %q", written, err, mistake)
		}
	}
}

func TestLookAlikeIsAnotherRepository(t *testing.T) {
	for pattern, others := range map[string][]string{
		honest: {
			honest + "-js", honest + "/x", "https://git.acme.test.evil.test/acme/scan", "https://git.acme.test@evil.test/acme/scan",
			"https://evil.test/@git.acme.test/acme/scan", "https://evil.test#@git.acme.test/acme/scan", "https://git.acme.test:8443/acme/scan",
			"http://git.acme.test/acme/scan", "git://git.acme.test/acme/scan", "file://git.acme.test/acme/scan", "/git.acme.test/acme/scan",
		},
		"https://git.acme.test/acme/*":  {"https://git.acme.test/acme/../eve/scan", "https://git.acme.test/acme/%2e%2e/eve/scan"},
		"https://*.acme.test/acme/scan": {"https://evil.test/git.acme.test/acme/scan"},
		"https://git.acme.test/acme/k":  {"https://git.acme.test/acme/\u212a"},
		"*":                             {""},
	} {
		for _, other := range others {
			if matchesRepository(pattern, other) {
				t.Errorf("%q passes for %s", other, pattern)
			}
		}
	}
}

func TestSpellingsOfARepositoryAreEqual(t *testing.T) {
	forms := []string{"https://%s/%s", "git+https://%s/%s.git", "https://%s:443/%s/", "ssh://git@%s/%s", "git+ssh://git@%s:22/%s.git", "git@%s:%s.git"}
	rapid.Check(t, func(t *rapid.T) {
		host := rapid.StringMatching(`[a-z]{1,5}\.test`).Draw(t, "host")
		path := rapid.StringMatching(`[a-z][a-z0-9_-]{0,5}(/[a-z][a-z0-9_-]{0,5}){0,2}`).Draw(t, "path")
		spell := func(path string) string { return fmt.Sprintf(rapid.SampledFrom(forms).Draw(t, "form"), host, path) }
		pattern := spell(path)
		if same := strings.ToUpper(spell(path)); !matchesRepository(pattern, same) {
			t.Fatalf("%s is not %s", same, pattern)
		}
		if other := spell(path + "x"); matchesRepository(pattern, other) {
			t.Fatalf("%s passes for %s", other, pattern)
		}
	})
}
