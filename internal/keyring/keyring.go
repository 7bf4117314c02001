// Package keyring holds signing keys: Ed25519 keys in files, which may be
// encrypted, or in a key service that a Sigstore KMS plugin reaches.
//
// NAME.key is PEM, or the URI of a key in such a service. NAME.pub lies beside
// it, so that a key is opened only when it must sign.
package keyring

import (
	"bytes"
	"cmp"
	"context"
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"github.com/sigstore/sigstore/pkg/signature/kms"
	"golang.org/x/term"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/text"

	"github.com/provgate/provgate/internal/filetree"
)

// PassphraseVariable opens encrypted keys where there is no terminal to ask on.
const PassphraseVariable = "PROVGATE_KEY_PASSPHRASE"

// A Key is a crypto.Signer that is opened when it first signs.
type Key struct {
	Name   string
	public ed25519.PublicKey
	open   func() (crypto.Signer, error)
}

// Public implements crypto.Signer.
func (k *Key) Public() crypto.PublicKey { return k.public }

// Sign implements crypto.Signer.
func (k *Key) Sign(random io.Reader, message []byte, options crypto.SignerOpts) ([]byte, error) {
	signer, err := k.open()
	if err != nil {
		return nil, err
	}
	signature, err := signer.Sign(random, message, options)
	if err == nil && !ed25519.Verify(k.public, message, signature) {
		err = fmt.Errorf("the key %s is not the one that its .pub file says", k.Name)
	}
	return signature, err
}

func publicFile(file string) string { return strings.TrimSuffix(file, ".key") + ".pub" }

// Create writes a new key, or a reference to the one at a KMS URI. It never replaces a file.
func Create(file, uri string, encrypt bool) (*Key, error) {
	if _, err := os.Lstat(file); !errors.Is(err, fs.ErrNotExist) {
		return nil, problem.Fail("%s exists already", file).Hint("choose another name")
	}
	content := []byte(uri + "\n")
	var signer crypto.Signer
	var err error
	if uri != "" {
		signer, err = openService(uri)
	} else if _, signer, err = ed25519.GenerateKey(rand.Reader); err == nil && encrypt {
		content, err = cryptoutils.MarshalPrivateKeyToEncryptedDER(signer, passphrase(file))
		content = cryptoutils.PEMEncode(cryptoutils.EncryptedSigstorePrivateKeyPEMType, content)
	} else if err == nil {
		content, err = cryptoutils.MarshalPrivateKeyToPEM(signer)
	}
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(durable.WriteFile(publicFile(file), []byte(Format(signer.Public())+"\n"), 0o644),
		durable.WriteFile(file, content, 0o600)); err != nil {
		return nil, err
	}
	return Open(file)
}

// Open reads a key's file, or takes a KMS URI.
func Open(file string) (*Key, error) {
	content := []byte(file)
	if !strings.Contains(file, "://") {
		var err error
		if content, err = os.ReadFile(file); err != nil {
			return nil, err
		}
	}
	content = bytes.TrimSpace(text.UTF8(content))
	k := &Key{Name: strings.TrimSuffix(filepath.Base(file), ".key"), open: sync.OnceValues(func() (crypto.Signer, error) {
		if !bytes.HasPrefix(content, []byte("-----")) && bytes.Contains(content, []byte("://")) {
			return openService(string(content))
		}
		parsed, err := cryptoutils.UnmarshalPEMToPrivateKey(content, passphrase(file))
		if key, ok := parsed.(ed25519.PrivateKey); ok {
			return key, nil
		}
		failure := problem.Fail("%s cannot be opened as an Ed25519 key: %w", file, cmp.Or(err, errors.New("it is of another kind")))
		if bytes.Contains(content, []byte("ENCRYPTED")) {
			failure = failure.Hint("check the passphrase, which comes from the terminal or $%s", PassphraseVariable)
		}
		return nil, failure
	})}
	// An unencrypted key speaks for itself.
	public, err := ParsePublic(publicFile(file))
	if err != nil || bytes.HasPrefix(content, []byte("-----BEGIN PRIVATE KEY")) {
		signer, err := k.open()
		if err != nil {
			return nil, err
		}
		public = signer.Public()
	}
	k.public = public.(ed25519.PublicKey)
	return k, nil
}

func passphrase(file string) cryptoutils.PassFunc {
	return func(confirm bool) ([]byte, error) {
		if given := os.Getenv(PassphraseVariable); given != "" {
			return []byte(given), nil
		}
		if !term.IsTerminal(int(os.Stdin.Fd())) {
			return nil, fmt.Errorf("there is no terminal to ask for its passphrase on, and %s is not set", PassphraseVariable)
		}
		fmt.Fprintf(os.Stderr, "%s\n", text.Line(file))
		return cryptoutils.GetPasswordFromStdIn(confirm)
	}
}

type service struct {
	kms.SignerVerifier
	public ed25519.PublicKey
}

// openService starts sigstore-kms-SCHEME from PATH, so no vendor's code is linked.
func openService(uri string) (crypto.Signer, error) {
	remote, err := kms.Get(context.Background(), uri, crypto.Hash(0))
	if err != nil {
		scheme, _, _ := strings.Cut(uri, "://")
		return nil, problem.Fail("%w", err).Hint("put the plugin sigstore-kms-%s on PATH", scheme)
	}
	public, err := remote.PublicKey()
	if key, ok := public.(ed25519.PublicKey); ok {
		return service{remote, key}, nil
	}
	return nil, fmt.Errorf("%s gave no Ed25519 key: %w", uri, cmp.Or(err, errors.New("it is of another kind")))
}

func (s service) Public() crypto.PublicKey { return s.public }

func (s service) Sign(_ io.Reader, message []byte, _ crypto.SignerOpts) ([]byte, error) {
	return s.SignMessage(bytes.NewReader(message))
}

// A Ring is the keys that a user has at hand.
type Ring struct {
	// Dir holds those that trust key has made. Named are the files and KMS URIs that flags and $PROVGATE_KEYS name.
	Dir   string
	Named []string
}

// NewRing takes the keys in dir, those that are given, and those in $PROVGATE_KEYS.
func NewRing(dir string, given []string) Ring {
	ring := Ring{Dir: dir}
	for _, key := range slices.Concat(given, strings.FieldsFunc(os.Getenv("PROVGATE_KEYS"), func(r rune) bool { return r == ',' })) {
		ring.Named = append(ring.Named, filetree.Absolute(key))
	}
	return ring
}

// List opens the keys in Dir, and then the named ones.
func (r Ring) List() (keys []*Key, err error) {
	var files []string
	entries, _ := os.ReadDir(r.Dir) // a member has none
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".key" {
			files = append(files, filepath.Join(r.Dir, entry.Name()))
		}
	}
	for _, file := range append(files, r.Named...) {
		key, err := Open(file)
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	return keys, nil
}

// Signers is List for whoever only signs.
func (r Ring) Signers() (signers []crypto.Signer, err error) {
	keys, err := r.List()
	for _, key := range keys {
		signers = append(signers, key)
	}
	return signers, err
}
