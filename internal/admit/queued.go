package admit

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/queue"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/internal/trust"
)

const (
	// surveyBudget is how many bytes one look at a queue reads. The smallest entries come first, so that large ones hide no others.
	surveyBudget  = 256 << 20
	surveyReaders = 8
	mostNamed     = 5   // of the revocations in one proposal
	longestName   = 200 // characters
)

// An envelope is what a queue holds under a proposal's id. So the id stands for the carried files too, and nobody can swap them.
type envelope struct {
	Proposal json.RawMessage `json:"proposal"`
	Parcel   *parcel         `json:"carried,omitempty"`
}

// revocationsStart is how an envelope with revocations begins. A stranger's that begins so is found to be garbage, and is removed.
const revocationsStart = `{"proposal":{"version":1,"revocations":`

// The kinds of what waits in a queue.
const (
	KindManifest    = "manifest"
	KindRevocations = "revocations"
	KindRequest     = "request"
)

// Waiting describes an entry of a queue. Only its signers have been verified: anybody may have written the rest.
type Waiting struct {
	ID      string    `json:"id"`
	Kind    string    `json:"kind"`
	Name    string    `json:"name"`
	Created time.Time `json:"created"`
	// Client asked a mirror for it.
	Client  string   `json:"client,omitzero"`
	Signers []string `json:"signers"`
	// Missing counts signatures, and State says in words what comes next.
	Missing int    `json:"missing"`
	State   string `json:"state"`
}

// A queued entry has been read, and its signatures verified.
type queued struct {
	Waiting
	entry      queue.Entry
	assessment trust.Assessment
	parcel     *parcel
	// key is that of the manifest that it would lead to.
	key string
	// useless are the ids of the links that do not count.
	useless []string
	// spent says that it is of no more use, and State then says why.
	spent bool
}

func (q *queued) spend(why string) *queued {
	q.spent = true
	q.State = why
	return q
}

func (q *queued) ready() bool { return !q.spent && q.Missing == 0 && q.assessment.Obstacle == nil }

// OpenQueue returns the queue that a session's proposals go to.
func OpenQueue(s *session.Session) (*queue.Queue, error) {
	location := queueOf(s)
	if location == "" {
		return nil, problem.Fail("the team's policy names no queue").
			Hint(`its admin can add one with provgate policy edit: queue { location = "FOLDER, s3://BUCKET or a mirror's address" }`)
	}
	if s.Offline && strings.Contains(location, "://") {
		return nil, problem.Fail("the queue cannot be reached with --offline")
	}
	return queue.Open(location)
}

func queueOf(s *session.Session) string { return cmp.Or(s.Queue, s.Policy.Queue) }

// Pending lists what waits in a queue, oldest first. It also counts the entries that were past the limit of what is read.
func Pending(ctx context.Context, s *session.Session, q *queue.Queue) (waiting []Waiting, unread int, err error) {
	entries, err := q.List(ctx)
	if err != nil {
		return nil, 0, err
	}
	found, unread, err := survey(ctx, s.Repo, q, entries)
	signed := map[string]bool{}
	for _, one := range found {
		signed[one.key] = signed[one.key] || (!one.spent && len(one.Signers) > 0)
	}
	for _, one := range found {
		// The proposal that an approver has made of a request takes its place.
		if !one.spent && (one.Kind != KindRequest || !signed[one.key]) {
			waiting = append(waiting, one.Waiting)
		}
	}
	return waiting, unread, err
}

// survey reads entries within the budget, and revocations whatever else there is. It returns them oldest first.
func survey(ctx context.Context, repo *trust.Repository, q *queue.Queue, entries []queue.Entry) (found []*queued, unread int, err error) {
	cost := func(entry queue.Entry) int64 {
		if entry.Size > queue.MaxProposal {
			return 0 // inspect goes by its size alone
		}
		return max(entry.Size, 0) + int64(min(len(entry.Links), queue.MaxLinks))*queue.MaxLink
	}
	entries = slices.SortedStableFunc(slices.Values(entries), func(a, b queue.Entry) int { return cmp.Compare(cost(a), cost(b)) })
	readers, ctx := errgroup.WithContext(ctx)
	readers.SetLimit(surveyReaders)
	var mu sync.Mutex
	total := int64(0)
	for _, entry := range entries {
		total += cost(entry)
		pastBudget := total > surveyBudget
		readers.Go(func() error {
			if pastBudget {
				if revokes, err := q.Begins(ctx, entry.ID, revocationsStart); err != nil || !revokes {
					return err
				}
			}
			one, err := inspect(ctx, repo, q, entry)
			mu.Lock()
			defer mu.Unlock()
			found = append(found, one)
			return err
		})
	}
	if err := readers.Wait(); err != nil {
		return nil, 0, err
	}
	slices.SortFunc(found, func(a, b *queued) int { return cmp.Or(a.Created.Compare(b.Created), strings.Compare(a.ID, b.ID)) })
	return found, len(entries) - len(found), nil
}

