package mirror_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/mirror"
	"github.com/provgate/provgate/internal/testuser"
)

func TestBadSettingIsNamedByItsLineAndNotShown(t *testing.T) {
	u := testuser.New(t)
	for _, setting := range []string{"hunter2", "Admit", "rate=0/s", "rate=5", "rate=5/d", "asks=99999999999/h", "admit=no"} {
		file := u.Write("../tokens", "# clients\nci "+token+" ask "+setting+"\n")
		// The address cannot be listened on, so a file that is wrongly accepted ends the call too.
		o := mirror.Options{Listen: strings.TrimPrefix(u.Registry.URL, "http://"), All: true, TokenFile: file, AccessLog: io.Discard}
		err := mirror.Serve(t.Context(), u.Open(), o)
		testuser.Failed(t, err, "line 2 of "+file+": word 4 is not")
		if strings.Contains(err.Error(), setting) {
			t.Errorf("the word is shown: %v", err)
		}
	}
}

func TestOnlyATokenThatMayAskReachesTheQueue(t *testing.T) {
	u := testuser.New(t)
	u.Approve(u.Publish("left"))
	file := u.Write("../tokens", strings.ReplaceAll("plain T-plain\nr T-read read\na T-ask ask\nd T-admit admit\n", "T", token))
	base := serve(t, u, mirror.Options{TokenFile: file, Anonymous: true, Queue: t.TempDir()})
	for given, want := range map[string]int{"": 401, token + "-read": 403, token + "-plain": 200, token + "-ask": 200, token + "-admit": 200} {
		if status, _ := get(t, base+"/queue/", given); status != want {
			t.Errorf("%q: got %d, want %d", given, status, want)
		}
		if status, _ := get(t, base+leftTarball, given); status != http.StatusOK {
			t.Errorf("%q: a download has status %d", given, status)
		}
	}
}

func TestRateIsEachTokensOwnAndOutlastsAReadingOfTheFile(t *testing.T) {
	u := testuser.New(t)
	u.Approve(u.Publish("left"))
	lines := "slow " + token + " rate=2/h\nother " + token + "-other\n"
	base := serve(t, u, mirror.Options{TokenFile: u.Write("../tokens", lines)})
	for _, want := range []int{200, 200, 429} {
		if status, body := get(t, base+leftTarball, token); status != want {
			t.Fatalf("got %d, want %d: %s", status, want, body)
		}
	}
	u.Write("../tokens", lines+"later "+token+"-later\n")
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if status, _ := get(t, base+leftTarball, token+"-later"); status == http.StatusOK {
			break
		}
	}
	request := testuser.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, base+leftTarball, nil))
	request.Close = true
	request.SetBasicAuth("token", token)
	response, err := http.DefaultClient.Do(request)
	testuser.Check(t, err)
	defer response.Body.Close()
	wait, _ := time.ParseDuration(response.Header.Get("Retry-After") + "s")
	if response.StatusCode != http.StatusTooManyRequests || wait < time.Minute || wait > 30*time.Minute {
		t.Errorf("%s, and Retry-After is %s", response.Status, wait)
	}
	if status, _ := get(t, base+leftTarball, token+"-other"); status != http.StatusOK {
		t.Errorf("another token has status %d", status)
	}
}
