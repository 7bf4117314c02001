package trust

import (
	"bytes"
	"crypto"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	intoto "github.com/in-toto/in-toto-golang/in_toto"
	"github.com/theupdateframework/go-tuf/v2/metadata"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/metablock"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/manifest"
)

const proposalVersion = 1

// Pending is the error of an approval or revocation that others must finish. It matches manifest.ErrRefused.
type Pending struct {
	// Proposal is the file to pass on: to Countersign while signatures are Missing, and then to Publish.
	Proposal []byte
	Missing  int
}

func (p *Pending) Error() string {
	if p.Missing > 0 {
		return "it needs the signature of " + text.Count(p.Missing, "more approver")
	}
	return "it is signed, and needs somebody who can publish"
}

// Is makes a pending change a refusal.
func (p *Pending) Is(target error) bool { return target == manifest.ErrRefused }

// A proposal holds a manifest with its links, or the next revocations with the signed section that lists them.
type proposal struct {
	Version     int      `json:"version"`
	Manifest    string   `json:"manifest,omitzero"`
	Links       []string `json:"links,omitempty"`
	Revocations string   `json:"revocations,omitzero"`
	Role        string   `json:"role,omitzero"`
	// Rebuilds are the links that the manifest's rebuilt evidence rests on, for its signers to verify. They are not published.
	Rebuilds []string `json:"rebuilds,omitempty"`
}

func (p proposal) pending(missing int) error { return &Pending{p.encode(), missing} }

func (p proposal) encode() []byte {
	p.Version = proposalVersion
	encoded, _ := json.MarshalIndent(p, "", "  ") // plain values
	return append(encoded, '\n')
}

func parseProposal(raw []byte) (p proposal, err error) {
	raw = text.TrimBOM(raw)
	if err := durable.CheckVersion("the proposal", raw, proposalVersion); err != nil {
		return p, err
	}
	if err := json.Unmarshal(raw, &p); err != nil {
		return p, fmt.Errorf("it is no proposal: %w", err)
	}
	if p.Version != proposalVersion || (p.Manifest == "") == (p.Role == "") {
		return p, errors.New("it is no proposal: it must have a version, and a manifest or revocations")
	}
	return p, nil
}

// Proposed returns the manifest in a proposal, which nobody need have checked. It is nil for revocations.
func Proposed(raw []byte) (*manifest.Manifest, error) {
	p, err := parseProposal(raw)
	if err != nil || p.Manifest == "" {
		return nil, err
	}
	return manifest.Decode([]byte(p.Manifest))
}

// Carry adds the links of rebuilds to the proposal.
func (p *Pending) Carry(links []string) error {
	opened, err := parseProposal(p.Proposal)
	if err != nil {
		return err
	}
	opened.Rebuilds = links
	p.Proposal = opened.encode()
	return nil
}

// CarriedRebuilds returns those links. Nobody has verified them.
func CarriedRebuilds(raw []byte) []string {
	p, _ := parseProposal(raw) // what is no proposal carries none
	return p.Rebuilds
}

// Approve signs m with the approver keys at hand and publishes it. In a team, the error may be a [*Pending].
func (r *Repository) Approve(m *manifest.Manifest) (*Repository, error) {
	encoded, err := m.Encode()
	if err != nil {
		return nil, err
	}
	p, err := endorse(r, proposal{Manifest: string(encoded)}, false)
	if err != nil {
		return nil, err
	}
	// Its facts were established just now, so it may replace whatever is there.
	next, err := r.publish(p.applyManifest)
	if err == nil && r.team == nil {
		_, _ = noteContents(next, m.Key) // a revocation makes up for any that are missing
	}
	return next, err
}

// Countersign is Approve for the manifest in a proposal. It takes an approver's key.
func (r *Repository) Countersign(raw []byte) (*Repository, error) {
	p, err := parseProposal(raw)
	if err != nil {
		return nil, err
	}
	if p, err = endorse(r, p, true); err != nil {
		return nil, err
	}
	return r.publish(p.apply)
}

