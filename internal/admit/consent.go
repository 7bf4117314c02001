package admit

import (
	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
)

// ask shows a change, and returns nil if the user agrees to it.
func ask(ui session.UI, change approve.Change, consent bool) error {
	ui.ShowChange(change)
	switch {
	case consent:
	case !ui.Interactive():
		return problem.Refuse("%s: there is no terminal to ask on", change.Name).Hint("to approve it unasked, add --yes")
	case !ui.Confirm("Approve?"):
		return problem.Refuse("%s: you did not approve it", change.Name)
	}
	return nil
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
