package admit

import (
	"context"

	"al.essio.dev/pkg/shellescape"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/manifest"
)

// A Recording asks for what a command has fetched through a checker.
type Recording struct {
	Checker *approve.Checker
	// Name is that of a tool. If it is empty, the recording adds to what is approved for Lock.
	Name string
	Lock ecosystem.Lockfile
	// Commands are those that need no recording from now on. Consulted lists the names that were looked up and not fetched.
	Commands  [][]string
	Consulted []string
	// Notes are shown with the change.
	Notes []string
}

func (r Recording) establish(ctx context.Context, a admission) (*Candidate, error) {
	request := &ecosystem.Request{Key: approve.NameKey(r.Name), Name: r.Name}
	var packages []manifest.Package
	var transcript ecosystem.Transcript
	if r.Name == "" {
		var err error
		if request, err = r.Lock.Request(); err != nil {
			return nil, err
		}
		packages, transcript = recorded(a.session, request.Key)
	}
	request.Notes = append(request.Notes, r.Notes...)
	for _, command := range r.Commands {
		if !transcript.Ran(command) {
			transcript.Commands = append(transcript.Commands, command)
		}
	}
	transcript.Consulted = r.Consulted
	r.Checker.Record(request, transcript, packages)
	candidate, err := a.review(ctx, r.Checker, request)
	if err == nil && r.Name == "" {
		candidate.lock = r.Lock
	}
	return candidate, err
}

// recorded returns what earlier recordings have approved under a key, which is nothing if that is no longer accepted.
func recorded(s *session.Session, key string) ([]manifest.Package, ecosystem.Transcript) {
	verified, err := s.Repo.Manifest(key)
	if err != nil {
		return nil, ecosystem.Transcript{}
	}
	packages, _ := verified.Packages() // both fail only where the lookup would have
	transcript, _ := ecosystem.TranscriptOf(verified)
	return packages, transcript
}

// replay asks the sources, through a checker of the signer's own, for all that a proposed recording says it got from them.
func (a admission) replay(ctx context.Context, r Recording, proposed *manifest.Manifest) (Request, error) {
	claimed, err := ecosystem.DecodePlan[ecosystem.Transcript](proposed.Plan)
	if err != nil || len(proposed.Packages) == 0 && r.Name != "" {
		return nil, differs("what it has recorded")
	}
	if r.Checker, err = a.checker(r.Lock, r.Lock.Dir); err != nil {
		return nil, err
	}
	var earlier ecosystem.Transcript
	if r.Name == "" {
		_, earlier = recorded(a.session, proposed.Key)
	}
	r.Commands = claimed.Commands
	r.Lock.Recorded = claimed.Commands
	r.Consulted = claimed.Consulted
	for _, command := range claimed.Commands {
		r.Notes = append(r.Notes, "the proposer recorded it with: "+shellescape.QuoteCommand(command))
	}
	if len(claimed.Consulted) > 0 {
		r.Notes = append(r.Notes, "looked up and not fetched, so tools will be told that there is none: "+text.Few(claimed.Consulted, 10))
	}
	pins, err := r.Checker.Asked(proposed.Packages)
	if err != nil {
		return nil, err
	}
	if err := a.askAboutAddresses(r.Checker, &ecosystem.Request{Name: proposed.Name, Pins: pins}); err != nil {
		return nil, err
	}
	report, finish := a.session.UI.Progress("checking")
	defer finish()
	return r, r.Checker.Replay(ctx, pins, claimed.Since(earlier), report)
}
