// Package metablock signs and reads in-toto's classic envelope, with Ed25519 keys.
//
// [Sign] wraps a layout or a link, and [Read] unwraps one without verifying it. The in-toto library wants files and a
// private key's bytes; these work in memory, and with encrypted or remote keys too.
package metablock

import (
	"bytes"
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"errors"

	intoto "github.com/in-toto/in-toto-golang/in_toto"
)

// Key returns a public key as a layout lists it.
func Key(public crypto.PublicKey) (key intoto.Key, err error) {
	if _, ok := public.(ed25519.PublicKey); !ok {
		return key, errors.New("the keys of layouts and links must be Ed25519")
	}
	der, err := x509.MarshalPKIXPublicKey(public)
	if err != nil {
		return key, err
	}
	return key, key.LoadKeyReaderDefaults(bytes.NewReader(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})))
}

// Sign signs through crypto.Signer, because Metablock.Sign wants the private key's bytes.
func Sign(signed any, signer crypto.Signer) ([]byte, error) {
	key, err := Key(signer.Public())
	if err != nil {
		return nil, err
	}
	block := intoto.Metablock{Signed: signed}
	canonical, err := block.GetSignableRepresentation()
	if err != nil {
		return nil, err
	}
	signature, err := signer.Sign(rand.Reader, canonical, crypto.Hash(0))
	if err != nil {
		return nil, err
	}
	block.Signatures = []intoto.Signature{{KeyID: key.KeyID, Sig: hex.EncodeToString(signature)}}
	return json.Marshal(block)
}

// Read fixes the payload's type, so a sublayout cannot pose as a link.
func Read[T intoto.Layout | intoto.Link](raw []byte) (*intoto.Metablock, T, error) {
	var block struct {
		Signed     T                  `json:"signed"`
		Signatures []intoto.Signature `json:"signatures"`
	}
	err := json.Unmarshal(raw, &block)
	return &intoto.Metablock{Signed: block.Signed, Signatures: block.Signatures}, block.Signed, err
}

// Keys returns public keys as a layout lists them, with their IDs in the same order.
func Keys(publics []crypto.PublicKey) (keys map[string]intoto.Key, ids []string, err error) {
	keys = map[string]intoto.Key{}

	for _, public := range publics {
		key, err := Key(public)
		if err != nil {
			return nil, nil, err
		}
		keys[key.KeyID] = key
		ids = append(ids, key.KeyID)
	}
	return keys, ids, nil
}
