package team

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/testuser"
	"github.com/provgate/provgate/manifest"
)

func TestRevokingAnImageRevokesItsPlatforms(t *testing.T) {
	const kind = "application/vnd.oci.image.index.v1+json"
	indexes := map[string]string{}
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, indexes[strings.TrimPrefix(r.URL.Path, "/v2/app/manifests/")])
	}))
	defer registry.Close()
	host := registry.Listener.Addr().String()
	platform := manifest.Sum([]byte("amd64"))
	var images []string
	for size := range 2 {
		index := fmt.Sprintf(`{"schemaVersion": 2, "mediaType": %q, "manifests": [{"digest": %q, "size": %d}]}`, kind, platform, size+1)
		digest := string(manifest.Sum([]byte(index)))
		indexes[digest] = index
		images = append(images, host+"/app@"+digest)
	}
	u := testuser.New(t)
	s := u.Open()
	revoke := func(what string, undo, want bool) {
		t.Helper()
		s.Policy.Images = []policy.Image{{Host: host}}
		revocations := testuser.Must(Revocations(s, what, "bad"))
		if !undo {
			testuser.Check(t, AddPlatforms(t.Context(), s, []string{what}, revocations))
		}
		testuser.Must(Revoke(s, revocations, undo))
		if err := s.Repo.Revoked(manifest.Package{Digest: platform}); (err != nil) != want {
			t.Fatalf("after %s, undo %v: %v", what, undo, err)
		}
	}
	revoke(images[0], false, true)
	revoke(images[1], false, true)
	revoke(images[0], true, true)
	revoke(images[1], true, false)
	revoke(images[0], false, true)
	revoke(string(platform), false, true)
	revoke(images[0], true, true)
	for len(u.Notices) > 0 {
		if strings.Contains(<-u.Notices, "may still run") {
			return
		}
	}
	t.Error("nothing said that a bare digest's platforms are unknown")
}
