package admit

import (
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
)

// ask shows a change, and returns nil if the user agrees to it.
func ask(ui session.UI, change approve.Change, consent bool) error {
	ui.ShowChange(change)
	return agree(ui, change.Name, consent)
}

// AgreeToNotes asks about what a command has changed beside its packages, where those need no approval.
func AgreeToNotes(s *session.Session, name string, notes []string, consent bool) error {
	for _, note := range notes {
		s.UI.Notice("%s", note)
	}
	return agree(s.UI, name, consent)
}

func agree(ui session.UI, subject string, consent bool) error {
	switch {
	case consent:
	case !ui.Interactive():
		return problem.Refuse("%s: there is no terminal to ask on", subject).Hint("to approve it unasked, add --yes")
	case !ui.Confirm("Approve?"):
		return declined(subject)
	}
	return nil
}

func declined(subject string) error { return problem.Refuse("%s: you did not approve it", subject) }

// askAbout is ask for several candidates, with one question. Where the user can sign
// the policy, the same answer can allow the install scripts that were shown.
func askAbout(s *session.Session, candidates []*Candidate, consent bool) error {
	var names, grants []string
	for _, candidate := range candidates {
		s.UI.ShowChange(candidate.Change)
		names = append(names, candidate.Change.Name)
		grants = append(grants, candidate.scriptGrants(s.Policy)...)
	}
	subject := strings.Join(names, " and ")
	if consent || !s.UI.Interactive() || len(grants) == 0 || s.Repo.Team() {
		return agree(s.UI, subject, consent)
	}
	switch answer := s.UI.Ask("Approve? [y/N, or s to also run those install scripts, confined]"); {
	case answer == "s":
		_, err := Allow(s, ecosystem.Union(grants), policy.Scope{Profile: policy.DefaultProfile, Project: s.Project.Root})
		return err
	case !session.IsYes(answer):
		return declined(subject)
	}
	return nil
}

// scriptGrants would let the scripts run that the change shows and the policy leaves out.
func (c *Candidate) scriptGrants(signed *policy.Policy) (grants []string) {
	_, skipped := signed.SortScripts(c.scripted)
	for _, purl := range skipped {
		id := policy.Identify(purl)
		if slices.ContainsFunc(c.Change.Attention, func(r approve.Remark) bool { return r.Package == id.Name+"@"+id.Version }) {
			grants = append(grants, policy.Scripts+":"+id.String())
		}
	}
	return grants
}

func (a admission) askAboutAddresses(checker *approve.Checker, request *ecosystem.Request) error {
	addresses, err := checker.Addresses(request)
	if err != nil {
		return err
	}
	return a.askToContact(request.Name, addresses)
}

// askToContact comes before any request to an address that a stranger chose: this machine may reach what they cannot.
func (a admission) askToContact(name string, addresses []string) error {
	if len(addresses) == 0 {
		return nil
	}
	ui := a.session.UI
	ui.ShowAddresses(name, addresses)
	switch {
	case a.consent:
	case !ui.Interactive():
		return problem.Refuse("%s: there is no terminal to ask on, so none of those was contacted", name).
			Hint("to agree unasked, add --yes")
	case !ui.Confirm("Contact them?"):
		return problem.Refuse("%s: you did not agree to contact those", name)
	}
	return nil
}
