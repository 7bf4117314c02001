package osv

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/problem"
)

const evil = `{"id":"MAL-1","affected":[{"package":{"ecosystem":"npm","name":"evil"}}]}`

func ranged(id, ecosystem, name, introduced, fixed string) string {
	return fmt.Sprintf(`{"id":%q,"affected":[{"package":{"ecosystem":%q,"name":%q},`+
		`"ranges":[{"type":"ECOSYSTEM","events":[{"introduced":%q},{"fixed":%q}]}]}]}`, id, ecosystem, name, introduced, fixed)
}

func zipped(files ...string) string {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for i, content := range files {
		w, _ := archive.Create(fmt.Sprint(i, ".json"))
		io.WriteString(w, content)
	}
	archive.Close()
	return out.String()
}

// process returns the feed as a new process would find it, and what that tells its user.
func process(place Place) (*Feed, *strings.Builder) {
	said := &strings.Builder{}
	return &Feed{place: place, notice: func(format string, args ...any) { fmt.Fprintf(said, format+"\n", args...) }}, said
}

func fileWith(t *testing.T, content string) Place {
	place := Place{Location: filepath.Join(t.TempDir(), "feed"), Cache: t.TempDir()}
	os.WriteFile(place.Location, []byte(content), 0o600)
	return place
}

func found(t *testing.T, feed *Feed, purl string, ignored ...string) string {
	t.Helper()
	index, err := feed.Index(t.Context())
	if err != nil {
		t.Error(err)
	}
	advisories, err := index.Lookup(purl, ignored)
	if err != nil {
		t.Error(err)
	}
	var words []string
	for _, a := range advisories {
		words = append(words, strings.TrimSpace(a.ID+" "+a.Level()+" "+a.Fixed))
	}
	return strings.Join(words, ", ")
}

func TestLookupFollowsEachEcosystemsRules(t *testing.T) {
	feed, _ := process(fileWith(t, zipped(
		evil, ranged("A-1", "npm", "@a/Left", "1.0.0", "1.10.0"), ranged("P-1", "PyPI", "Zope.Interface", "0", "2.0"),
		ranged("G-1", "Go", "example.test/Mod", "0", "1.2.0"), ranged("M-1", "Maven", "org.acme:core", "2.0-beta9", "2.15.0"),
		ranged("C-1", "crates.io", "Fast_Log", "0.0.0-0", "1.0.0"), ranged("D-11", "Debian:11", "curl", "0", "1:9.0-1"),
		ranged("D-12", "Debian:12", "curl", "0", "7.88.1-10+deb12u5"), ranged("U-1", "Ubuntu:22.04:LTS", "curl", "0", "9"),
		`{"id":"MAL-2","affected":[{"package":{"ecosystem":"PyPI","name":"bad_one"},"versions":["1.0"]}]}`,
		`{"id":"MAL-3","withdrawn":"2026-01-01T00:00:00Z","affected":[{"package":{"ecosystem":"npm","name":"cleared"}}]}`,
		`{"id":"A-2","aliases":["CVE-1"],"affected":[{"package":{"ecosystem":"npm","name":"evil"},"versions":["2.0.0"]}]}`,
		`{"id":"GHSA-2","aliases":["CVE-1"],"database_specific":{"severity":"HIGH","cwe_ids":7},`+
			`"affected":[{"package":{"ecosystem":"npm","name":"evil"},"versions":["2.0.0"]}]}`,
	)))
	for purl, want := range map[string]string{
		"pkg:npm/evil@2.0.0":                                             "MAL-1 malware, GHSA-2 high",
		"pkg:pypi/evil@2.0.0":                                            "",
		"pkg:npm/cleared@1.0.0":                                          "",
		"pkg:npm/%40a/Left@1.9.0":                                        "A-1 unrated 1.10.0",
		"pkg:npm/%40a/Left@1.10.0":                                       "",
		"pkg:npm/%40a/left@1.9.0":                                        "",
		"pkg:pypi/zope-interface@2.0rc1":                                 "P-1 unrated 2.0",
		"pkg:pypi/zope-interface@2.0.post1":                              "",
		"pkg:pypi/bad-one@1.0.0?file_name=a.whl":                         "MAL-2 malware",
		"pkg:pypi/bad-one@1.0.1":                                         "",
		"pkg:golang/example.test/Mod@v0.0.0-20200101000000-abcdefabcdef": "G-1 unrated 1.2.0",
		"pkg:golang/example.test/Mod@v1.2.0":                             "",
		"pkg:maven/org.acme/core@2.14.1?type=jar":                        "M-1 unrated 2.15.0",
		"pkg:maven/org.acme/core@2.0-alpha1":                             "",
		"pkg:cargo/fast-log@0.9.0":                                       "C-1 unrated 1.0.0",
		"pkg:deb/debian/curl@7.88.1-10%2Bdeb12u4":                        "D-12 unrated 7.88.1-10+deb12u5",
		"pkg:deb/debian/curl@7.88.1-10%2Bdeb12u12":                       "",
		"pkg:deb/debian/curl@8.0-1":                                      "D-11 unrated 9.0-1",
		"pkg:deb/debian/curl@9.0-1":                                      "",
	} {
		if got := found(t, feed, purl); got != want {
			t.Errorf("%s: %q, want %q", purl, got, want)
		}
	}
	if got := found(t, feed, "pkg:npm/evil@2.0.0", "cve-1"); got != "MAL-1 malware" {
		t.Errorf("with an alias ignored: %q", got)
	}
}

