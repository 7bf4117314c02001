package mirror

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"
	"unicode"

	"pgregory.net/rapid"
)

func TestAnyRequestIsOneHarmlessLineOfTheLog(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		path := rapid.OneOf(rapid.String(), rapid.StringOf(rapid.SampledFrom([]rune("a/\"\\\n\x1b\x7f\u009b\u202e")))).Draw(t, "path")
		var out bytes.Buffer
		log := newAccessLog(&out)
		started := time.Now()
		log.write(&http.Request{URL: &url.URL{Path: path}}, &exchange{status: 403, sent: 7, refusal: errors.New(path)}, started)
		log.flush()
		var got struct {
			Time          time.Time
			Path, Reason  string
			Status, Bytes int
		}
		err := json.Unmarshal(out.Bytes(), &got)
		if err != nil || got.Path != path || got.Reason != path || got.Status != 403 || got.Bytes != 7 || !got.Time.Equal(started) {
			t.Fatalf("%q: %v", &out, err)
		}
		if line, whole := strings.CutSuffix(out.String(), "\n"); !whole || strings.ContainsFunc(line, isHidden) {
			t.Fatalf("%q could steer a terminal", &out)
		}
	})
}

func isHidden(r rune) bool { return !unicode.IsGraphic(r) }
