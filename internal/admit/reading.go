package admit

import (
	"sync"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/session"
)

// A reading lets a lookup, a cover and an approval read a lockfile once between them.
type reading struct {
	lock ecosystem.Lockfile
	// untouched is a request that holds nothing but the lockfile's own words.
	untouched *ecosystem.Request
	// holdings has the approvals that have been read for it, if any have.
	holdings *approve.Holdings
}

// peek returns the request to a caller that changes nothing in it.
func (r *reading) peek() (*ecosystem.Request, error) {
	request, err := r.take()
	if err == nil {
		r.untouched = request
	}
	return request, err
}

// take returns a request that is the caller's alone. Checks write into it, and no later check may start from what they wrote.
func (r *reading) take() (*ecosystem.Request, error) {
	request := r.untouched
	r.untouched = nil
	if request == nil {
		return r.lock.Request()
	}
	return request, nil
}

// peekAndReadAhead is peek. Parsing takes one processor, so another reads the approvals that a cover will need.
// A team's repository is left alone, since reading it may take a connection.
func (r *reading) peekAndReadAhead(s *session.Session) (*ecosystem.Request, error) {
	if s.Repo == nil || s.Repo.Team() || !r.lock.IsLockfile() {
		return r.peek()
	}
	r.holdings = &approve.Holdings{Options: approve.Options{
		Repo: s.Repo, Policy: s.Policy, Ecosystem: r.lock.Ecosystem, Dir: r.lock.Dir,
		HistoryDir: s.Dirs.History(), CacheDir: s.Dirs.Indexes(r.lock.Ecosystem.Name()),
	}}
	var ahead sync.WaitGroup
	ahead.Go(r.holdings.ReadAhead)
	defer ahead.Wait()
	return r.peek()
}

// shareHoldings spares a checker from reading the approvals that have been read in the same state of the repository.
func (r *reading) shareHoldings(checker *approve.Checker) {
	if r.holdings != nil && r.holdings.Repo == checker.Repo {
		checker.Holdings = r.holdings
	}
	r.holdings = checker.Holdings
}
