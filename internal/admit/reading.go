package admit

import (
	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
)

// A reading lets a lookup, a cover and an approval read a lockfile once between them.
type reading struct {
	lock ecosystem.Lockfile
	// untouched is a request that holds nothing but the lockfile's own words.
	untouched *ecosystem.Request
	// tried is the checker that has looked for a cover and found none, if one has.
	tried *approve.Checker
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
