package mirror_test

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/mirror"
	"github.com/provgate/provgate/internal/testuser"
)

func wasAsked(u *testuser.User, part string) bool {
	return slices.ContainsFunc(u.Registry.Requests(), func(path string) bool { return strings.Contains(path, part) })
}

func TestNameAtAnotherHostGoesToNoSource(t *testing.T) {
	u := testuser.New(t)
	t.Setenv("PIP_INDEX_URL", u.Registry.URL+"/simple")
	base := serve(t, u, mirror.Options{Queue: t.TempDir(), TokenFile: u.Write("../tokens", token+"\n")})
	proxy := testuser.Must(url.Parse(base))
	proxy.User = url.UserPassword("token", token)
	client := http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(proxy), DisableKeepAlives: true}}
	for name, host := range map[string]string{"secret": "http://private.test", "open": u.Registry.URL} {
		address := host + "/files/" + name + "-1.0-py3-none-any.whl"
		response, err := client.Do(testuser.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)))
		testuser.Check(t, err)
		testuser.Check(t, response.Body.Close())
		if wasAsked(u, name) != (name == "open") {
			t.Errorf("after %s, the source has been asked for %q", address, u.Registry.Requests())
		}
	}
}

func TestAskingDownloadsNothingAndHasALimit(t *testing.T) {
	u := testuser.New(t)
	u.Publish("left")
	base := serve(t, u, mirror.Options{Queue: t.TempDir(), TokenFile: u.Write("../tokens", "ci "+token+" asks=2/h\n")})
	for range 2 {
		if _, body := get(t, base+leftTarball, token); !strings.Contains(body, "waits in the queue") {
			t.Fatal(body)
		}
	}
	if status, _ := get(t, base+leftTarball, token); status != http.StatusTooManyRequests {
		t.Errorf("past the limit, the status is %d", status)
	}
	if wasAsked(u, ".tgz") {
		t.Error("it was downloaded")
	}
}

func TestQueueTakesATokenOnLoopbackToo(t *testing.T) {
	base := serve(t, testuser.New(t), mirror.Options{Queue: t.TempDir()})
	if status, _ := get(t, base+"/queue/", ""); status != http.StatusUnauthorized {
		t.Errorf("the status is %d", status)
	}
}
