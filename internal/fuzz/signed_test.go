package fuzz

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/bundle"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/provenance"
	"github.com/provgate/provgate/internal/session"
	_ "github.com/provgate/provgate/internal/sigstore/library"
	reg "github.com/provgate/provgate/internal/testregistry"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

func approval() *manifest.Manifest {
	return &manifest.Manifest{Key: "npm-ab", Name: "app", Ecosystem: "npm", Expires: time.Now().Add(24 * time.Hour), Packages: []manifest.Package{left}, Plan: []byte("{}")}
}

func FuzzManifest(f *testing.F) {
	encoded, _ := approval().Encode()
	fuzzText(f, func(t testing.TB, input string) error {
		m, err := manifest.Decode([]byte(input))
		if err != nil {
			m, err = trust.Proposed([]byte(input))
		}
		if m == nil {
			return err
		}
		if again, err := m.Encode(); err != nil || (string(again) != input && !strings.Contains(input, `\`)) {
			t.Fatalf("it became %s: %v", again, err)
		}
		for _, eco := range all.Ecosystems {
			eco.Dependencies(m.Plan)
			eco.Index([][]byte{m.Plan})
		}
		return nil
	}, string(encoded), reg.Encode(reg.JSON{"version": 1, "manifest": string(encoded), "links": []string{"{}"}}))
}

func FuzzProvenance(f *testing.F) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	signed, _ := provenance.Sign(key, "left", left.Digest, "https://slsa.dev/provenance/v1", reg.JSON{"buildDefinition": reg.JSON{}})
	_, envelope, _ := strings.Cut(string(signed), `"dsseEnvelope":`)
	envelope, _, _ = strings.Cut(envelope, `,"mediaType"`)
	verifier := provenance.New(func(context.Context, string, bool) ([]byte, error) { return nil, errors.New("no root") })
	verify := func(file string, digest manifest.Digest) error {
		_, err := verifier.File(context.Background(), []byte(file), provenance.Artifact{Algorithm: "sha256", Digest: digest.Hex()}, provenance.Signer{Key: key.Public()})
		return err
	}
	fuzzText(f, func(t testing.TB, file string) error {
		if verify(file, manifest.Sum(nil)) == nil {
			t.Fatal("it vouches for an artifact that was never signed")
		}
		return verify(file, left.Digest)
	}, string(signed), envelope+"\n"+envelope, `{"attestations": [{"bundle": `+string(signed)+`}]}`+envelope)
}

type silent struct{ session.UI }

func (silent) Notice(string, ...any) {}

func (silent) Progress(string) (func(int, int), func()) { return func(int, int) {}, func() {} }

func FuzzBundle(f *testing.F) {
	must := func(err error) {
		f.Helper()
		if err != nil {
			f.Fatal(err)
		}
	}
	f.Setenv("HOME", f.TempDir())
	options := session.Options{Dir: f.TempDir(), Offline: true, UI: silent{}}
	f.Setenv("PROVGATE_HOME", f.TempDir())
	from, err := admit.Open(options)
	must(err)
	from.Store.Put(strings.NewReader("left"), left.Digest)
	m := approval()
	m.Packages[0].Published = time.Unix(1e9, 0)
	from.Repo, err = from.Repo.Approve(m)
	must(err)
	var exported bytes.Buffer
	report, err := bundle.Export(context.Background(), from, &exported, []string{m.Key})
	must(err)
	f.Setenv("PROVGATE_HOME", f.TempDir())
	to, err := session.Bare(options)
	must(err)
	_, err = bundle.Import(to, bytes.NewReader(exported.Bytes()), report.Root)
	must(err)

	// Each process makes keys of its own, so the root is part of the input.
	f.Add(exported.Bytes(), string(report.Root))
	f.Fuzz(func(t *testing.T, archive []byte, root string) {
		defer bounded(t, len(archive))()
		digest, err := manifest.ParseDigest(root)
		if err != nil {
			return
		}
		os.RemoveAll(to.Dirs.Team())
		if _, err := bundle.Import(to, bytes.NewReader(archive), digest); err != nil {
			if _, absent := os.Stat(to.Dirs.Team() + "/repository"); absent == nil {
				t.Fatalf("a bundle that failed is followed: %v", err)
			}
		}
	})
}
