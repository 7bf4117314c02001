package trust

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/theupdateframework/go-tuf/v2/metadata"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/manifest"
)

// Unlink takes a proposal apart, since a queue keeps each link by itself.
func Unlink(raw []byte) (bare []byte, links [][]byte, err error) {
	p, err := parseProposal(raw)
	if err != nil {
		return nil, nil, err
	}
	for _, link := range p.Links {
		links = append(links, []byte(link))
	}
	p.Links = nil
	bare, err = json.Marshal(p)
	return bare, links, err
}

// An Assessment says how far a proposal has come.
type Assessment struct {
	// Proposal has those of the links that count, and Links lists them.
	Proposal []byte
	Links    []string
	// Manifest is nil for revocations, which revoke Adds and no longer revoke Lifts. Nobody need have checked it.
	Manifest    *manifest.Manifest
	Adds, Lifts []string
	Created     time.Time
	// Signers are the approvers who have signed a manifest, as in-toto key IDs. Missing counts those who must still.
	Signers []string
	Missing int
	// Settled says that the repository has what it asks for, or something newer.
	Settled bool
	// Obstacle is set if it is not settled, and can never be published.
	Obstacle error
}

// ErrNoProposal matches the error for what no honest provgate has written.
var ErrNoProposal = errors.New("it is no proposal")

// Assess verifies a proposal's signatures. It passes over any link that is no approver's, or is for other bytes.
func Assess(r *Repository, bare []byte, links [][]byte) (a Assessment, err error) {
	p, err := parseProposal(bare)
	if err != nil {
		return a, errors.Join(ErrNoProposal, err)
	}
	if p.Manifest == "" {
		return assessRevocations(r, p)
	}
	if a.Manifest, err = manifest.Decode([]byte(p.Manifest)); err != nil {
		return a, errors.Join(ErrNoProposal, err)
	}
	p.Links = nil
	for _, link := range links {
		p.Links = append(p.Links, string(link))
	}
	approvers, threshold := r.approvers()
	p.Links, a.Signers = p.linksOf(approvers)
	a.Links = p.Links
	a.Missing = max(threshold-len(p.Links), 0)
	a.Created = a.Manifest.Created
	a.Proposal, _ = json.Marshal(p) // plain values
	// Whatever cannot be told here, publishing finds out.
	current, err := verifyApproval(r, a.Manifest.Key, time.Time{})
	a.Settled = err == nil && !current.Summary().Created.Before(a.Created)
	return a, nil
}

func assessRevocations(r *Repository, p proposal) (a Assessment, err error) {
	s, err := r.state()
	if err != nil {
		return a, err
	}
	current, err := r.Revocations()
	if err != nil {
		return a, err
	}
	a.Obstacle = p.applyRevocations(newDraft(s))
	if a.Obstacle != nil && !errors.Is(a.Obstacle, errStale) {
		return a, errors.Join(ErrNoProposal, a.Obstacle)
	}
	// applyRevocations has read both.
	section, _ := metadata.Targets().FromBytes([]byte(p.Role))
	proposed, _ := policy.ParseRevocations([]byte(p.Revocations))
	lifted := maps.Clone(current)
	for _, entry := range proposed.Entries {
		delete(lifted, entry.What)
		if _, revoked := current[entry.What]; !revoked {
			a.Adds = append(a.Adds, entry.What)
		}
	}
	slices.Sort(a.Adds)
	a.Lifts = slices.Sorted(maps.Keys(lifted))
	a.Created = section.Signed.Expires.Add(-sectionLife)
	a.Proposal, _ = json.Marshal(p) // plain values
	// One that another has overtaken stays in sight while it would revoke something, so that no revocation is lost unnoticed.
	a.Settled = len(a.Adds) == 0 && (a.Obstacle != nil || len(a.Lifts) == 0)
	return a, nil
}

var errNothingToPublish = errors.New("nothing to publish")

// PublishEach is [Repository.Publish], but leaves out those that fail. It returns an error or nil for each proposal, in their order.
func PublishEach(r *Repository, proposals [][]byte) (_ *Repository, failures []error, err error) {
	next, err := r.publish(func(d *draft) error {
		failures = nil
		for _, raw := range proposals {
			p, err := parseProposal(raw)
			if err == nil {
				err = p.apply(d)
			}
			failures = append(failures, err)
		}
		if !slices.Contains(failures, nil) {
			return errNothingToPublish
		}
		return nil
	})
	if errors.Is(err, errNothingToPublish) {
		return r, failures, nil
	}
	return next, failures, err
}

// CanApprove returns why no approver's key is at hand, if that is so.
func CanApprove(r *Repository) error {
	_, err := soleSigner(r)
	return err
}
