package deb

import (
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/ecosystem"
	reg "github.com/provgate/provgate/internal/testregistry"
)

func FuzzRelease(f *testing.F) {
	source := reg.New()
	source.Archive(0)
	source.Close()
	f.Add(string(source.Get(reg.Debian+"/dists/stable/InRelease")), "")
	f.Add("", "Valid-Until: Sat, 2 Jan 2027 09:00:00 +0000\nAcquire-By-Hash: yes\nArchitectures: all\nSHA256:\n "+strings.Repeat("ab", 32)+" 1 ./Packages.xz\n")
	f.Fuzz(func(t *testing.T, inline, plain string) {
		signed, err := readSigned(func(file string) ([]byte, error) {
			if file == "Release" {
				return []byte(plain), nil
			}
			return []byte(inline), nil
		})
		if err != nil {
			t.Fatal(err)
		}
		io.Copy(io.Discard, signed.signature)
		if !slices.Equal(strings.Fields(string(signed.text)), strings.Fields(string(signed.covered))) {
			t.Fatalf("%q is read, but %q is signed", signed.text, signed.covered)
		}
		found, err := parseRelease(signed.text)
		if err != nil {
			return
		}
		// A sum names a file in the cache, and a path is asked of the source.
		for file, sum := range found.sums {
			if !fs.ValidPath(file) || sum != filepath.Base(sum) || len(sum) != 64 {
				t.Fatalf("it lists %q as %q", file, sum)
			}
		}
	})
}

// FuzzSources checks that apt inside is given the repositories that the gate knows.
func FuzzSources(f *testing.F) {
	f.Add("# note\ndeb [ arch=amd64,all signed-by=/usr/a.gpg ] https://me:secret@apt.test/debian/ stable main contrib\ndeb-src http://apt.test a b\ndeb http://flat.test /\n", false)
	f.Add("Types: deb deb-src\nURIs: https://a.test http://b.test\nSuites: stable ./\nComponents: main\nSigned-By:\n -----BEGIN PGP PUBLIC KEY BLOCK-----\n .\n AAAA\n\nTypes: deb\nEnabled: no\n", true)
	f.Fuzz(func(t *testing.T, text string, inParagraphs bool) {
		entries, err := parseSources([]byte(text), inParagraphs)
		config := ecosystem.NewConfig("")
		adopt(config, entries)
		if err != nil || config.Err != nil {
			return
		}
		if inParagraphs && strings.ContainsAny(text, "#]") {
			return // no real suite has these, and a line cannot
		}
		entries = entriesOf(config)
		for i := range entries {
			entries[i].keyrings = nil // they would be read from this machine
		}
		list := Ecosystem{}.Client(config, ecosystem.Inside{}).Files[ecosystem.FilesDir+"/apt/sources.list"]
		inside, err := parseSources(list, false)
		if err != nil || !slices.EqualFunc(entries, inside, func(a, b entry) bool {
			return a.address("") == b.address("") && slices.Equal(a.components, b.components)
		}) {
			t.Fatalf("%q became %q: %v", entries, list, err)
		}
	})
}

func FuzzIndex(f *testing.F) {
	f.Add("Package: left\nFilename: pool/left_1_all.deb\nDescription: one\n two\n\n# note\nTypes: deb\nURIs: https://apt.test/\nSuites: a b/\nComponents: main\n")
	f.Fuzz(func(t *testing.T, index string) {
		var err error
		for fields := range paragraphs(strings.NewReader(index), &err) {
			written := ""
			for name, value := range fields {
				written += fmt.Sprintf("%s: %s\n", name, strings.ReplaceAll(value, "\n", "\n "))
			}
			for again := range paragraphs(strings.NewReader(written), &err) {
				if !maps.Equal(again, fields) {
					t.Fatalf("%q became %q", fields, again)
				}
			}
		}
	})
}