// endorse adds the signatures of the keys at hand. Unless the proposal can then be published from here, the error is a [*Pending].
func endorse(r *Repository, p proposal, needsKey bool) (proposal, error) {
	approvers, threshold := r.approvers()
	signers, err := r.atHand(approverKey, Holder{approvers, 1})
	if err != nil && (needsKey || r.team == nil || !errors.Is(err, ErrNoKey)) {
		return p, err
	}
	for _, signer := range signers {
		link, err := manifest.SignLink([]byte(p.Manifest), signer)
		if err != nil {
			return p, err
		}
		p.Links = append(p.Links, string(link))
	}
	p.Links, _ = p.linksOf(approvers)
	if len(p.Links) < threshold || !canPublish(r) {
		return p, p.pending(max(threshold-len(p.Links), 0))
	}
	return p, nil
}

// linksOf returns one link for each approver who has signed the manifest, and their key IDs. It only counts: apply has them verified.
func (p proposal) linksOf(approvers []crypto.PublicKey) (links, signers []string) {
	digest := manifest.Sum([]byte(p.Manifest)).Hex()
	keys, ids, _ := metablock.Keys(approvers) // a layout has only Ed25519 keys
	bySigner := map[string]string{}
	for _, raw := range p.Links {
		block, link, err := metablock.Read[intoto.Link]([]byte(raw))
		if err != nil || link.Products[manifestFile]["sha256"] != digest {
			continue
		}
		for _, signature := range block.Signatures {
			// Anybody can add to a copy of a link what would make publishing fail, so it is written anew with only what was verified.
			alone := intoto.Metablock{Signed: link, Signatures: []intoto.Signature{{KeyID: signature.KeyID, Sig: signature.Sig}}}
			if key, known := keys[signature.KeyID]; known && alone.VerifySignature(key) == nil {
				encoded, _ := json.Marshal(alone) // it was read from JSON
				bySigner[signature.KeyID] = string(encoded)
			}
		}
	}
	for _, id := range ids {
		if link, signed := bySigner[id]; signed {
			links = append(links, link)
			signers = append(signers, id)
		}
	}
	return links, signers
}

func canPublish(r *Repository) bool {
	if r.team == nil {
		return true
	}
	s, err := r.state()
	if err == nil {
		_, err = r.atHand(onlineKey, s.holders.of(onlineKey))
	}
	return err == nil && r.writable() == nil
}

// Publish takes proposals that have all their signatures, by name, and the online key. It publishes all or none.
func (r *Repository) Publish(proposals map[string][]byte) (*Repository, error) {
	return r.publish(func(d *draft) error {
		for _, name := range slices.Sorted(maps.Keys(proposals)) {
			p, err := parseProposal(proposals[name])
			if err == nil {
				err = p.apply(d)
			}
			if err != nil {
				return problem.Fail("%s: %w", name, err)
			}
		}
		return nil
	})
}

var errStale = problem.Refuse("the proposal: the revocations have changed since it was signed").
	Hint("have its approver give the command again")

// apply checks a proposal as a follower will, so that nothing is published that would lock them out.
func (p proposal) apply(d *draft) error {
	if p.Manifest == "" {
		return p.applyRevocations(d)
	}
	proposed, err := manifest.Decode([]byte(p.Manifest))
	if err != nil {
		return err
	}
	if err := d.checkNewest(proposed); err != nil {
		return err
	}
	return p.applyManifest(d)
}

// CheckNewest refuses a proposed manifest if a later one has been approved under its key.
func (r *Repository) CheckNewest(proposed *manifest.Manifest) error {
	s, err := r.state()
	if err != nil {
		return err
	}
	return newDraft(s).checkNewest(proposed)
}

