package trust

import (
	"bytes"
	"crypto/ed25519"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/theupdateframework/go-tuf/v2/metadata"

	"github.com/provgate/provgate/internal/keyring"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/unsigned"
	"github.com/provgate/provgate/manifest"
)

// An approval is stored as JSON Lines: the manifest, then one link per approver.
const approvalSuffix = ".jsonl"

// manifestFile is the product that a link names.
const manifestFile = "manifest.json"

func approvalTarget(key string) string { return manifestsSection + "/" + key + approvalSuffix }

// Manifest returns the manifest with the given key, if it is approved and the
// current policy and revocations accept every package in it.
func (r *Repository) Manifest(key string) (*manifest.Verified, error) {
	verified, err := approvalOrCover(r, key)
	if err != nil {
		return nil, err
	}
	if err := accept(r, verified); err != nil {
		return nil, err
	}
	r.expires.advance(verified.Summary().Expires)
	return verified, nil
}

// Standing returns the manifest with the given key, if it is approved, unexpired and not itself revoked.
// Whoever uses one of its packages must still put that through [Repository.Check].
func Standing(r *Repository, key string) (*manifest.Verified, error) {
	verified, err := approvalOrCover(r, key)
	if err != nil {
		return nil, err
	}
	return unlessRevoked(r, verified)
}

// Usable returns a manifest with those of its packages that may be handed out. Where the policy approves packages and
// not lockfiles, one that is refused takes no other with it.
func Usable(r *Repository, key string) (*manifest.Verified, []manifest.Package, error) {
	signed, err := r.rules.policy()
	if err != nil {
		return nil, nil, err
	}
	verified, err := r.Manifest(key)
	inPart := problem.Refused(err) && signed.Approval.Reuse.Packages
	if inPart {
		verified, err = Standing(r, key)
	}
	if err != nil {
		return nil, nil, err
	}
	packages, err := verified.Packages()
	return verified, slices.DeleteFunc(packages, func(p manifest.Package) bool { return inPart && r.Check(p) != nil }), err
}

// SignedStanding is Standing for a manifest that has signatures of its own. No cover rests on another.
func SignedStanding(r *Repository, key string) (*manifest.Verified, error) {
	verified, err := verifyApproval(r, key, r.now)
	if err != nil {
		return nil, err
	}
	return unlessRevoked(r, verified)
}

func unlessRevoked(r *Repository, verified *manifest.Verified) (*manifest.Verified, error) {
	revocations, err := r.rules.revocations()
	if err != nil {
		return nil, err
	}
	if err := revocations.Manifest(verified); err != nil {
		return nil, err
	}
	r.expires.advance(verified.Summary().Expires)
	return verified, nil
}

// Approved returns what was signed or covered under key, whether or not it is still
// acceptable. It is a record for reports and comparisons, and opens nothing.
func (r *Repository) Approved(key string) (*manifest.Manifest, error) {
	verified, err := Record(r, key)
	if err != nil {
		return nil, err
	}
	packages, err := verified.Packages()
	if err != nil {
		return nil, err
	}
	plan, err := verified.Plan()
	s := verified.Summary()
	return &manifest.Manifest{
		Key: s.Key, Name: s.Name, Ecosystem: s.Ecosystem, Created: s.Created, Expires: s.Expires,
		Packages: packages, Plan: plan,
	}, err
}

// Keys returns the key of every published manifest, with a digest that changes when it is approved anew.
func (r *Repository) Keys() (map[string]manifest.Digest, error) {
	s, err := r.state()
	if err != nil {
		return nil, err
	}
	return s.listed()
}

func (s *state) listed() (map[string]manifest.Digest, error) {
	listings, err := s.listings()
	keys := map[string]manifest.Digest{}
	for _, listing := range listings {
		keys[listing.Key] = listing.Digest
	}
	return keys, err
}

// Export returns, by file name, what in-toto-verify needs to check an approval
// independently: the manifest, its links, the layout and the policy key.
func Export(r *Repository, key string) (map[string][]byte, error) {
	encoded, links, err := readApproval(r, key)
	if err != nil {
		return nil, err
	}
	files, err := exportLayout(r, layoutTarget)
	if err != nil {
		return nil, err
	}
	files[manifestFile] = encoded
	for _, link := range links {
		var block struct{ Signatures []struct{ KeyID string } }
		if err := json.Unmarshal(link, &block); err != nil {
			return nil, err
		}
		for _, signature := range block.Signatures {
			files[path.Base(fmt.Sprintf("approve.%.8s.link", signature.KeyID))] = link
		}
	}
	return files, nil
}

// BuildLayout returns, by file name, the in-toto layout for builds and the policy key that signed it.
func BuildLayout(r *Repository) (map[string][]byte, error) {
	return exportLayout(r, buildLayoutTarget)
}

