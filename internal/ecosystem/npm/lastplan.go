package npm

import (
	"bytes"
	"sync/atomic"
)

type decodedPlan struct {
	raw []byte
	plan
}

// lastPlan spares an approval from decoding one plan for each of its review, its cover and its tree.
var lastPlan atomic.Pointer[decodedPlan]

// decodePlan is parsePlan with the entries decoded too. Callers share those, and so must not change them.
func decodePlan(raw []byte) (plan, error) {
	if last := lastPlan.Load(); last != nil && bytes.Equal(last.raw, raw) {
		return last.plan, nil
	}
	p, err := parsePlan(raw)
	if err != nil || len(p.Entries) == 0 {
		return p, err
	}
	for _, e := range p.Entries {
		if err := e.decode(); err != nil {
			return plan{}, err
		}
	}
	lastPlan.Store(&decodedPlan{bytes.Clone(raw), p})
	return p, nil
}