// inspect fails only if the queue or the repository does. Whatever is wrong with the entry itself makes it spent.
func inspect(ctx context.Context, repo *trust.Repository, q *queue.Queue, entry queue.Entry) (*queued, error) {
	one := &queued{Waiting: Waiting{ID: entry.ID, Signers: []string{}}, entry: entry}
	var err error
	switch {
	case entry.Size == 0 || entry.Size > queue.MaxProposal:
		err = queue.ErrGarbage
	case entry.IsRequest:
		err = one.readRequest(ctx, repo, q)
	default:
		err = one.readProposal(ctx, repo, q)
	}
	if name := []rune(one.Name); len(name) > longestName {
		one.Name = string(name[:longestName]) + "…"
	}
	now := time.Now()
	switch {
	case errors.Is(err, queue.ErrGarbage), errors.Is(err, trust.ErrNoProposal):
		return one.spend("it is not what its id stands for, or is no proposal"), nil
	case err != nil:
		return nil, err
	case one.assessment.Settled:
		return one.spend("it has been published, or something newer has"), nil
	case one.Created.Before(now.Add(-proposalLife)):
		return one.spend("it is too old"), nil
	case one.Created.After(now.Add(proposalLife)):
		return one.spend("its date is still to come"), nil
	case one.assessment.Obstacle != nil:
		one.State = "other revocations were published first; if it is still wanted, revoke it again"
	case one.Missing > 0:
		one.State = "needs " + text.Count(one.Missing, "more signature")
	default:
		one.State = "needs publishing"
	}
	return one, nil
}

func (q *queued) readRequest(ctx context.Context, repo *trust.Repository, from *queue.Queue) error {
	request, err := from.Request(ctx, q.ID)
	if err != nil {
		return err
	}
	status, err := repo.Status()
	if err != nil {
		return err
	}
	q.Kind = KindRequest
	q.Name = request.PURL
	q.Client = request.Client
	q.Created = request.Asked
	q.Missing = max(status.Holders["approver"].Threshold, 1)
	q.key = approve.ReleaseKey(request.PURL)
	// An approval that has expired does not answer a request that was made since.
	approved, unapproved := repo.Approved(q.key)
	q.assessment.Settled = unapproved == nil && approved.Expires.After(time.Now())
	return nil
}

func (q *queued) readProposal(ctx context.Context, repo *trust.Repository, from *queue.Queue) error {
	raw, err := from.Proposal(ctx, q.ID)
	if err != nil {
		return err
	}
	var links map[string][]byte
	// Revocations hold their own signature.
	if !bytes.HasPrefix(raw, []byte(revocationsStart)) {
		if links, err = from.Links(ctx, q.entry); err != nil {
			return err
		}
	}
	if q.assessment, q.parcel, err = assess(repo, raw, slices.Collect(maps.Values(links))); err != nil {
		return err
	}
	for id, link := range links {
		if !slices.Contains(q.assessment.Links, string(link)) {
			q.useless = append(q.useless, id)
		}
	}
	for _, signer := range q.assessment.Signers {
		q.Signers = append(q.Signers, trust.KeyName(repo, signer))
	}
	q.Created = q.assessment.Created
	q.Missing = q.assessment.Missing
	if proposed := q.assessment.Manifest; proposed != nil {
		q.Kind = KindManifest
		q.Name = proposed.Name
		q.key = proposed.Key
		return nil
	}
	var parts []string
	if adds := q.assessment.Adds; len(adds) > 0 {
		parts = append(parts, "revoke "+text.Few(adds, mostNamed))
	}
	if lifts := q.assessment.Lifts; len(lifts) > 0 && q.assessment.Obstacle == nil {
		parts = append(parts, "lift "+text.Few(lifts, mostNamed))
	}
	q.Kind = KindRevocations
	q.Name = cmp.Or(strings.Join(parts, "; "), KindRevocations)
	return nil
}

// assess opens an envelope. One that is read outside the budget may hold nothing but revocations.
func assess(repo *trust.Repository, raw []byte, links [][]byte) (trust.Assessment, *parcel, error) {
	var opened envelope
	if json.Unmarshal(raw, &opened) != nil {
		return trust.Assessment{}, nil, trust.ErrNoProposal
	}
	assessment, err := trust.Assess(repo, opened.Proposal, links)
	if bytes.HasPrefix(raw, []byte(revocationsStart)) && (assessment.Manifest != nil || opened.Parcel != nil) {
		return trust.Assessment{}, nil, trust.ErrNoProposal
	}
	return assessment, opened.Parcel, err
}

// Vet is a [queue.Vet]. It takes a link only as provgate writes it, so that nobody can make many of one signature.
func Vet(repo *trust.Repository, proposal, link []byte) (signed bool, err error) {
	assessment, _, err := assess(repo, proposal, [][]byte{link})
	switch {
	case err != nil:
		return false, err
	case link == nil:
		return assessment.Manifest == nil && assessment.Obstacle == nil && !assessment.Settled, nil
	case !slices.Contains(assessment.Links, string(link)):
		return false, problem.Refuse("the link: it is no approver's signature for that proposal")
	}
	return !assessment.Settled, nil
}