// exportLayout returns one of the layouts, under the name that in-toto expects, and the key that signed it.
func exportLayout(r *Repository, target string) (map[string][]byte, error) {
	s, err := r.state()
	if err != nil {
		return nil, err
	}
	layout, err := s.target(metadata.TARGETS, target)
	// in-toto reads PEM from version 2 on, and before that only its own form.
	public := s.layoutKey.(ed25519.PublicKey)
	ownForm, _ := json.Marshal(map[string]any{ // plain values
		"keytype": "ed25519", "scheme": "ed25519", "keyid_hash_algorithms": []string{"sha256", "sha512"},
		"keyval": map[string]string{"public": hex.EncodeToString(public)},
	})
	return map[string][]byte{layoutTarget: layout, "policy.pub": keyring.PEM(public), "policy.json": ownForm}, err
}

// verifyApproval checks the signatures on what is published under key. At the zero time nothing has expired.
func verifyApproval(r *Repository, key string, now time.Time) (*manifest.Verified, error) {
	paid, err := approvalReceipt(r, key)
	if err != nil {
		return nil, err
	}
	defer paid.save()
	read := paid.readers[approvalTarget(key)]
	if note := paid.Approval; r.Hurried && note != nil && note.Summary.Key == key && !now.After(note.Summary.Expires) {
		remembered := unsigned.Remembered(note.Summary, string(note.Digest), note.Approvers, func() ([]byte, error) {
			encoded, _, err := splitApproval(key, read)
			return encoded, err
		})
		return r.recent.share(remembered.(*manifest.Verified)), nil
	}
	encoded, links, err := splitApproval(key, read)
	if err != nil {
		return nil, err
	}
	layout, err := r.layout()
	if err != nil {
		return nil, err
	}
	verified, err := manifest.Verify(encoded, links, layout, now)
	if err != nil {
		return nil, err
	}
	// The online key chooses which file stands under a key, so the key inside the signed manifest must agree.
	if signed := verified.Summary().Key; signed != key {
		return nil, problem.Refuse("the manifest published as %s: it was approved as %s", key, signed)
	}
	// The receipt may be that of a newer state than r, whose layout can have other approvers.
	if r.Hurried && paid.Files[timestampFile] == r.timestamp {
		paid.Approval = noteOf(verified)
		paid.unsaved = true
	}
	return r.recent.share(verified), nil
}

func readApproval(r *Repository, key string) (encoded []byte, links [][]byte, err error) {
	return splitApproval(key, func() ([]byte, error) { return approvalBytes(r, key) })
}

func splitApproval(key string, read reader) (encoded []byte, links [][]byte, err error) {
	raw, err := read()
	if err != nil {
		return nil, nil, err
	}
	lines := slices.Collect(bytes.Lines(raw))
	if len(lines) == 0 {
		return nil, nil, problem.Refuse("the manifest published as %s: it is empty", key)
	}
	return lines[0], lines[1:], nil
}

// approvalBytes returns the file that is published under key.
func approvalBytes(r *Repository, key string) ([]byte, error) {
	paid, err := approvalReceipt(r, key)
	if err != nil {
		return nil, err
	}
	return paid.readers[approvalTarget(key)]()
}

// approvalReceipt returns the receipt for that file. It makes one if need be, so that the next run need not read the bins.
func approvalReceipt(r *Repository, key string) (*receipt, error) {
	name := approvalTarget(key)
	if paid := redeem(r.folder, key, r.now); paid != nil && paid.Files[timestampFile] == r.timestamp && paid.readers[name] != nil {
		return paid, nil
	}
	s, err := r.state()
	if err != nil {
		return nil, err
	}
	binName, err := s.binOf(key)
	if err != nil {
		return nil, err
	}
	raw, err := s.target(binName, name)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.readMu.Lock()
	defer s.readMu.Unlock()
	parent := s.trusted.Targets[manifestsSection].Signed
	bin := s.trusted.Targets[binName].Signed
	paid := newReceipt(r.folder, key, parent.Expires, bin.Expires)
	paid.readers[name] = readerOf(raw)
	paid.Targets[name] = targetPath(name, bin.Targets[name])
	for _, file := range []string{
		timestampFile, sectionFile(parent.Version, manifestsSection), sectionFile(bin.Version, binName),
		paid.Targets[name],
	} {
		paid.Files[file] = s.read[file]
	}
	paid.save()
	return paid, nil
}

func (s *state) bins() (*metadata.SuccinctRoles, error) {
	section, err := s.section(manifestsSection)
	if err != nil {
		return nil, err
	}
	if d := section.Signed.Delegations; d != nil && d.SuccinctRoles != nil && d.SuccinctRoles.BitLength <= maxBits {
		return d.SuccinctRoles, nil
	}
	return nil, problem.Refuse("the trust repository: its %s role has no bins", manifestsSection)
}

func (s *state) binOf(key string) (string, error) {
	bins, err := s.bins()
	if err != nil {
		return "", err
	}
	return bins.GetRolesForTarget(approvalTarget(key))[0].Name, nil
}
