package queue

import (
	"bytes"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/provgate/provgate/manifest"
)

// FuzzQueueHandler takes one request of a client. In its address HASH stands for the body's id, which no mutation would find.
func FuzzQueueHandler(f *testing.F) {
	const artifact = manifest.Digest("sha256:ab")
	waiting := ID([]byte("waiting"))
	vet := func(_, link []byte) (bool, error) {
		if string(link) == "forged" {
			return false, ErrGarbage
		}
		return false, nil
	}
	serve := func(t testing.TB, method, address string, body []byte) (status int) {
		dir := t.TempDir()
		before := map[string]string{waiting + proposalSuffix: "waiting", "notes": "not the queue's"}
		for name, content := range before {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		request, err := http.NewRequest(method, "http://mirror.test"+Path+strings.ReplaceAll(address, "HASH", ID(body)), bytes.NewReader(body))
		if err != nil {
			return 0
		}
		answer := httptest.NewRecorder()
		must(Open(dir)).Handler(vet, func([]byte) []manifest.Digest { return []manifest.Digest{artifact} }).ServeHTTP(answer, request)
		if answer.Body.String() == before["notes"] || strings.Contains(answer.Body.String(), "<Key>notes") {
			t.Fatal("it serves a file that is not the queue's")
		}
		after := map[string]string{}
		for _, file := range must(os.ReadDir(dir)) {
			after[file.Name()] = string(must(os.ReadFile(filepath.Join(dir, file.Name()))))
		}
		if method == http.MethodPut && answer.Code == http.StatusOK {
			name := strings.TrimPrefix(request.URL.Path, Path)
			isLink := name == linkName(waiting, ID(body)) && string(body) != "forged"
			if !isLink && name != ID(body)+proposalSuffix && name != rebuildName(artifact, body) {
				t.Fatalf("it takes %q as %s", body, name)
			}
			before[name] = string(body)
		}
		if !maps.Equal(after, before) {
			t.Fatalf("after the answer %d it has %q", answer.Code, after)
		}
		return answer.Code
	}
	asked := Request{PURL: "pkg:npm/left@1.0.0"}
	for _, seed := range []struct {
		method, address, body string
		status                int
	}{
		{http.MethodGet, "?prefix=&continuation-token=0", "", http.StatusOK},
		{http.MethodGet, waiting + proposalSuffix, "", http.StatusOK},
		{http.MethodGet, "notes", "", http.StatusNotFound},
		{http.MethodDelete, waiting + proposalSuffix, "", http.StatusMethodNotAllowed},
		{http.MethodPut, "HASH" + proposalSuffix, "new", http.StatusOK},
		{http.MethodPut, waiting + proposalSuffix, "other", http.StatusBadRequest},
		{http.MethodPut, linkName(waiting, "HASH"), "signed", http.StatusOK},
		{http.MethodPut, linkName(waiting, "HASH"), "forged", http.StatusBadRequest},
		{http.MethodPut, rebuildsOf(artifact) + "HASH" + rebuildSuffix, "rebuilt", http.StatusOK},
		{http.MethodPut, asked.ID() + requestSuffix, `{"purl": "` + asked.PURL + `"}`, http.StatusBadRequest},
	} {
		if status := serve(f, seed.method, seed.address, []byte(seed.body)); status != seed.status {
			f.Fatalf("the seed %v is answered with %d", seed, status)
		}
		f.Add(seed.method, seed.address, []byte(seed.body))
	}
	f.Fuzz(func(t *testing.T, method, address string, body []byte) { serve(t, method, address, body) })
}
