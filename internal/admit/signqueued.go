package admit

import (
	"cmp"
	"context"
	"net/url"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/queue"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/trust"
)

// IsID reports whether an argument stands for an entry of the queue, and not for a file.
// A whole id never names a file, since a stranger's branch could have one of that name.
func IsID(s *session.Session, argument string) bool {
	argument = strings.ToLower(strings.TrimSpace(argument))
	if argument == "" || strings.Trim(argument, "0123456789abcdef") != "" {
		return false
	}
	return (len(argument) == queue.IDLength && queueOf(s) != "") || !filetree.Exists(s.Project.Locate(argument))
}

// signQueued is [Countersign] for an entry of the queue.
func signQueued(ctx context.Context, s *session.Session, id string, consent bool) (name string, err error) {
	q, err := OpenQueue(s)
	if err != nil {
		return "", err
	}
	entry, err := q.Find(ctx, id)
	if err != nil {
		return "", err
	}
	one, err := inspect(ctx, s.Repo, q, entry)
	switch {
	case err != nil:
		return "", err
	case one.spent:
		return "", problem.Refuse("%s: %s", one.ID, one.State)
	case one.Kind == KindRevocations:
		return "", problem.Fail("revocations take one approver, and these are signed").Hint("to publish them: provgate trust publish")
	case one.Kind == KindRequest:
		return signRequest(ctx, s, q, one, consent)
	}
	proposed := one.assessment.Manifest
	if err := receiveRebuilds(ctx, s, one.assessment.Proposal, proposed); err != nil {
		return "", err
	}
	change, err := admission{session: s, consent: consent, proposed: proposed.Created, carried: one.parcel}.confirm(ctx, proposed)
	if err != nil {
		return "", err
	}
	if err := ask(s.UI, change, consent); err != nil {
		return "", err
	}
	return one.Name, countersignQueued(ctx, s, q, one)
}

// signRequest approves the release that a mirror's client has asked for. A second approver's signature joins the first one's proposal.
func signRequest(ctx context.Context, s *session.Session, q *queue.Queue, one *queued, consent bool) (name string, err error) {
	request, err := q.Request(ctx, one.ID)
	if err != nil {
		return "", err
	}
	release, err := releaseNamed(request.PURL)
	if err != nil {
		return "", problem.Refuse("the request for %q: %w", one.Name, err)
	}
	if err := trust.CanApprove(s.Repo); err != nil {
		return "", err
	}
	candidate, err := Build(ctx, s, release, consent)
	if err != nil {
		return "", err
	}
	if candidate.manifest.Key != one.key {
		return "", problem.Refuse("the request: %q is not how a mirror writes %s", one.Name, candidate.manifest.Name)
	}
	if err := ask(s.UI, candidate.Change, consent); err != nil {
		return "", err
	}
	return candidate.manifest.Name, Sign(s, candidate)
}

// releaseNamed reads a purl by hand, since the library puts names into lower case, and some registries tell the cases apart.
func releaseNamed(purl string) (release Release, err error) {
	rest, query, _ := strings.Cut(strings.TrimPrefix(purl, "pkg:"), "?")
	kind, rest, _ := strings.Cut(rest, "/")
	name, version, _ := strings.Cut(rest, "@")
	qualifiers, queryErr := url.ParseQuery(query)
	name, nameErr := url.PathUnescape(name)
	version, versionErr := url.PathUnescape(version)
	eco, ecoErr := all.Named(kind)
	release = Release{Ecosystem: eco, Name: name, Version: version, File: qualifiers.Get("file_name")}
	return release, cmp.Or(queryErr, nameErr, versionErr, ecoErr)
}
