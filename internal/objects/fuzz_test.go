package objects

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
)

// FuzzBucketListing takes the first page of a listing, and the page with which the bucket answers ever after.
func FuzzBucketListing(f *testing.F) {
	f.Setenv("AWS_ACCESS_KEY_ID", "")
	var mu sync.Mutex
	var pages [2]string
	var asked []*http.Request
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		io.WriteString(w, pages[min(len(asked), 1)])
		asked = append(asked, r)
	}))
	defer server.Close()
	bucket, err := OpenShared("s3://team/queue?endpoint="+server.URL, "")
	if err != nil {
		f.Fatal(err)
	}
	list := func(t testing.TB, first, later string, limit int) []Listed {
		mu.Lock()
		pages = [2]string{first, later}
		asked = nil
		mu.Unlock()
		files, _ := bucket.List(t.Context(), "ab", limit)
		mu.Lock()
		defer mu.Unlock()
		if len(files) > limit || len(asked) > limit/listPage+1 {
			t.Fatalf("%d files in %d requests, for a limit of %d", len(files), len(asked), limit)
		}
		for _, r := range asked {
			if r.URL.Path != "/team/" || r.URL.Query().Get("prefix") != "queue/ab" {
				t.Fatalf("a page has steered it to %s", r.URL)
			}
		}
		for _, file := range files {
			if !strings.HasPrefix(file.Name, "ab") {
				t.Fatalf("it lists %q, which was not asked for", file.Name)
			}
		}
		return files
	}
	const file = `<Contents><Key>queue/abc</Key><Size>3</Size><LastModified>2026-01-02T03:04:05.000Z</LastModified></Contents>`
	const more = `<ListBucketResult>` + file + `<NextContinuationToken>a&amp;prefix=b</NextContinuationToken></ListBucketResult>`
	const last = `<ListBucketResult>` + file + `<Contents><Key>queue/other</Key></Contents><Contents><Key>abc</Key></Contents></ListBucketResult>`
	if files := list(f, more, last, 2*listPage); len(files) != 2 || files[1].Name != "abc" || files[1].Size != 3 {
		f.Fatalf("the seed lists %v", files)
	}
	f.Add(more, last, uint16(2*listPage))
	f.Add(more, more, uint16(2*listPage))
	f.Add(last, last, uint16(0))
	f.Fuzz(func(t *testing.T, first, later string, limit uint16) { list(t, first, later, int(limit%(4*listPage))) })
}
