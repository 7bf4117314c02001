package queue

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/problem"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestWritersAtOnceLoseNoLink(t *testing.T) {
	dir := t.TempDir()
	defer syscall.Umask(syscall.Umask(0o077))
	server := httptest.NewServer(must(Open(dir)).Handler(takeAll, nil))
	defer server.Close()
	var writers sync.WaitGroup
	for i := range 20 {
		q := must(Open([]string{dir, server.URL, server.URL + "/", server.URL + Path}[i%4]))
		writers.Go(func() { must(q.Add(t.Context(), []byte("proposal"), fmt.Append(nil, "link ", i))) })
	}
	writers.Wait()
	q := must(Open(server.URL))
	if links := must(q.Links(t.Context(), must(q.Find(t.Context(), ID([]byte("proposal")))))); len(links) != 20 {
		t.Errorf("it has %d links of 20", len(links))
	}
	for _, file := range must(os.ReadDir(dir)) {
		if mode := must(file.Info()).Mode(); mode != 0o644 {
			t.Errorf("another user cannot read %s, which is %v", file.Name(), mode)
		}
	}
}

func TestOnlyAPlainFileThatMatchesItsNameIsRead(t *testing.T) {
	content := []byte("proposal")
	outside := filepath.Join(t.TempDir(), "outside")
	for name, plant := range map[string]func(string) error{
		"other bytes": func(file string) error { return os.WriteFile(file, []byte("another"), 0o644) },
		"link": func(file string) error {
			return errors.Join(os.WriteFile(outside, content, 0o600), os.Symlink(outside, file))
		},
		"pipe": func(file string) error { return syscall.Mkfifo(file, 0o666) },
		"huge": func(file string) error {
			return errors.Join(os.WriteFile(file, content, 0o644), os.Truncate(file, 1<<40))
		},
	} {
		dir := t.TempDir()
		q := must(Open(dir))
		if err := plant(filepath.Join(dir, ID(content)+proposalSuffix)); err != nil {
			t.Fatal(err)
		}
		if _, err := q.Proposal(t.Context(), ID(content)); !errors.Is(err, ErrGarbage) {
			t.Errorf("%s: reading gave %v", name, err)
		}
		if got := must(q.Proposal(t.Context(), must(q.Add(t.Context(), content)))); string(got) != string(content) {
			t.Errorf("%s: it kept the honest proposal out", name)
		}
	}
}

func TestMirrorsClientCanOnlyAdd(t *testing.T) {
	q := must(Open(t.TempDir()))
	id := must(q.Add(t.Context(), []byte("proposal")))
	request := Request{PURL: "pkg:npm/left@1.0.0"}
	for _, c := range []struct {
		method, name, body string
		status             int
	}{
		{http.MethodDelete, id + proposalSuffix, "", http.StatusMethodNotAllowed},
		{http.MethodPut, id + proposalSuffix, "another", http.StatusBadRequest},
		{http.MethodPut, "..%2Fescaped", "x", http.StatusBadRequest},
		{http.MethodPut, request.ID() + requestSuffix, `{"purl": "pkg:npm/left@1.0.0", "client": "ada"}`, http.StatusBadRequest},
		{http.MethodPut, linkName(id, id), strings.Repeat("x", MaxLink+1), http.StatusRequestEntityTooLarge},
	} {
		answer := httptest.NewRecorder()
		q.Handler(takeAll, nil).ServeHTTP(answer, httptest.NewRequest(c.method, Path+c.name, strings.NewReader(c.body)))
		if answer.Code != c.status {
			t.Errorf("%s %s: %d, want %d", c.method, c.name, answer.Code, c.status)
		}
	}
}

func TestAReleaseIsOneRequest(t *testing.T) {
	q := must(Open(t.TempDir()))
	for _, client := range []string{"first", "second"} {
		must(q.Ask(t.Context(), Request{PURL: "pkg:npm/left@1.0.0", Client: client, Asked: time.Now()}))
	}
	if requests := must(q.Requests(t.Context())); len(requests) != 1 || requests[0].Client != "first" {
		t.Errorf("it lists %v", requests)
	}
}

func TestMirrorListsMoreThanAPage(t *testing.T) {
	dir := t.TempDir()
	first := filepath.Join(dir, "first")
	if err := os.WriteFile(first, []byte("garbage"), 0o644); err != nil {
		t.Fatal(err)
	}
	for i := range pageSize + 5 {
		if err := os.Link(first, fmt.Sprintf("%s/1%031x%s", dir, i, proposalSuffix)); err != nil {
			t.Fatal(err)
		}
	}
	server := httptest.NewServer(must(Open(dir)).Handler(takeAll, nil))
	defer server.Close()
	if entries := must(must(Open(server.URL)).List(t.Context())); len(entries) != pageSize+5 {
		t.Errorf("it lists %d of %d", len(entries), pageSize+5)
	}
}

func takeAll(_, _ []byte) (bool, error) { return false, nil }

func TestFullQueueTakesOnlyWhatIsSigned(t *testing.T) {
	dir := t.TempDir()
	handler := must(Open(dir)).Handler(func(proposal, link []byte) (bool, error) {
		if string(link) == "forged" {
			return false, ErrGarbage
		}
		return string(proposal) == "signed", nil
	}, nil)
	put := func(name, body string, want int) {
		answer := httptest.NewRecorder()
		handler.ServeHTTP(answer, httptest.NewRequest(http.MethodPut, Path+name, strings.NewReader(body)))
		if answer.Code != want {
			t.Errorf("%s: got %d, want %d", body, answer.Code, want)
		}
	}
	first := ID([]byte("first"))
	put(first+proposalSuffix, "first", http.StatusOK)
	put(linkName(first, ID([]byte("forged"))), "forged", http.StatusBadRequest)
	if err := os.Truncate(filepath.Join(dir, first+proposalSuffix), fullBytes); err != nil {
		t.Fatal(err)
	}
	put(ID([]byte("second"))+proposalSuffix, "second", http.StatusRequestEntityTooLarge)
	put(ID([]byte("signed"))+proposalSuffix, "signed", http.StatusOK)

	server := httptest.NewServer(handler)
	defer server.Close()
	_, err := must(Open(server.URL)).Add(t.Context(), []byte("third"))
	if hints := strings.Join(problem.Hints(err), ""); !strings.Contains(hints, "full at 256 MiB or 20000 files") {
		t.Errorf("a client is told: %v; %s", err, hints)
	}
}

// A pieceWriter notes the largest piece that it is handed.
type pieceWriter struct {
	http.ResponseWriter
	largest, total int
}

func (w *pieceWriter) Write(p []byte) (int, error) {
	w.largest = max(w.largest, len(p))
	w.total += len(p)
	return len(p), nil
}

func TestProposalIsServedInPieces(t *testing.T) {
	q := must(Open(t.TempDir()))
	id := must(q.Add(t.Context(), make([]byte, 1<<20)))
	w := &pieceWriter{ResponseWriter: httptest.NewRecorder()}
	q.Handler(takeAll, nil).ServeHTTP(w, httptest.NewRequest(http.MethodGet, Path+id+proposalSuffix, nil))
	if w.total != 1<<20 || w.largest > 64<<10 {
		t.Errorf("%d bytes, of which %d at once", w.total, w.largest)
	}
}
