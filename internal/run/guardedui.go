package run

import (
	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/session"
)

// guardedUI asks on a terminal that a sandbox has just had.
type guardedUI struct{ session.UI }

func guarded(s *session.Session) *session.Session {
	if _, is := s.UI.(guardedUI); !is {
		s.UI = guardedUI{s.UI}
	}
	return s
}

func (u guardedUI) ShowChange(change approve.Change) {
	u.reset()
	u.UI.ShowChange(change)
}

func (u guardedUI) ShowAddresses(name string, addresses []string) {
	u.reset()
	u.UI.ShowAddresses(name, addresses)
}

func (u guardedUI) reset() {
	if u.Interactive() {
		sandbox.ResetScreen()
	}
}

func (u guardedUI) Ask(question string) (answer string) {
	sandbox.WithFreshInput(func() { answer = u.UI.Ask(question) })
	return answer
}

func (u guardedUI) Confirm(question string) (agreed bool) {
	sandbox.WithFreshInput(func() { agreed = u.UI.Confirm(question) })
	return agreed
}
