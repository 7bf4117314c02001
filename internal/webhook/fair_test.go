package webhook

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/provgate/provgate/internal/imagefile"
	"github.com/provgate/provgate/internal/testuser"
)

type deadlines struct {
	*httptest.ResponseRecorder
	first time.Time
}

func (d *deadlines) SetReadDeadline(at time.Time) error {
	if d.first.IsZero() {
		d.first = at
	}
	return nil
}

func TestSlowSendersLeaveRoomForOthers(t *testing.T) {
	s := testuser.New(t).Open()
	synctest.Test(t, func(t *testing.T) {
		h := New(s, false)
		post := func(peer string, body io.Reader) *deadlines {
			r := httptest.NewRequest(http.MethodPost, Path+"?timeout=30s", body)
			r.RemoteAddr = peer + ":1"
			w := &deadlines{ResponseRecorder: httptest.NewRecorder()}
			h.Answer(w, r, Call{})
			return w
		}
		const empty = `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"uid": "1"}}`
		idle, sender := io.Pipe()
		defer sender.Close()
		for _, sent := range []int{0, 0, 0, 0, 0, maxBody} {
			go post("127.0.0.2", io.MultiReader(strings.NewReader(strings.Repeat(" ", sent)), idle))
		}
		synctest.Wait()
		large := empty + strings.Repeat(" ", 2<<20)
		if w := post("127.0.0.2", strings.NewReader(large)); w.Code != http.StatusServiceUnavailable {
			t.Errorf("past its share, a peer got %d", w.Code)
		}
		for range 20 {
			if w := post("127.0.0.3", strings.NewReader(large)); w.Code != http.StatusOK || time.Until(w.first) != 3*time.Second {
				t.Fatalf("another peer got %d, and %v to send", w.Code, time.Until(w.first))
			}
		}
	})
}

func TestOneNamespaceCannotStarveAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMemory(newWorkers())
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		release := make(chan struct{})
		defer close(release)
		hang := func(context.Context) (verdict, time.Duration) {
			<-release
			return verdict{}, 0
		}
		for i := range maxPending {
			go m.recall(ctx, "greedy", strconv.Itoa(i), hang)
			synctest.Wait()
		}
		for _, key := range []string{"its own", strconv.Itoa(namespacePending - 1)} {
			if v := m.recall(ctx, "other", key, func(context.Context) (verdict, time.Duration) { return verdict{}, 0 }); v.err != nil {
				t.Errorf("%s: %v", key, v.err)
			}
		}
	})
}

func TestOneRequestStartsFewLookups(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMemory(newWorkers())
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		release := make(chan struct{})
		defer close(release)
		images := make([]imagefile.PodImage, 256)
		for i := range images {
			images[i].Reference = strconv.Itoa(i)
		}
		judgeEach(images, func(reference string) verdict {
			return m.recall(ctx, "", reference, func(context.Context) (verdict, time.Duration) {
				<-release
				return verdict{}, 0
			})
		})
		if got := m.lookups.Load(); got != requestPending {
			t.Errorf("it started %d", got)
		}
	})
}

func TestFailuresDoNotEvictPasses(t *testing.T) {
	s := testuser.New(t).Open()
	all := newJudges(s)
	ask := func(key string, v verdict) verdict {
		j := testuser.Must(all.current(Call{Repo: s.Repo}))
		return j.memory.recall(t.Context(), "", key, func(context.Context) (verdict, time.Duration) { return v, judgeFor })
	}
	failure := verdict{err: errors.New("no such image")}
	ask("good", verdict{digest: "sha256:1"})
	for i := range maxLookups + 1 {
		ask(strconv.Itoa(i), failure)
	}
	if v := ask("good", failure); v.err != nil || len(all.latest.memory.entries) > 10 {
		t.Errorf("the pass is %v, among %d entries", v, len(all.latest.memory.entries))
	}
}

func TestAnImageIsOldOnlyInTheSameList(t *testing.T) {
	const list = `{"containers": [{"name": "x", "image": "app"}]}`
	for old, want := range map[string]int{`{"spec": ` + list + `}`: 0, `{"status": ` + list + `}`: 1} {
		r := request{Object: []byte(`{"spec": ` + list + `}`), OldObject: []byte(old)}
		if images, err := r.newImages(); err != nil || len(images) != want {
			t.Errorf("after %s: %v, %v", old, images, err)
		}
	}
}
