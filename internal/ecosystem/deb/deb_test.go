package deb

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	reg "github.com/provgate/provgate/internal/testregistry"
	"github.com/provgate/provgate/internal/upstream"
)

func TestExpiryIsNeverPassedOver(t *testing.T) {
	for _, until := range []string{"Sat, 02 Jan 2021 09:00:00 UTC", "Sat, 2 Jan 2021  9:00:00 +0000"} {
		if found, err := parseRelease([]byte("Valid-Until: " + until)); err != nil || !found.expires.Equal(time.Date(2021, 1, 2, 9, 0, 0, 0, time.UTC)) {
			t.Errorf("%s: %+v, %v", until, found, err)
		}
	}
	if _, err := parseRelease([]byte("Valid-Until: last week")); err == nil {
		t.Error("what is no date passed")
	}
}

func TestFlatRepositoryIsRelayed(t *testing.T) {
	source := reg.New()
	defer source.Close()
	keyring := filepath.Join(t.TempDir(), "key.gpg")
	os.WriteFile(keyring, source.Archive(time.Hour), 0o600)
	base := source.URL + reg.Debian + "/dists"
	for _, place := range []string{base + "/stable /", base + "/stable ./", base + " stable/"} {
		entries, _ := fromLines("deb [signed-by=" + keyring + "] " + place)
		config := ecosystem.NewConfig("")
		cache := t.TempDir()
		adopt(config, entries)
		asked, _, _ := strings.Cut(place, " ")
		for _, offline := range []bool{false, true} {
			r := &registry{Remote: ecosystem.Remote{Client: upstream.New(config.Access, offline), Config: config, Policy: &policy.Policy{Limits: policy.DefaultLimits}, Cache: cache}}
			for name, want := range map[string]error{"InRelease": nil, "main/binary-amd64/Packages": nil, "unlisted": upstream.ErrNotFound} {
				ask := Ecosystem{}.Route(asked, strings.TrimPrefix(base+"/stable/"+name, asked))
				ask.Base = asked
				file, err := r.Relay(t.Context(), ask)
				file.Close()
				if !errors.Is(err, want) {
					t.Errorf("%s, %s, offline %t: %v", place, name, offline, err)
				}
			}
		}
	}
}
