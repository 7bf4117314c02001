package fuzz

import (
	"crypto"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/chain"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/imagefile"
	"github.com/provgate/provgate/internal/osv"
	reg "github.com/provgate/provgate/internal/testregistry"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

// FuzzQueuedProposal takes a proposal and a link, as anybody may leave them in a queue.
func FuzzQueuedProposal(f *testing.F) {
	repo, err := trust.Create(f.TempDir() + "/trust")
	if err != nil {
		f.Fatal(err)
	}
	encoded, _ := approval().Encode()
	const revocations = `{"proposal":{"version":1,"revocations":"{\"version\":1}","role":"{\"signed\":{\"_type\":\"targets\"}}"}}`
	f.Add(revocations)
	fuzzText(f, func(t testing.TB, input string) error {
		proposal, link, _ := strings.Cut(input, nextFile)
		if _, err := admit.Vet(repo, []byte(proposal), []byte(link+" ")); err == nil {
			t.Fatal("a link counts that no approver has signed")
		}
		signed, err := admit.Vet(repo, []byte(proposal), nil)
		if signed {
			t.Fatal("it passes for signed")
		}
		return err
	}, reg.Encode(reg.JSON{"proposal": reg.JSON{"version": 1, "manifest": string(encoded)}, "carried": reg.JSON{"name": "app"}})+
		nextFile+`{"signed": {"_type": "link", "name": "approve"}, "signatures": [{"keyid": "ab", "sig": "cd"}]}`)
}

func FuzzRebuildLink(f *testing.F) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	product := chain.Product{Name: "left.tgz", Digests: []manifest.Digest{left.Digest}, Source: left.Digest, Commit: "ab", Fetched: true}
	_, signed, _ := chain.SignLink(chain.Rebuild, product, key)
	fuzzText(f, func(t testing.TB, raw string) error {
		subject := chain.Subject([]byte(raw))
		if subject == "" {
			return errors.New("it is about nothing")
		}
		link := chain.ReadLink([]byte(raw), subject, []crypto.PublicKey{key.Public()})
		if link == nil {
			return errors.New("the key has not signed it")
		}
		if subject != left.Digest || link.Commit != product.Commit || link.Repository != "" {
			t.Fatalf("the key never signed %+v", link)
		}
		return nil
	}, string(signed))
}

// FuzzAuditRequest takes a path and a body.
func FuzzAuditRequest(f *testing.F) {
	eco, _ := all.Named("npm")
	fuzzText(f, func(t testing.TB, input string) error {
		path, body, _ := strings.Cut(input, " ")
		read := eco.Traits().Mirror.Audit("/-/npm/v1/security/" + path)
		if read == nil {
			return errors.New("it asks for no advisories")
		}
		audit, err := read([]byte(body))
		if err != nil {
			return err
		}
		for _, release := range audit.Releases {
			release.Advisories = []osv.Advisory{{ID: "MAL-1"}}
		}
		reply, err := audit.Reply()
		if err == nil && !json.Valid(reply) {
			t.Fatalf("the reply is %q", reply)
		}
		return err
	}, `advisories/bulk {"left": ["1.0.0", "2.0.0"]}`,
		`audits {"dependencies": {"a": {"version": "1.0.0", "dev": true, "dependencies": {"left": {"version": "1.0.0"}}}}}`)
}

func FuzzAdmittedObject(f *testing.F) {
	fuzzText(f, func(t testing.TB, object string) error {
		images, err := imagefile.InPods([]byte(object))
		for _, image := range images {
			if !strings.HasPrefix(image.Pointer, "/") {
				t.Fatalf("a patch cannot name %#v", image)
			}
		}
		return err
	}, `{"spec": {"template": {"spec": {"containers": [{"name": "a/~", "image": "oci.test/a"}], "initContainers": null,
"volumes": [{"name": "b", "image": {"reference": "oci.test/b"}}]}}}}`)
}

func FuzzAdvisoryIndex(f *testing.F) {
	dir := f.TempDir()
	feed := osv.Open(osv.Place{Location: dir + "/feed", Cache: dir + "/cache"}, func(string, ...any) {})
	edition := time.Unix(1e9, 0)
	const record = `{"id": "GHSA-1", "aliases": ["CVE-1"], "severity": [{"type": "CVSS_V3", "score": "CVSS:3.1/AV:N"}],
"affected": [{"package": {"ecosystem": "npm", "name": "left"}, "versions": ["1.2.3"],
"ranges": [{"type": "SEMVER", "events": [{"introduced": "1.0.0"}, {"last_affected": "2.0.0"}]}]}]}`
	fuzzText(f, func(t testing.TB, input string) error {
		// Files are told apart by their times, and inputs come faster than those tick.
		edition = edition.Add(time.Second)
		if err := os.Chtimes(write(t, dir, "feed", input), edition, edition); err != nil {
			t.Fatal(err)
		}
		index, err := feed.Latest(t.Context())
		if err != nil {
			return err
		}
		advisories, err := index.Lookup(left.PURL, nil)
		if err != nil {
			t.Fatalf("its own index cannot be read: %v", err)
		}
		if len(advisories) == 0 {
			return errors.New("nothing is known of the package")
		}
		return nil
	}, record, `{"vulns": [`+record+`]}`, string(reg.Zip("", map[string]string{"GHSA-1.json": record})))
}

func FuzzGitAddress(f *testing.F) {
	fuzzText(f, func(t testing.TB, address string) error {
		repository := upstream.RepositoryOf(address)
		if file, hosted := upstream.HostedFileAt(address); hosted {
			repository = file.Repository
		}
		if !repository.IsRemote() {
			return errors.New("it is no other machine's")
		}
		if !repository.Is(repository) || strings.ContainsAny(string(repository), " \r\n") || repository[0] == '-' {
			t.Fatalf("git would be given %q", repository)
		}
		return nil
	}, "git+ssh://git@git.test:22/a/left.git#v1", "git@git.test:a/left", "https://codeload.github.com/a/left/tar.gz/v1")
}
