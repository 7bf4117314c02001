package trust

import (
	"crypto"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/secure-systems-lab/go-securesystemslib/cjson"
	"github.com/theupdateframework/go-tuf/v2/metadata"

	"github.com/provgate/provgate/internal/keyring"
	"github.com/provgate/provgate/internal/problem"
)

// ErrNoKey matches the failure to sign for want of a key.
var ErrNoKey = errors.New("is not at hand")

// atHand returns those of a holder's keys that can sign here, and an error if they are too few.
func (f *folder) atHand(which role, holder Holder) (signers []crypto.Signer, err error) {
	keys, err := f.keys()
	if err != nil {
		return nil, err
	}
	taken := map[string]bool{} // one key may be at hand under two names
	for _, key := range keys {
		if id := keyring.ID(key.Public()); holder.has(key.Public()) && !taken[id] {
			taken[id] = true
			signers = append(signers, key)
		}
	}
	switch _, noFile := os.Stat(keyPath(f.dir, which)); {
	case len(signers) >= max(holder.Threshold, 1):
		return signers, nil
	case f.team != nil && holder.Threshold > 1:
		return signers, problem.Refuse("to sign: it takes %d of the team's %s keys, and one of those %w",
			holder.Threshold, which, ErrNoKey).Hint("name each with --key")
	case f.team != nil:
		return signers, problem.Refuse("to sign: the team's %s key %w", which, ErrNoKey).
			Hint("ask somebody who has one; provgate trust status shows your keys")
	case noFile == nil:
		return signers, problem.Refuse("to sign with %s: it is not this repository's %s key", keyPath(f.dir, which), which)
	}
	return signers, fmt.Errorf("the %s key %w", which, ErrNoKey)
}

// signers returns the keys with which a section is signed: its holders and, during a rotation, those whom they replace.
func (d *draft) signers(section string) ([]crypto.Signer, error) {
	which := roleOf(section)
	holder := d.next.of(which)
	if which == approverKey {
		holder.Threshold = 1 // any one of them may revoke
	}
	signers, err := d.atHand(which, holder)
	if which == approverKey && errors.Is(err, ErrNoKey) {
		if admins, adminErr := d.atHand(policyKey, d.next.of(policyKey)); adminErr == nil {
			return admins, nil
		}
	}
	if err != nil || which == approverKey || len(d.holders) == 0 || holder.same(d.holders.of(which)) {
		return signers, err
	}
	before, err := d.atHand(which, d.holders.of(which))
	if err != nil && which == rootKey {
		return nil, err // only the old root can vouch for a new one
	}
	return append(signers, slices.DeleteFunc(before, func(key crypto.Signer) bool { return holder.has(key.Public()) })...), nil
}

func sign[T metadata.Roles](d *draft, name string, section *metadata.Metadata[T]) ([]byte, error) {
	signers, err := d.signers(name)
	if err != nil {
		return nil, err
	}
	return signWith(section, signers...)
}

// signWith goes through crypto.Signer, which is all that an encrypted or remote key is.
func signWith[T metadata.Roles](section *metadata.Metadata[T], signers ...crypto.Signer) ([]byte, error) {
	payload, err := cjson.EncodeCanonical(section.Signed)
	if err != nil {
		return nil, err
	}
	section.ClearSignatures()
	for _, signer := range signers {
		signature, err := signer.Sign(rand.Reader, payload, crypto.Hash(0))
		if err != nil {
			return nil, err
		}
		_, ids := listing(signer.Public())
		section.Signatures = append(section.Signatures, metadata.Signature{KeyID: ids[0], Signature: signature})
	}
	return section.ToBytes(false)
}