func (d *draft) checkNewest(proposed *manifest.Manifest) error {
	name := approvalTarget(proposed.Key)
	bin, err := d.binOf(proposed.Key)
	if err != nil {
		return err
	}
	stored, err := d.drafted(bin, name)
	if errors.Is(err, ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	lines := slices.Collect(bytes.Lines(stored))
	if len(lines) == 0 {
		return nil
	}
	// One that no longer verifies holds nothing back: its approver may have been removed for what they signed.
	current, err := manifest.Verify(lines[0], lines[1:], d.layout, time.Time{})
	if err == nil && current.Summary().Created.After(proposed.Created) {
		return problem.Refuse("the proposal for %s: a newer approval has been published since it was made", proposed.Name).
			Hint("if it is still wanted, have it proposed again")
	}
	return nil
}

// drafted is target, but knows what the draft has set so far.
func (d *draft) drafted(sectionName, name string) ([]byte, error) {
	if section := d.changed[sectionName]; section != nil && section.Signed.Targets[name] != nil {
		if content := d.files[targetPath(name, section.Signed.Targets[name])]; content != nil {
			return content, nil
		}
	}
	return d.target(sectionName, name)
}

func (p proposal) applyManifest(d *draft) error {
	var links [][]byte
	stored := []byte(p.Manifest)
	for _, link := range p.Links {
		links = append(links, []byte(link))
		stored = append(stored, link+"\n"...)
	}
	verified, err := manifest.Verify([]byte(p.Manifest), links, d.layout, time.Time{})
	if err != nil {
		return err
	}
	if bytes.Count(stored, []byte("\n")) != 1+len(links) {
		return errors.New("the proposal's parts are not one line each")
	}
	return d.setApproval(verified.Summary(), stored)
}

// A lineage is signed with proposed revocations that skip a version, so that they cannot replace later ones.
type lineage struct {
	Replaces int64 `json:"replaces"`
}

func (p proposal) applyRevocations(d *draft) error {
	next, err := metadata.Targets().FromBytes([]byte(p.Role))
	if err == nil {
		err = d.trusted.Targets[metadata.TARGETS].VerifyDelegate(revocationsSection, next)
	}
	if err != nil || next.Signed.Targets[revocationsTarget] == nil ||
		next.Signed.Targets[revocationsTarget].VerifyLengthHashes([]byte(p.Revocations)) != nil {
		return problem.Refuse("the proposal: no approver has signed those revocations")
	}
	if _, err := policy.ParseRevocations([]byte(p.Revocations)); err != nil {
		return err
	}
	base := lineage{Replaces: next.Signed.Version - 1}
	if custom := next.Signed.Targets[revocationsTarget].Custom; custom != nil && json.Unmarshal(*custom, &base) != nil {
		return errors.New("the proposal does not say which revocations it replaces")
	}
	if d.signed[revocationsSection] != nil || base.Replaces != d.trusted.Targets[revocationsSection].Signed.Version ||
		next.Signed.Version <= base.Replaces || next.Signed.IsExpired(time.Now()) {
		return errStale
	}
	d.changed[revocationsSection] = next
	d.signed[revocationsSection] = []byte(p.Role)
	d.files[targetPath(revocationsTarget, next.Signed.Targets[revocationsTarget])] = []byte(p.Revocations)
	return nil
}

// proposeRevocations signs the section as it has been edited, for somebody else to publish.
func (d *draft) proposeRevocations(encoded []byte) error {
	section := d.changed[revocationsSection]
	section.Signed.Expires = expiry(time.Now(), sectionLife)
	// A publisher that was interrupted may have taken the next version, and the one who publishes this cannot choose another.
	base, _ := json.Marshal(lineage{section.Signed.Version - 1}) // plain values
	for range maxRaces {
		if _, _, err := d.fetch(sectionFile(section.Signed.Version, revocationsSection), maxMetadata); err != nil {
			break
		}
		section.Signed.Version++
		section.Signed.Targets[revocationsTarget].Custom = (*json.RawMessage)(&base)
	}
	signed, err := sign(d, revocationsSection, section)
	if err != nil {
		return err
	}
	return proposal{Revocations: string(encoded), Role: string(signed)}.pending(0)
}
