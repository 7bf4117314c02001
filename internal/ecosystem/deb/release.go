package deb

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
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
	// expires is zero for a release that never does.
	expires time.Time
	byHash  bool
	// apart means that the packages for all architectures have an index of their own.
	apart bool
	// sums has the SHA-256 of each index, and copies the cached files of the release itself. Both go by path.
	sums, copies map[string]string
}

// dateLayout is RFC 1123, whose day may have one digit.
const dateLayout = "Mon, 2 Jan 2006 15:04:05 MST"

func parseRelease(text []byte) (found *release, err error) {
	found = &release{sums: map[string]string{}, copies: map[string]string{}}
	for fields := range paragraphs(bytes.NewReader(text), &err) {
		// Passed over, it would let a source hold back updates for good.
		if until, limited := fields["valid-until"]; limited {
			if found.expires, err = time.Parse(dateLayout, until); err != nil {
				return nil, fmt.Errorf("its Valid-Until, %.50q, is no date", until)
			}
		}
		found.byHash = fields["acquire-by-hash"] == "yes"
		found.apart = slices.Contains(strings.Fields(fields["architectures"]), "all") && fields["no-support-for-architecture-all"] == ""
		for line := range strings.Lines(fields["sha256"]) {
			if words := strings.Fields(line); len(words) == 3 && len(words[0]) == 64 && ecosystem.Only(words[0], "") &&
				fs.ValidPath(path.Clean(words[2])) {
				found.sums[path.Clean(words[2])] = words[0]
			}
		}
	}
	return found, err
}

// folder is where a suite's files lie below its repository. A flat one gives a path, often just "/".
func (e entry) folder() string {
	if strings.HasSuffix(e.suite, "/") {
		return path.Join(".", e.suite)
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
		content := readKeyring(keyring)
		read := openpgp.ReadKeyRing
		if isArmored(content) {
			read = openpgp.ReadArmoredKeyRing
		}
		found, _ := read(bytes.NewReader(content)) // a key that cannot be read verifies nothing
		keys = append(keys, found...)
	}
	return keys
}

func (r *registry) release(ctx context.Context, e entry) (*release, error) {
	return r.releases.Do(e.address(""), func() (*release, error) { return r.fetchRelease(context.WithoutCancel(ctx), e) })
}

func (r *registry) fetchRelease(ctx context.Context, e entry) (*release, error) {
	copyOf := func(file string) string { return filepath.Join(r.Cache, statedir.Name(e.address(file))) }
	// The last copy serves where connections are forbidden. It is verified like a new one.
	kept := false
	signed, err := readSigned(func(file string) ([]byte, error) {
		content, err := r.Document(ctx, e.address(file))
		if errors.Is(err, upstream.ErrOffline) {
			if content, missing := os.ReadFile(copyOf(file)); missing == nil {
				kept = true
				return content, nil
			}
		}
		return content, err
	})
	if err != nil {
		return nil, err
	}
	signer, err := openpgp.CheckDetachedSignature(e.keys(), bytes.NewReader(signed.covered), signed.signature, nil)
	if err != nil {
		return nil, problem.Refuse("the release of %s: no key that apt trusts for it has signed it (%v)", e.address(""), err)
	}
	found, err := parseRelease(signed.text)
	if err != nil {
		return nil, fmt.Errorf("the release of %s: %w", e.address(""), err)
	}
	if !found.expires.IsZero() && time.Now().After(found.expires) {
		return nil, problem.Refuse("the release of %s: it expired on %s", e.address(""), found.expires.Format(time.DateOnly)).
			Hint("its source may be holding back updates")
	}
	found.signer = fmt.Sprintf("%X", signer.PrimaryKey.Fingerprint)
	for file, content := range signed.files {
		found.copies[file] = copyOf(file)
		if !kept {
			err = cmp.Or(err, durable.WriteFile(copyOf(file), content, 0o600))
		}
	}
	return found, err
}

// A signedText is a release whose signature is yet to be checked.
type signedText struct {
	// covered is text in the form that is signed.
	text, covered []byte
	signature     io.Reader
	// files are those that it was read from, by name.
	files map[string][]byte
}

// readSigned reads InRelease, else Release and its detached signature.
func readSigned(get func(file string) ([]byte, error)) (signedText, error) {
	inline, err := get("InRelease")
	if block, _ := clearsign.Decode(inline); block != nil {
		return signedText{block.Plaintext, block.Bytes, block.ArmoredSignature.Body, map[string][]byte{"InRelease": inline}}, nil
	}
	if ecosystem.IgnoreMissing(err) != nil && !errors.Is(err, upstream.ErrOffline) {
		return signedText{}, err
	}
	text, err := get("Release")
	if err != nil {
		return signedText{}, err
	}
	detached, err := get("Release.gpg")
	signed := signedText{text, text, bytes.NewReader(detached), map[string][]byte{"Release": text, "Release.gpg": detached}}
	if block, notArmored := armor.Decode(bytes.NewReader(detached)); notArmored == nil {
		signed.signature = block.Body
	}
	return signed, ecosystem.IgnoreMissing(err) // no signature is refused as a wrong one is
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
		if cached := signed.copies[file]; cached != "" {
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
