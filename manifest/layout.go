package manifest

import (
	"crypto"
	"crypto/ed25519"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	intoto "github.com/in-toto/in-toto-golang/in_toto"

	"github.com/provgate/provgate/internal/metablock"
)

const (
	approveStep = "approve"
	productName = "manifest.json"
)

// A Layout is a verified in-toto layout: who may approve, and how many must.
type Layout struct {
	signed    intoto.Layout
	approvers []crypto.PublicKey
}

// SignLayout returns a layout that requires threshold of the approvers, signed
// with the policy key. Keys are Ed25519.
func SignLayout(approvers []crypto.PublicKey, threshold int, expires time.Time, policy crypto.Signer) ([]byte, error) {
	keys, ids, err := metablock.Keys(approvers)
	if err != nil {
		return nil, err
	}
	step := intoto.Step{
		Type: "step", Threshold: threshold, PubKeys: ids, ExpectedCommand: []string{},
		SupplyChainItem: intoto.SupplyChainItem{
			Name:              approveStep,
			ExpectedMaterials: [][]string{{"DISALLOW", "*"}},
			ExpectedProducts:  [][]string{{"REQUIRE", productName}, {"CREATE", productName}, {"DISALLOW", "*"}},
		},
	}
	return metablock.Sign(intoto.Layout{
		Type: "layout", Steps: []intoto.Step{step}, Inspect: []intoto.Inspection{}, Keys: keys,
		Expires: expires.UTC().Format(intoto.ISO8601DateSchema),
		Readme:  "A provgate manifest counts once enough approvers have signed its bytes.",
	}, policy)
}

// SignLink returns approver's approval of an encoded manifest, as one line of JSON.
func SignLink(encoded []byte, approver crypto.Signer) ([]byte, error) {
	return metablock.Sign(intoto.Link{
		Type: "link", Name: approveStep, Command: []string{},
		Materials:  map[string]intoto.HashObj{},
		Products:   map[string]intoto.HashObj{productName: {"sha256": Sum(encoded).Hex()}},
		ByProducts: map[string]any{}, Environment: map[string]any{},
	}, approver)
}

// VerifyLayout checks that every policy key signed raw and that it is usable at now.
func VerifyLayout(raw []byte, policyKeys []crypto.PublicKey, now time.Time) (*Layout, error) {
	block, signed, err := metablock.Read[intoto.Layout](raw)
	if err != nil {
		return nil, fmt.Errorf("%w the layout: %w", ErrRefused, err)
	}
	keys, _, err := metablock.Keys(policyKeys)
	if err != nil {
		return nil, err
	}
	if err := intoto.VerifyLayoutSignatures(block, keys); err != nil {
		return nil, fmt.Errorf("%w the layout: the policy key did not sign it: %w", ErrRefused, err)
	}
	// An inspection is a command for the verifier to run, and a threshold of 0 approves anything.
	if len(signed.Inspect) > 0 || len(signed.Steps) != 1 || signed.Steps[0].Name != approveStep || signed.Steps[0].Threshold < 1 {
		return nil, fmt.Errorf("%w the layout: it must have only the step %q, a threshold, and no inspections", ErrRefused, approveStep)
	}
	if expires, err := time.Parse(time.RFC3339, signed.Expires); err != nil || now.After(expires) {
		return nil, fmt.Errorf("the layout expired at %s", signed.Expires)
	}
	layout := &Layout{signed: signed}
	for _, id := range signed.Steps[0].PubKeys {
		public, err := hex.DecodeString(signed.Keys[id].KeyVal.Public)
		if err != nil || len(public) != ed25519.PublicKeySize {
			return nil, fmt.Errorf("%w the layout: approver %.8s has no Ed25519 key", ErrRefused, id)
		}
		layout.approvers = append(layout.approvers, ed25519.PublicKey(public))
	}
	return layout, nil
}

// Approvers returns the keys that may approve and how many of them must. The zero Layout has none, and needs one.
func (l *Layout) Approvers() (keys []crypto.PublicKey, threshold int) {
	if len(l.signed.Steps) == 0 {
		return nil, 1
	}
	return slices.Clone(l.approvers), l.signed.Steps[0].Threshold
}
