package trust

import (
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/json"

	"github.com/provgate/provgate/manifest"
)

// noteContext starts all that SignNote signs, so that no such signature can pass for a link's or a section's. Those sign JSON.
const noteContext = "provgate note v1\n"

// soleSigner returns one approver key. A mirror counts as one approver, however many keys lie within its reach.
func soleSigner(r *Repository) (crypto.Signer, error) {
	approvers, _ := r.approvers()
	signers, err := r.atHand(approverKey, Holder{approvers, 1})
	if err != nil {
		return nil, err
	}
	return signers[0], nil
}

// Powers say what the keys at hand let a mirror do.
type Powers struct {
	Signs, Publishes bool
	// Missing counts the signatures that an approval needs beside the mirror's.
	Missing int
}

// PowersOf reads the keys at hand.
func PowersOf(r *Repository) Powers {
	_, threshold := r.approvers()
	_, err := soleSigner(r)
	return Powers{Signs: err == nil, Publishes: canPublish(r), Missing: threshold - 1}
}

// SignOnce returns a proposal for m with one approver's signature. It publishes nothing.
func SignOnce(r *Repository, m *manifest.Manifest) ([]byte, error) {
	signer, err := soleSigner(r)
	if err != nil {
		return nil, err
	}
	encoded, err := m.Encode()
	if err != nil {
		return nil, err
	}
	link, err := manifest.SignLink(encoded, signer)
	if err != nil {
		return nil, err
	}
	return json.Marshal(proposal{Version: proposalVersion, Manifest: string(encoded), Links: []string{string(link)}})
}

// SignNote signs what a mirror leaves for its replicas in a place that others can write to.
func SignNote(r *Repository, note string) ([]byte, error) {
	signer, err := soleSigner(r)
	if err != nil {
		return nil, err
	}
	return signer.Sign(rand.Reader, []byte(noteContext+note), crypto.Hash(0))
}

// IsOwnNote reports whether SignNote made a signature with the key that is at hand here. Another approver's word does not count.
func IsOwnNote(r *Repository, note string, signature []byte) bool {
	signer, err := soleSigner(r)
	if err != nil {
		return false
	}
	public, isEd25519 := signer.Public().(ed25519.PublicKey)
	return isEd25519 && ed25519.Verify(public, []byte(noteContext+note), signature)
}
