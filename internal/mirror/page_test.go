package mirror

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/provgate/provgate/manifest"
)

func TestSearchReachesPastThePageAndNotIntoWhatIsPrivate(t *testing.T) {
	large := shelved{Summary: manifest.Summary{Name: "app", Ecosystem: "kind"}}
	for i := range maxRows + 1 {
		name := fmt.Sprint("lib", i)
		large.Packages = append(large.Packages, &manifest.Package{Name: name, Version: "1", PURL: "pkg:kind/" + name + "@1"})
	}
	billing := &manifest.Package{Name: "billing", Version: "1", PURL: "pkg:kind/billing@1"}
	large.Packages = append(large.Packages, billing)
	alone := shelved{Summary: manifest.Summary{Name: "billing@1", Ecosystem: "kind"}, Packages: []*manifest.Package{billing}}
	current := &shelf{manifests: []shelved{alone, large}, sections: map[string]*section{"kind": {private: map[string]bool{"billing": true}}}}
	page := func(client, query string) string {
		answer := httptest.NewRecorder()
		request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/?q="+query, nil)
		(&server{stats: &stats{}}).page(&exchange{ResponseWriter: answer, client: client}, request, current)
		return answer.Body.String()
	}
	for _, c := range []struct{ client, query, has, lacks string }{
		{"", "", "lib4999@1", "lib5000@1"},
		{"", "", "2 more are private", "billing"},
		{"", "LIB5000+@1", "lib5000@1", "lib4999"},
		{"ci", "bill", "billing@1", "lib1"},
		{"", strings.Repeat("x", maxQuery+1), "at most 200", "<html"},
	} {
		if got := page(c.client, c.query); !strings.Contains(got, c.has) || strings.Contains(got, c.lacks) {
			t.Errorf("%+v: %.3000s", c, got)
		}
	}
	if match, miss := page("", "bill"), page("", "zzzz"); strings.ReplaceAll(match, "bill", "zzzz") != miss {
		t.Errorf("a search gives a private name away:\n%s", match)
	}
}
