//go:build corpus

package pypi

import (
	"context"
	"encoding/json"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/provenance"
	_ "github.com/provgate/provgate/internal/sigstore/library"
	"github.com/provgate/provgate/internal/testenv"
	"github.com/provgate/provgate/manifest"
)

func TestCorpusLockfiles(t *testing.T) {
	testenv.Lockfiles(t, func(t *testing.T, c testenv.Case, data []byte) {
		file := path.Base(c.Name)
		dir := t.TempDir()
		l := &lock{project: &pyproject{}, file: ecosystem.Lockfile{Root: dir, Dir: dir, File: file, Data: data, Others: map[string][]byte{file: data}}}
		read := readers[file]
		if read == nil {
			read = (*lock).readRequirements
		}
		// Two of them have an entry that cannot be pinned.
		if err := read(l); err != nil && !regexp.MustCompile(`not locked to a commit|cannot be pinned`).MatchString(err.Error()) {
			t.Fatal(err)
		} else if err != nil {
			t.Log(err)
		} else if selected, err := l.selected(linux.Markers); err != nil {
			t.Fatal(err)
		} else {
			t.Log(len(selected), "selected of", len(l.Releases))
		}
		files := 0
		for _, r := range l.Releases {
			for _, pin := range r.pins {
				if pin.Digest != "" {
					files++
				}
			}
		}
		fact := func(name string) (n int) { json.Unmarshal([]byte(c.Fact(name)), &n); return n }
		switch file {
		case "requirements.txt":
			c.Counts(t, map[string]int{"requirements": l.entries - fact("option_lines"), "hashes": files})
		case pipenvLock:
			c.Counts(t, map[string]int{"default": l.entries - fact("develop")})
		default:
			c.Counts(t, map[string]int{"packages": len(l.Releases), "wheels": files - fact("sdists") - fact("sdist") - fact("files") - fact("files_under_metadata")})
		}
	}, "requirements", "uv", "poetry", "pylock", "pipfile")
}

func TestCorpusAttestations(t *testing.T) {
	verifier := provenance.New(func(context.Context, string, bool) ([]byte, error) {
		return os.ReadFile(os.Getenv("PROVGATE_CORPUS") + "/sigstore/public-good/trusted_root.json")
	})
	for _, c := range testenv.Corpus(t, "pypi") {
		t.Run(c.Name, func(t *testing.T) {
			data, _ := os.ReadFile(c.Path)
			var a provenance.PythonAttestation
			var object provenance.PythonProvenance
			json.Unmarshal(data, &a)
			if json.Unmarshal(data, &object) == nil && len(object.Bundles) > 0 {
				a = object.Bundles[0].Attestations[0]
			}
			file := c.Fact("file")
			name, _, _ := strings.Cut(file, "-")
			pkg := manifest.Package{Name: normalize(name), File: file, Digest: manifest.Digest(regexp.MustCompile(`sha256:\w{64}`).FindString(c.Expected))}
			result, err := (&registry{Remote: ecosystem.Remote{Verifier: verifier}}).verify(t.Context(), a, pkg)
			if staging := strings.Contains(c.Expected, "staging root only"); (err != nil) != staging || (err == nil && result.Repository != c.Fact("source")) {
				t.Fatal(result, err)
			}
		})
	}
}
