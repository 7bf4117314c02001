package mirror

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/gate"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/queue"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

// admissionTimeout ends the work on one artifact, which goes on if its clients leave.
const admissionTimeout = 15 * time.Minute

// The outcomes that provgate_admitting_total counts.
const (
	outcomeAdmitted = "admitted"
	outcomeQueued   = "queued"
	outcomeRefused  = "refused"
	outcomeFailed   = "failed"
)

// Artifact admits or queues what is not approved. Bytes come only from a shelf, so none is sent before its approval is published.
func (v *visit) Artifact(ctx context.Context, ask ecosystem.Ask) (string, io.ReadSeekCloser, error) {
	purl, blob, unapproved := v.Catalog.Artifact(ctx, ask)
	if !gate.Unapproved(unapproved) {
		return purl, blob, unapproved
	}
	if err := v.request(ctx, ask, unapproved); err != nil {
		return "", nil, v.failure(err)
	}
	current := v.desk.server.shelf.Load()
	if current.broken != nil {
		return "", nil, v.failure(errBroken)
	}
	return unavailable{current.sections[v.checker.Ecosystem.Name()].catalog, v.exchange}.Artifact(ctx, ask)
}

var errBroken = errors.New("the trust repository cannot be used, so nothing is served")

// request returns nil once the artifact's approval has been published.
func (v *visit) request(ctx context.Context, ask ecosystem.Ask, unapproved error) error {
	if err := v.exchange.holder.asks.take(); err != nil {
		return err
	}
	if err := v.begin(ask.Name); err != nil {
		return err
	}
	wanted, err := v.checker.Release(manifest.Package{Name: ask.Name, Version: ask.Version, File: ask.File})
	if err != nil {
		return err
	}
	a := &admission{visit: v, ask: ask, wanted: wanted, key: wanted.Key, purl: wanted.Pins[0].PURL, name: wanted.Name}
	if !v.admits(a.purl) && v.shelf.queue == nil {
		return v.withoutQueue(unapproved)
	}
	// A client that may only ask must not take the place of one for which the mirror signs.
	flight := fmt.Sprint(a.key, v.signs(a.purl))
	_, err = awaited[any](ctx, v.desk.flights.DoChan(flight, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), admissionTimeout)
		defer cancel()
		return nil, a.run(ctx)
	}))
	return err
}

// withoutQueue adds to a refusal why the mirror does nothing about it.
func (v *visit) withoutQueue(unapproved error) error {
	return problem.Fail("%w", unapproved).Hint("the mirror has no queue, and does not admit it: %s", v.obstacle())
}

// obstacle says why something is not admitted at once.
func (v *visit) obstacle() string {
	switch powers := v.shift.powers; {
	case !v.desk.server.Admit:
		return "it approves nothing by itself"
	case !v.mayAdmit:
		return "that takes a token with the scope admit"
	case !powers.Signs:
		return "it has no approver's key"
	case powers.Missing > 0:
		return "its signature alone is not enough"
	case !powers.Publishes:
		return "it cannot publish"
	}
	return "the policy's admit does not match it"
}

// An admission is the work on one artifact, for all the clients that ask for it meanwhile.
type admission struct {
	*visit
	ask             ecosystem.Ask
	wanted          *ecosystem.Request
	key, purl, name string
}

func (a *admission) run(ctx context.Context) error {
	if settled, err := a.settled(); settled {
		return err
	}
	held, err := a.lease(ctx)
	if err != nil {
		return err
	}
	defer held.release(ctx)
	if held.inherited {
		if err := a.desk.catchUp(); err != nil {
			return err
		}
	}
	if settled, err := a.settled(); settled {
		held.published = true
		return err
	}
	if waiting := a.waiting(ctx, held.Proposal); waiting != nil {
		return waiting
	}
	outcome, err := a.decide(ctx, held)
	a.desk.server.stats.count("provgate_admitting_total", "outcome", outcome)
	return err
}

// lease takes one only for what the mirror signs. Replicas may well queue the same request.
func (a *admission) lease(ctx context.Context) (*lease, error) {
	if !a.signs(a.purl) {
		return peekLease(ctx, a.desk.notes, a.key), nil
	}
	return takeLease(ctx, a.desk.notes, a.key, a.desk.server.stats)
}

// settled reports whether the newest shelf has the answer, and returns that if it is no.
func (a *admission) settled() (bool, error) {
	current := a.desk.server.shelf.Load()
	if current.broken != nil {
		return true, errBroken
	}
	if current.sections[a.checker.Ecosystem.Name()].serves[a.purl] {
		return true, nil
	}
	// Approving it again would bury the revocation.
	return current.revoked[a.key] != nil, current.revoked[a.key]
}

