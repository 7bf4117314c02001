package admit

import (
	"context"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
)

// Survey returns what approving a lockfile would show, or how it differs from base if that is not nil. It signs nothing.
// A package that would be refused is listed with its reason, and refusals has those that are no one package's.
func Survey(
	ctx context.Context, s *session.Session, lock ecosystem.Lockfile, base *approve.Base, consent bool,
) (change approve.Change, refusals []string, err error) {
	checker, err := newChecker(s, lock, approve.Options{FilesDir: lock.Dir, SignsNothing: true})
	if err != nil {
		return change, nil, err
	}
	a := admission{session: s, consent: consent}
	request, err := (&Lockfile{Lockfile: lock, Checker: checker}).pinned(ctx, a)
	if err != nil {
		return change, nil, err
	}
	hold, err := s.Store.Hold()
	if err != nil {
		return change, nil, err
	}
	defer hold.Close()
	survey := approve.NewSurvey(checker, request, base)
	if err := survey.Note(a.survey(ctx, survey, checker, request)); err != nil {
		return change, nil, err
	}
	return survey.Conclude(ctx)
}

// survey takes the steps of review, and goes as far as the refusals let it.
func (a admission) survey(ctx context.Context, survey *approve.Survey, checker *approve.Checker, request *ecosystem.Request) error {
	addresses, err := checker.Addresses(survey.Open())
	if err != nil {
		return err
	}
	if problem.Refused(a.askToContact(request.Name, addresses)) {
		survey.Avoid(addresses)
	}
	open := survey.Open()
	others, err := a.checkCommits(ctx, checker, open)
	if err := survey.Note(err); err != nil {
		return err
	}
	report, finish := a.session.UI.Progress("checking")
	defer finish()
	err = checker.Check(ctx, open, others, report)
	request.Notes = open.Notes
	if err != nil || !survey.Clean() {
		return err
	}
	request.Pins = open.Pins
	checked := len(request.Pins)
	if err := complete(a.session, checker, request); err != nil {
		return err
	}
	return checker.Check(ctx, request, request.Pins[checked:], report)
}
