package mirror_test

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/mirror"
	"github.com/provgate/provgate/internal/testuser"
)

const (
	token       = "0123456789abcdef"
	leftTarball = "/npm/left/-/left-1.0.0.tgz"
)

// serve returns the address of a mirror that lasts as long as the test.
func serve(t *testing.T, u *testuser.User, o mirror.Options) string {
	o.Listen, o.AccessLog = "127.0.0.1:0", io.Discard
	s := u.Open()
	ended := make(chan error, 1)
	go func() { ended <- mirror.Serve(t.Context(), s, o) }()
	for {
		select {
		case err := <-ended:
			t.Fatalf("it never served: %v", err)
		case notice := <-u.Notices:
			if _, address, found := strings.Cut(notice, " at http://"); found {
				t.Cleanup(func() { testuser.Check(t, <-ended) })
				return "http://" + address
			}
		}
	}
}

func get(t *testing.T, url, token string) (status int, body string) {
	request := testuser.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil))
	request.Close = true
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		panic(err)
	}
	defer response.Body.Close()
	return response.StatusCode, string(testuser.Must(io.ReadAll(response.Body)))
}

func TestOnlyWhatIsApprovedIsServedUntilItIsRevoked(t *testing.T) {
	u := testuser.New(t)
	left := u.Publish("left")
	u.Publish("stranger")
	s, _ := u.Approve(left)
	base := serve(t, u, mirror.Options{})
	if status, body := get(t, base+leftTarball, ""); status != http.StatusOK || body != string(left.Tarball) {
		t.Fatalf("%d: %q", status, body)
	}
	if status, body := get(t, base+"/npm/stranger", ""); status != http.StatusForbidden || !strings.Contains(body, "no approved manifest") {
		t.Errorf("%d: %q", status, body)
	}
	if asked := u.Registry.Requests(); slices.Contains(asked, "/stranger") {
		t.Errorf("the registry was asked for %q", asked)
	}
	u.Revoke(s, "pkg:npm/left")
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		status, body := get(t, base+leftTarball, "")
		if status == http.StatusForbidden && strings.Contains(body, "was revoked") {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after the revocation, %d: %q", status, body)
		}
	}
}

func TestOnlyAWholeTokenAdmits(t *testing.T) {
	u := testuser.New(t)
	u.Approve(u.Publish("left"))
	base := serve(t, u, mirror.Options{TokenFile: u.Write("../tokens", "ci "+token+" # a comment\n")})
	for given, want := range map[string]int{token: 200, "": 401, token[:15]: 401, token + "0": 401, "ci": 401} {
		if status, _ := get(t, base+leftTarball, given); status != want {
			t.Errorf("%q: got %d, want %d", given, status, want)
		}
	}
}

func TestShortTokenIsNamedByItsLineAndNotShown(t *testing.T) {
	u := testuser.New(t)
	o := mirror.Options{Listen: "127.0.0.1:0", All: true, TokenFile: u.Write("../tokens", token+"\nhunter2\n"), AccessLog: io.Discard}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	err := mirror.Serve(ctx, u.Open(), o)
	testuser.Failed(t, err, "line 2 of")
	if strings.Contains(err.Error(), "hunter2") {
		t.Errorf("the token is shown: %v", err)
	}
}
