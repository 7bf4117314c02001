// Command sigstore-kms-test is a Sigstore KMS plugin whose keys derive from their URIs.
package main

import (
	"context"
	"crypto"
	"crypto/ed25519"
	"crypto/sha256"
	"errors"
	"os"

	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/kms/cliplugin/handler"
)

type service struct {
	*signature.ED25519SignerVerifier
}

func (service) CreateKey(context.Context, string) (crypto.PublicKey, error) {
	return nil, errors.ErrUnsupported
}

func (service) CryptoSigner(context.Context, func(error)) (crypto.Signer, crypto.SignerOpts, error) {
	return nil, nil, errors.ErrUnsupported
}

func (service) SupportedAlgorithms() []string { return []string{"ed25519"} }
func (service) DefaultAlgorithm() string      { return "ed25519" }

func main() {
	args, err := handler.GetPluginArgs(os.Args)
	if err != nil {
		panic(err)
	}
	seed := sha256.Sum256([]byte(args.InitOptions.KeyResourceID))
	key, err := signature.LoadED25519SignerVerifier(ed25519.NewKeyFromSeed(seed[:]))
	if err != nil {
		panic(err)
	}
	if _, err := handler.Dispatch(os.Stdout, os.Stdin, args, service{key}); err != nil {
		os.Exit(1)
	}
}
