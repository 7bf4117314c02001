//go:build corpus

package npm

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/provenance"
	_ "github.com/provgate/provgate/internal/sigstore/library"
	"github.com/provgate/provgate/internal/testenv"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

func TestCorpusLockfiles(t *testing.T) {
	for _, c := range testenv.Corpus(t, "lockfiles") {
		if !strings.HasSuffix(c.Name, "package-lock.json") && !strings.HasSuffix(c.Name, "npm-shrinkwrap.json") {
			continue
		}
		t.Run(c.Name, func(t *testing.T) {
			data, _ := os.ReadFile(c.Path)
			lock, err := parseLockfile(data)
			if err != nil {
				t.Fatal(err)
			}
			counts := map[string]int{}
			for _, e := range lock.entries {
				for name, counted := range map[string]bool{"entries": !e.isFolder(), "bundled": e.InBundle, "optional": e.Optional} {
					if counted {
						counts[name]++
					}
				}
			}
			for name, count := range counts {
				if want := c.Fact(name); fmt.Sprint(count) != want {
					t.Errorf("%d %s, want %s", count, name, want)
				}
			}
			// One of them is npm's own test data, with entries that are invalid on purpose.
			if _, err := read(t.TempDir(), string(data)); (err != nil) != strings.Contains(c.Name, "install-types") {
				t.Error(err)
			}
		})
	}
}

func TestCorpusEvidence(t *testing.T) {
	cases := testenv.Corpus(t, "npm")
	corpus := os.Getenv("PROVGATE_CORPUS")
	verifier := provenance.New(func(_ context.Context, name string, _ bool) ([]byte, error) {
		if name == provenance.RegistryKeys {
			return os.ReadFile(corpus + "/npm/keys/tuf-keys.json")
		}
		return os.ReadFile(corpus + "/sigstore/public-good/trusted_root.json")
	})
	remote := registry{Remote: ecosystem.Remote{Client: upstream.New(upstream.Access{}, false), Verifier: verifier, Policy: &policy.Policy{Limits: policy.DefaultLimits}}}
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			source := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				data, _ := os.ReadFile(c.Path)
				w.Write(data)
			}))
			defer source.Close()
			switch filepath.Dir(c.Name) {
			case "packuments":
				checkSignatures(t, c, remote, source.URL)
			case "attestations", "attestations-bad":
				checkAttestation(t, c, cases, remote, source.URL)
			}
		})
	}
}

func checkSignatures(t *testing.T, c testenv.Case, r registry, source string) {
	name := c.Fact("package")
	p, err := r.fetchPackument(t.Context(), source, name, validVersion)
	if err != nil || fmt.Sprint(len(p.versions)) != c.Fact("versions") || (len(p.times) > 0) != (c.Fact("times") == "yes") {
		t.Fatalf("%d versions, %d times: %v", len(p.versions), len(p.times), err)
	}
	good := 0
	for _, version := range p.versions {
		pin := registryPin(name, version.name)
		pin.Source = source
		if pin.Listed, err = p.listing(pin, version.value); err != nil {
			t.Fatal(err)
		}
		pin.Digest = pin.Listed.Digest
		evidence, err := r.Attest(t.Context(), pin)
		if err != nil {
			t.Fatal(pin, err)
		}
		good += len(evidence)
	}
	if fmt.Sprint(good) != c.Fact("good") {
		t.Fatalf("%d good signatures", good)
	}
}

func checkAttestation(t *testing.T, c testenv.Case, all []testenv.Case, r registry, source string) {
	// A spoilt file is named after the good one, whose row has the package's digest.
	var good testenv.Case
	for _, other := range all {
		if strings.HasPrefix(other.Expected, "PASS") && strings.HasPrefix(filepath.Base(c.Name), strings.TrimSuffix(filepath.Base(other.Name), ".json")) {
			good = other
		}
	}
	pin := registryPin(splitSpec(good.Fact("package")))
	pin.Source = source
	pin.Digest, _, _ = parseIntegrity(good.Fact("integrity"))
	pin.Listed = &ecosystem.Listing{Package: manifest.Package{Digest: pin.Digest}, Claims: dist{Attestations: &struct{}{}}}
	evidence, err := r.Attest(t.Context(), pin)
	if strings.HasPrefix(c.Expected, "FAIL") {
		if !problem.Refused(err) || !regexp.MustCompile(`does not match envelope payload hash|signature does not match`).MatchString(err.Error()) {
			t.Fatalf("want a bad signature, got %v", err)
		}
		return
	}
	if err != nil || len(evidence) != 1 {
		t.Fatal(evidence, err)
	}
	for name, got := range map[string]string{"identity": evidence[0].Signer, "source": evidence[0].Repository, "source_commit": evidence[0].Commit, "builder": evidence[0].Builder} {
		if want := c.Fact(name); got != want {
			t.Errorf("%s is %s, want %s", name, got, want)
		}
	}
}

func TestCorpusManagedLockfiles(t *testing.T) {
	testenv.Lockfiles(t, func(t *testing.T, c testenv.Case, data []byte) {
		manager := managers[filepath.Base(c.Name)]
		dir := t.TempDir()
		lock, err := manager.parseLock(data)
		if err != nil {
			t.Fatal(err)
		}
		c.Counts(t, map[string]int{map[bool]string{true: "packages", false: "entries"}[manager.tool == "pnpm"]: lock.entries})
		// A local archive is read for its digest.
		for _, named := range regexp.MustCompile(`file:([\w.-]+\.tgz)`).FindAllSubmatch(data, -1) {
			os.WriteFile(filepath.Join(dir, string(named[1])), nil, 0o644)
		}
		if _, err := manager.read(ecosystem.Lockfile{Ecosystem: Ecosystem{}, Root: dir, Dir: dir, File: filepath.Base(c.Name), Data: data, Limit: 1 << 20}); err != nil {
			t.Error(err)
		}
	}, "pnpm", "yarn", "bun")
}
