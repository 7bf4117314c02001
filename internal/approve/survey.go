package approve

import (
	"context"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

// A Survey puts a request through the checks of an approval, and goes on past a refusal. It yields no manifest.
type Survey struct {
	checker *Checker
	request *ecosystem.Request
	// base is nil unless the request is compared with another lockfile.
	base byRelease
	// refusals may be those of pins, or of the request as a whole.
	refusals problem.List
}

// A Base is what a lockfile pinned at another time.
type Base struct{ Packages []manifest.Package }

var errUnchecked = errors.New("it has not been checked")

// NewSurvey sets aside the pins that can be refused without contacting anybody. base may be nil.
func NewSurvey(c *Checker, request *ecosystem.Request, base *Base) *Survey {
	s := &Survey{checker: c, request: request}
	versions := map[string][]string{}
	if base != nil {
		s.base = byReleaseOf(base.Packages)
		for _, p := range base.Packages {
			versions[p.Name] = append(versions[p.Name], p.Version)
		}
	}
	byName := map[string][]*ecosystem.Pin{}
	for _, pin := range request.Pins {
		byName[pin.Name] = append(byName[pin.Name], pin)
		pin.Earlier = versions[pin.Name]
		pin.Files = func() (*treestore.Unit, error) { return nil, errUnchecked }
	}
	for _, pins := range byName {
		_, err := c.owners.assignSources(pins)
		for _, pin := range pins {
			pin.Refusal = err
		}
	}
	return s
}

// Open returns the request with only those pins that nothing has refused so far.
func (s *Survey) Open() *ecosystem.Request {
	open := *s.request
	open.Pins = slices.DeleteFunc(slices.Clone(open.Pins), func(pin *ecosystem.Pin) bool { return pin.Refusal != nil })
	return &open
}

// Avoid sets aside the pins at addresses that the user has not agreed to contact.
func (s *Survey) Avoid(addresses []string) {
	for _, pin := range s.Open().Pins {
		if slices.Contains(addresses, pin.URL) || slices.Contains(addresses, pin.Name) {
			pin.Refusal = problem.Refuse("%s: checking it takes consent to contact its address, which --yes gives", pin)
		}
	}
}

// Note keeps a refusal for the report. It returns any other error.
func (s *Survey) Note(err error) error {
	if !problem.Refused(err) {
		return err
	}
	each := problem.List{err}
	errors.As(err, &each)
	s.refusals = append(s.refusals, each...)
	return nil
}

// Clean reports whether nothing has been refused.
func (s *Survey) Clean() bool {
	return len(s.refusals) == 0 && len(s.Open().Pins) == len(s.request.Pins)
}

// Conclude returns the review, and the refusals that are no one package's.
func (s *Survey) Conclude(ctx context.Context) (change Change, refusals []string, err error) {
	s.request.Pins = slices.DeleteFunc(s.request.Pins, func(pin *ecosystem.Pin) bool { return pin.Dropped })
	plan, err := s.plan()
	if err != nil {
		return change, nil, err
	}
	if change, err = s.checker.describe(s.request, plan, s.base); err != nil {
		return change, nil, err
	}
	if s.enquire(ctx, change.Review) {
		change, err = s.checker.describe(s.request, plan, s.base)
	}
	CompareFiles(ctx, s.checker, s.request, &change)
	said := map[string]bool{}
	for _, pin := range s.request.Pins {
		if pin.Refusal != nil {
			said[pin.Refusal.Error()] = true
		}
	}
	for _, refusal := range s.refusals {
		if !said[refusal.Error()] {
			refusals = appendNew(refusals, strings.Join(append([]string{refusal.Error()}, problem.Hints(refusal)...), "; "))
		}
	}
	return change, refusals, err
}

// plan is nil unless the facts of every pin were established, since a plan is made of them.
func (s *Survey) plan() ([]byte, error) {
	if slices.ContainsFunc(s.request.Pins, func(pin *ecosystem.Pin) bool { return !pin.Checked }) {
		return nil, nil
	}
	s.request.Reusable = s.checker.Policy.Approval.Reuse.Packages
	plan, err := s.request.Plan()
	if err != nil && !s.Clean() {
		return nil, nil // it follows from a refusal, which is reported
	}
	return plan, s.Note(err)
}

// enquire asks the sources about the reviewed pins whose facts came from an earlier approval, which keeps no publisher or licence.
// It reports whether there were any.
func (s *Survey) enquire(ctx context.Context, review []Reviewed) (asked bool) {
	reviewed := map[string]bool{}
	for _, r := range review {
		reviewed[r.PURL] = true
	}
	var workers errgroup.Group
	workers.SetLimit(upstream.Parallel)
	for _, pin := range s.request.Pins {
		if !reviewed[pin.Release()] || !pin.Checked || !pin.Registry || pin.Metadata || pin.Listed != nil {
			continue
		}
		delete(reviewed, pin.Release()) // one file speaks for its release
		asked = true
		workers.Go(func() error {
			again := *pin
			again.Earlier = s.checker.earlierVersions(pin)
			if s.checker.registry.Resolve(ctx, []*ecosystem.Pin{&again}) == nil && again.Listed != nil {
				pin.Listed = &ecosystem.Listing{Package: pin.Package, About: again.Listed.About, Earlier: again.Listed.Earlier}
			}
			return nil
		})
	}
	_ = workers.Wait() // none fails: what cannot be found out is shown as unknown
	return asked
}
