package fetch_test

import (
	"errors"
	"io"
	"io/fs"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/fetch"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/testuser"
	"github.com/provgate/provgate/manifest"
)

func setUp(t *testing.T) (*testuser.User, *fetch.Sources, manifest.Package) {
	u := testuser.New(t)
	left := u.Publish("left")
	pin := manifest.Package{PURL: "pkg:npm/left@1.0.0", Name: "left", Version: "1.0.0", URL: left.URL, Digest: manifest.Sum(left.Tarball)}
	return u, testuser.Must(session.Look(u.Options())).Sources, pin
}

func TestArtifactIsFetchedOnce(t *testing.T) {
	u, sources, pin := setUp(t)
	for range 2 {
		blob := testuser.Must(sources.Downloads().Examine(t.Context(), pin))
		if got := manifest.Sum(testuser.Must(io.ReadAll(blob))); got != pin.Digest {
			t.Errorf("got %s", got)
		}
		blob.Close()
	}
	if asked := u.Registry.Requests(); len(asked) != 1 {
		t.Errorf("the registry was asked for %q", asked)
	}
}

func TestOtherBytesAreRefused(t *testing.T) {
	_, sources, pin := setUp(t)
	pin.Digest = manifest.Sum([]byte("other"))
	_, err := sources.Downloads().Download(t.Context(), pin)
	testuser.Refused(t, err, pin.Digest.Short())
	if _, err := sources.Store.Examine(pin.Digest); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("want nothing stored, got %v", err)
	}
	pin.Digest, pin.SHA1 = "", strings.Repeat("0", 40)
	_, err = sources.Downloads().Download(t.Context(), pin)
	testuser.Refused(t, err, "sha1:0000")
}

func TestLimitHoldsForDownloadsAndFiles(t *testing.T) {
	u, sources, pin := setUp(t)
	sources.Policy.Limits.Artifact = 3
	fetcher := sources.Downloads()
	fetcher.Dir = u.Project
	for _, pin.URL = range []string{pin.URL, "file:README"} {
		_, err := fetcher.Download(t.Context(), pin)
		testuser.Refused(t, err, "over the limit")
	}
}

func TestOfflineAsksNobody(t *testing.T) {
	u, sources, pin := setUp(t)
	sources.Offline = true
	_, err := sources.Downloads().Download(t.Context(), pin)
	testuser.Failed(t, err, "offline")
	if asked := u.Registry.Requests(); len(asked) > 0 {
		t.Errorf("the registry was asked for %q", asked)
	}
}
