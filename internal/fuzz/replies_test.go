package fuzz

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/policy"
	reg "github.com/provgate/provgate/internal/testregistry"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

// registryAt returns a new client each time, since they remember what they were told.
func registryAt(t testing.TB, name string) (source *reg.Registry, registry func() ecosystem.Registry) {
	eco, _ := all.Named(name)
	source = reg.New()
	t.Cleanup(source.Close)
	remote := ecosystem.Remote{Client: upstream.New(upstream.Access{}, false), Config: ecosystem.NewConfig(""), Policy: &policy.Policy{Limits: policy.DefaultLimits}, Dir: t.TempDir()}
	return source, func() ecosystem.Registry { return eco.Registry(remote) }
}

// fuzzReply serves each input at path, as the source's word on a name that has the versions 1.0.0 and 2.0.0.
func fuzzReply(f *testing.F, name, path string, artifact ecosystem.Ask, seeds ...string) {
	eco, _ := all.Named(name)
	source, registry := registryAt(f, name)
	source.Put("/config.json", []byte(`{"dl": "https://files.test/{prefix}/{crate}/{sha256-checksum}"}`))
	index := ecosystem.Ask{Kind: ecosystem.Index, Name: artifact.Name, File: path[strings.LastIndex(path, "/")+1:]}
	for i := range seeds {
		seeds[i] = hashes.Replace(seeds[i])
	}
	fuzzText(f, func(t testing.TB, reply string) error {
		source.Requests()
		source.Put(path, []byte(reply))
		pin := registry().Pin(artifact)
		pin.Source = source.URL
		if err := registry().Resolve(t.Context(), []*ecosystem.Pin{pin}); err == nil && pin.Listed != nil && !strings.HasPrefix(pin.Listed.URL, "http") {
			t.Fatalf("it lies at %q", pin.Listed.URL)
		}
		offer, err := registry().Offer(t.Context(), source.URL, index, func(p manifest.Package) error {
			if strings.Contains(p.Version, "2.0.0") {
				return errors.New("revoked")
			}
			return nil
		})
		if err != nil {
			return err
		}
		if widen := eco.Traits().Stocking.Widen; widen != nil {
			if _, err := widen(index, offer.Document, offer.Document); err != nil {
				return err
			}
		}
		// Read back, an offer has nothing that was withheld from it.
		source.Put(path, offer.Body)
		_, err = registry().Offer(t.Context(), source.URL, index, func(p manifest.Package) error {
			if strings.Contains(p.Version, "2.0.0") {
				t.Fatalf("%q still has %s", offer.Body, p)
			}
			return nil
		})
		if err != nil {
			t.Fatalf("%q cannot be read back: %v", offer.Body, err)
		}
		if len(offer.Withheld) == 0 {
			return errors.New("nothing was withheld")
		}
		return nil
	}, seeds...)
}

func FuzzPackument(f *testing.F) {
	fuzzReply(f, "npm", "/left", ecosystem.Ask{Name: "left", Version: "1.0.0"}, `{"dist-tags": {"latest": "2.0.0"}, "time": {"1.0.0": "2020-01-01T00:00:00.000Z"}, "versions": {
"1.0.0": {"scripts": {"install": "x"}, "dist": {"tarball": "https://npm.test/left/-/left-1.0.0.tgz", "integrity": "SRI", "signatures": [{"keyid": "a", "sig": "b"}], "attestations": {}}},
"2.0.0": {"dist": {"shasum": "COMMIT"}}}}`)
}

func FuzzSimplePage(f *testing.F) {
	fuzzReply(f, "pypi", "/left/", ecosystem.Ask{Name: "left", Version: "1.0.0", File: "left-1.0.0-py3-none-any.whl"},
		`<a href="../left-1.0.0-py3-none-any.whl#sha256=SUM" data-requires-python="&gt;=3" data-provenance="/integrity/a">a</a><a href='https://f.test/Left-2.0.0.tar.gz' data-yanked>`,
		`{"files": [{"filename": "left-1.0.0-py3-none-any.whl", "url": "a", "hashes": {"sha256": "SUM"}, "size": 1, "upload-time": "2020-01-01T00:00:00Z", "core-metadata": true},
{"filename": "left-2.0.0.zip", "url": "/b", "yanked": "why", "provenance": null}]}`)
}

func FuzzSparseIndex(f *testing.F) {
	fuzzReply(f, "cargo", "/le/ft/left", ecosystem.Ask{Name: "left", Version: "1.0.0"},
		`{"name": "Left", "vers": "1.0.0", "cksum": "SUM", "yanked": true, "pubtime": "2020-01-01T00:00:00Z"}`+"\n"+`{"name": "left", "vers": "2.0.0+b", "deps": []}`)
}

func FuzzMavenMetadata(f *testing.F) {
	fuzzReply(f, "maven", "/org/left/maven-metadata.xml", ecosystem.Ask{Name: "org/left", Version: "1.0.0", File: "left-1.0.0.jar"},
		`<?xml version="1.0" encoding="ISO-8859-1"?><metadata><versioning><latest>2.0.0</latest><versions><version>1.0.0</version><version>2.0.0</version></versions>
<lastUpdated>20200101000000</lastUpdated></versioning></metadata>`,
		`<metadata xmlns="https://maven.test"><versioning><versions><version> <![CDATA[2.0.0]]> </version></versions></versioning></metadata>`)
}

func TestCallerWhoGivesUpSpoilsNothingForTheNext(t *testing.T) {
	source, open := registryAt(t, "cargo")
	source.Crate(reg.Release{Name: "left"})
	ctx, cancel := context.WithCancel(t.Context())
	source.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "config.json") {
			cancel()
		}
		return false
	})
	registry := open()
	pin := registry.Pin(ecosystem.Ask{Name: "left", Version: "1.0.0"})
	pin.Source = source.URL + reg.Sparse
	registry.Resolve(ctx, []*ecosystem.Pin{pin})
	if err := registry.Resolve(t.Context(), []*ecosystem.Pin{pin}); err != nil || pin.Listed == nil {
		t.Fatal(err)
	}
}

func TestMissingModuleVersionHidesNoOther(t *testing.T) {
	source, open := registryAt(t, "golang")
	source.Module(reg.Release{Name: "lib.test/left"})
	var pins []*ecosystem.Pin
	for _, version := range []string{"v0.9.0", "v1.0.0"} {
		pin := open().Pin(ecosystem.Ask{Name: "lib.test/left", Version: version})
		pin.Source, pins = source.URL+reg.Proxy, append(pins, pin)
	}
	if err := open().Resolve(t.Context(), pins); ecosystem.IgnoreMissing(err) != nil || pins[0].Listed != nil || pins[1].Listed == nil {
		t.Fatal(err, pins[0].Listed, pins[1].Listed)
	}
}
