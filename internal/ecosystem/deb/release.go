package deb

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/clearsign"
	"github.com/google/renameio/v2"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/statedir"
	"github.com/provgate/provgate/internal/upstream"
)

// A release is a suite's signed list of its indexes.
type release struct {
	signer string
	byHash bool
	// apart means that the packages for all architectures have an index of their own.
	apart bool
	// sums has the SHA-256 of each index, and signed the cached copies of the release's own files. Both go by path.
	sums, signed map[string]string
}

// folder is where a suite's files lie below its repository.
func (e entry) folder() string {
	if strings.HasSuffix(e.suite, "/") {
		return path.Clean(e.suite)
	}
	return "dists/" + e.suite
}

func (e entry) address(file string) string { return e.base + "/" + path.Join(e.folder(), file) }

func (e entry) keys() (keys openpgp.EntityList) {
	keyrings := e.keyrings
	if len(keyrings) == 0 {
		keyrings = append(filesIn("/etc/apt/trusted.gpg.d"), "/etc/apt/trusted.gpg")
	}
	for _, keyring := range keyrings {
		content, read := readKeyring(keyring), openpgp.ReadKeyRing
		if isArmored(content) {
			read = openpgp.ReadArmoredKeyRing
		}
		found, _ := read(bytes.NewReader(content)) // a key that cannot be read verifies nothing
		keys = append(keys, found...)
	}
	return keys
}

func (r *registry) release(ctx context.Context, e entry) (*release, error) {
	once, _ := r.releases.LoadOrStore(e.address(""), sync.OnceValues(func() (*release, error) { return r.fetchRelease(context.WithoutCancel(ctx), e) }))
	return once.(func() (*release, error))()
}

func (r *registry) fetchRelease(ctx context.Context, e entry) (*release, error) {
	found, fetched := &release{sums: map[string]string{}, signed: map[string]string{}}, map[string][]byte{}
	// The last copy serves where connections are forbidden. It is verified like a new one.
	get := func(file string) (content []byte, err error) {
		found.signed[file] = filepath.Join(r.Cache, statedir.Name(e.address(file)))
		if content, err = r.Document(ctx, e.address(file)); errors.Is(err, upstream.ErrOffline) {
			if kept, missing := os.ReadFile(found.signed[file]); missing == nil {
				return kept, nil
			}
		}
		if fetched[file] = content; err != nil {
			delete(found.signed, file)
		}
		return content, err
	}
	text, signed, signature, err := signedText(get)
	if err != nil {
		return nil, err
	}
	signer, err := openpgp.CheckDetachedSignature(e.keys(), bytes.NewReader(signed), signature, nil)
	if err != nil {
		return nil, problem.Refuse("the release of %s: no key that apt trusts for it has signed it (%v)", e.address(""), err)
	}
	found.signer = fmt.Sprintf("%X", signer.PrimaryKey.Fingerprint)
	for fields := range paragraphs(bytes.NewReader(text), &err) {
		if until, err := time.Parse(time.RFC1123, fields["valid-until"]); err == nil && time.Now().After(until) {
			return nil, problem.Refuse("the release of %s: it expired on %s", e.address(""), until.Format(time.DateOnly)).Hint("its source may be holding back updates")
		}
		found.byHash = fields["acquire-by-hash"] == "yes"
		found.apart = slices.Contains(strings.Fields(fields["architectures"]), "all") && fields["no-support-for-architecture-all"] == ""
		for line := range strings.Lines(fields["sha256"]) {
			if words := strings.Fields(line); len(words) == 3 && len(words[0]) == 64 && ecosystem.Only(words[0], "") {
				found.sums[words[2]] = words[0]
			}
		}
	}
	for file, content := range fetched {
		if cached := found.signed[file]; cached != "" && err == nil {
			err = durable.WriteFile(cached, content, 0o600)
		}
	}
	return found, err
}

// signedText reads InRelease, else Release and its detached signature.
func signedText(get func(file string) ([]byte, error)) (text, signed []byte, signature io.Reader, err error) {
	inline, err := get("InRelease")
	if block, _ := clearsign.Decode(inline); block != nil {
		return block.Plaintext, block.Bytes, block.ArmoredSignature.Body, nil
	}
	if ecosystem.IgnoreMissing(err) != nil && !errors.Is(err, upstream.ErrOffline) {
		return nil, nil, nil, err
	}
	if text, err = get("Release"); err != nil {
		return nil, nil, nil, err
	}
	detached, err := get("Release.gpg")
	if block, notArmored := armor.Decode(bytes.NewReader(detached)); notArmored == nil {
		return text, text, block.Body, nil
	}
	return text, text, bytes.NewReader(detached), ecosystem.IgnoreMissing(err)
}

// index opens one of the files that a release lists, fetching it if need be.
func (r *registry) index(ctx context.Context, e entry, signed *release, file string) (*os.File, error) {
	sum := signed.sums[file]
	cached := filepath.Join(r.Cache, sum)
	if f, err := os.Open(cached); err == nil {
		h := sha256.New()
		if _, err := io.Copy(h, io.NewSectionReader(f, 0, 1<<62)); err == nil && fmt.Sprintf("%x", h.Sum(nil)) == sum {
			return f, nil
		}
		_ = f.Close()
	}
	if signed.byHash {
		file = path.Join(path.Dir(file), "by-hash/SHA256", sum)
	}
	err := r.Client.Get(ctx, upstream.Request{URL: e.address(file), Limit: r.Policy.Limits.Document}, func(body io.Reader) error {
		staged, err := renameio.NewPendingFile(cached, renameio.WithTempDir(r.Cache))
		if err != nil {
			return err
		}
		defer staged.Cleanup() //nolint:errcheck // nothing is left once it is renamed
		h := sha256.New()
		if _, err := io.Copy(io.MultiWriter(staged, h), body); err != nil {
			return err
		}
		if fmt.Sprintf("%x", h.Sum(nil)) != sum {
			return problem.Refuse("%s: it is not the index that the signed release lists", e.address(file))
		}
		return staged.CloseAtomicallyReplace()
	})
	if err != nil {
		return nil, err
	}
	return os.Open(cached)
}

// Relay passes on only what a configured suite has signed, so no other path reaches a source.
func (r *registry) Relay(ctx context.Context, ask ecosystem.Ask) (*os.File, error) {
	for _, e := range entriesOf(r.Config) {
		file, inside := strings.CutPrefix(ask.File, strings.TrimPrefix(e.folder()+"/", "./"))
		if e.base != ask.Base || !inside {
			continue
		}
		signed, err := r.release(ctx, e)
		if err != nil {
			return nil, err
		}
		if cached := signed.signed[file]; cached != "" {
			return os.Open(cached)
		}
		for listed, sum := range signed.sums {
			if file == listed || file == path.Join(path.Dir(listed), "by-hash/SHA256", sum) {
				return r.index(ctx, e, signed, listed)
			}
		}
	}
	return nil, upstream.ErrNotFound
}