func TestOddRecordsAreCounted(t *testing.T) {
	const mistyped, nameless = `{"id":"A-1","affected":7}`, `{"id":"MAL-2","affected":[{"package":{"ecosystem":"npm"}}]}`
	for _, content := range []string{zipped(`{"id": "torn`, evil, evil, nameless), "[" + mistyped + ",7," + evil + "," + evil + "]"} {
		feed, said := process(fileWith(t, content))
		if found(t, feed, "pkg:npm/evil@1.0.0") == "" || !strings.Contains(said.String(), "left out 2 ") {
			t.Errorf("%.20q: it said %q", content, said)
		}
	}
}

func TestBrokenFeedIsNoEmptyFeed(t *testing.T) {
	whole := zipped(evil)
	for want, content := range map[string]string{
		"no records":              "",
		"is not OSV":              "<html>Sign in</html>",
		"most of it":              `{"error": "try later"}`,
		"unexpected EOF":          "[" + evil + ",",
		"not a valid zip":         whole[:len(whole)-9],
		"the limit for its size":  zipped(evil, evil, strings.Repeat(" ", 2*maxRecord)),
		"record that is over the": `{"id":"A-1","details":"` + strings.Repeat("a", maxRecord+2<<20) + `"}`,
	} {
		feed, _ := process(fileWith(t, content))
		if _, err := feed.Index(t.Context()); err == nil || problem.Refused(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestFolderIsIndexedAgainOnlyWhenItChanges(t *testing.T) {
	place := Place{Location: t.TempDir(), Cache: t.TempDir()}
	look := func() (string, os.FileInfo) {
		feed, _ := process(place)
		got := found(t, feed, "pkg:npm/evil@1.0.0")
		info, _ := os.Stat(feed.indexPath())
		return got, info
	}
	os.WriteFile(place.Location+"/a.json", []byte("[]"), 0o600)
	_, first := look()
	if got, second := look(); got != "" || !os.SameFile(first, second) {
		t.Fatalf("%q, or it was indexed again", got)
	}
	os.WriteFile(place.Location+"/b.json", []byte(evil), 0o600)
	if got, _ := look(); got == "" {
		t.Fatal("the new record was missed")
	}
	os.Truncate(place.Cache+"/index", 40)
	if got, _ := look(); got == "" {
		t.Fatal("a torn index was used")
	}
}

func TestFeedThatIsDownServesForADay(t *testing.T) {
	for _, validator := range []string{"Etag", "Last-Modified"} {
		var asked, sent atomic.Int32
		var down atomic.Bool
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			asked.Add(1)
			value := map[string]string{"Etag": `"1"`, "Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT"}[validator]
			switch w.Header().Set(validator, value); {
			case down.Load():
				io.WriteString(w, "<html>")
			case r.Header.Get("If-None-Match")+r.Header.Get("If-Modified-Since") == value:
				w.WriteHeader(http.StatusNotModified)
			default:
				sent.Add(1)
				io.WriteString(w, zipped(evil))
			}
		}))
		defer server.Close()
		place := Place{Location: server.URL, Cache: t.TempDir()}
		after := func(age time.Duration, wantAsked int32, wantSaid string) {
			t.Helper()
			os.Chtimes(place.Cache+"/index", time.Time{}, time.Now().Add(-age))
			feed, said := process(place)
			var clients sync.WaitGroup
			for range 20 {
				clients.Add(1)
				go func() {
					defer clients.Done()
					if found(t, feed, "pkg:npm/evil@1.0.0") == "" {
						t.Errorf("after %s: the record was missed", age)
					}
				}()
			}
			clients.Wait()
			if got := asked.Swap(0); got != wantAsked || sent.Load() != 1 || !strings.Contains(said.String(), wantSaid) {
				t.Errorf("%s after %s: %d requests, %d downloads, said %q", validator, age, got, sent.Load(), said)
			}
		}
		after(0, 1, "")
		after(freshFor/2, 0, "")
		after(2*freshFor, 1, "")
		after(-usableFor, 1, "")
		down.Store(true)
		after(usableFor-time.Hour, 1, "using the copy")
		place.Offline = true
		after(2*usableFor, 0, "because of --offline")
		place.Offline = false
		feed, _ := process(place)
		if _, err := feed.Index(t.Context()); err == nil || !strings.Contains(err.Error(), "more than 24 hours old") {
			t.Errorf("an old copy: %v", err)
		}
	}
}