// waiting returns the client's answer if the artifact is in the queue already, and else nil.
func (a *admission) waiting(ctx context.Context, proposal string) error {
	waiting := a.shelf.queue
	if waiting == nil || a.admits(a.purl) {
		return nil
	}
	if proposal != "" {
		if _, err := waiting.Proposal(ctx, proposal); err == nil {
			return a.proposed(proposal)
		}
	}
	id := queue.Request{PURL: a.purl}.ID()
	if _, err := waiting.Request(ctx, id); err == nil && !a.signs(a.purl) {
		return a.requested(id)
	}
	return nil
}

func (a *admission) decide(ctx context.Context, held *lease) (outcome string, err error) {
	proposal, err := a.check(ctx)
	switch {
	case problem.Refused(err):
		return outcomeRefused, err
	case !a.signs(a.purl):
		// Even if it could not be checked here: whoever signs it checks it.
		id, err := a.shelf.queue.Ask(ctx, queue.Request{PURL: a.purl, Client: a.exchange.client, Asked: time.Now().UTC()})
		if err != nil {
			return outcomeFailed, err
		}
		return outcomeQueued, a.requested(id)
	case err != nil:
		return outcomeFailed, err
	case !a.admits(a.purl):
		if held.Proposal, err = admit.PassOn(ctx, a.shelf.queue, proposal); err != nil {
			return outcomeFailed, err
		}
		return outcomeQueued, a.proposed(held.Proposal)
	}
	held.published = true
	if err := a.desk.batch.publish(proposal); err != nil {
		return outcomeFailed, err
	}
	// Opening it shares it, which must come before another replica is let in.
	if current := a.desk.server.shelf.Load(); current.broken == nil {
		if _, blob, err := current.sections[a.checker.Ecosystem.Name()].catalog.Artifact(ctx, a.ask); err == nil {
			_ = blob.Close() // it was only read
		}
	}
	return outcomeAdmitted, nil
}

// check makes the checks of any approval and returns a signed proposal, if the mirror may sign one. Otherwise it downloads nothing.
func (a *admission) check(ctx context.Context) (proposal []byte, err error) {
	defer a.desk.batch.expect()()
	select {
	case a.desk.checks <- struct{}{}:
		defer func() { <-a.desk.checks }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	release := admit.Release{Ecosystem: a.checker.Ecosystem, Name: a.ask.Name, Version: a.ask.Version, File: a.ask.File, Checker: a.checker}
	var candidate *admit.Candidate
	if a.signs(a.purl) {
		candidate, err = admit.Build(ctx, a.shift.session, release, false)
	} else {
		err = approve.CheckListing(ctx, a.checker, a.wanted)
	}
	if errors.Is(err, approve.ErrUnlisted) && a.source.Specific {
		return nil, a.absence(ecosystem.Ask{Name: a.name}, err)
	}
	if err != nil || !a.signs(a.purl) {
		return nil, err
	}
	// The checks may have taken minutes.
	switch current := a.desk.server.shelf.Load(); {
	case current.broken != nil:
		return nil, errBroken
	case !current.policy.Approval.Admits(a.purl):
		return nil, problem.Refuse("to admit %s: the policy's admit no longer matches it", a.name)
	}
	return admit.SignUnasked(a.shift.session, candidate)
}

func (a *admission) requested(id string) error {
	return problem.Refuse("%s for now: it waits in the queue as %s", a.name, id).
		Hint("try again once an approver has run: %s", problem.Command("trust", "sign", id)).
		Hint("the mirror does not admit it: %s", a.obstacle())
}

func (a *admission) proposed(id string) error {
	missing := a.shift.powers.Missing
	if missing == 0 {
		return problem.Refuse("%s for now: the mirror has signed it, and it waits in the queue as %s", a.name, id).
			Hint("try again once whoever has the online key has run: provgate trust publish")
	}
	const reason = "%s for now: the mirror has signed it, and it waits in the queue as %s for %s"
	return problem.Refuse(reason, a.name, id, text.Count(missing, "more signature")).
		Hint("try again once an approver has run: %s", problem.Command("trust", "sign", id))
}

// warnOfAdmitting tells the operator at the start what would keep --admit from admitting anything.
func (d *desk) warnOfAdmitting() {
	m := d.server
	warn := func(reason string) { m.session.UI.Notice("warning: --admit admits nothing at once: %s", reason) }
	switch powers := trust.PowersOf(m.session.Repo); {
	case len(m.session.Policy.Approval.Admit) == 0:
		warn(`the policy's approval block has no admit, such as admit = ["pkg:TYPE/*"]`)
	case m.TokenFile == "":
		warn("it takes a token with the scope admit, and there is no --token-file")
	case !powers.Signs:
		warn("no approver's key is at hand")
	case powers.Missing > 0:
		warn("each approval needs " + text.Count(powers.Missing, "more signature"))
	case !powers.Publishes:
		warn("the online key is not at hand, or the trust repository cannot be written")
	}
}
