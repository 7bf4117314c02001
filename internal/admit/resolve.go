package admit

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/job"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/upstream"
)

// lock has a project's own tool resolve what it declares, and returns the request of that lockfile under the project's key.
func lock(
	s *session.Session, checker *approve.Checker, declared ecosystem.Lockfile, open *ecosystem.Request,
) (*ecosystem.Request, error) {
	// A registry that the project wishes for is refused before any name is sent.
	if err := checker.Expect(open); err != nil {
		return nil, err
	}
	printed, err := resolve(s, checker, open.Locking.Step)
	if err != nil {
		return nil, err
	}
	resolved, err := declared.ResolvedAs(open.Locking.File, printed)
	if err != nil {
		return nil, err
	}
	request, err := resolved.Request()
	if err != nil {
		return nil, err
	}
	request.Key = open.Key
	request.Name = open.Name
	request.Unnamed = open.Unnamed
	return request, nil
}

// choose shows a request the releases that it may have.
func choose(ctx context.Context, checker *approve.Checker, request *ecosystem.Request) error {
	offer, err := checker.Offer(ctx, request.Choice.Ask)
	if err != nil {
		return fmt.Errorf("looking for %s: %w", request.Name, err)
	}
	return request.Choice.Take(offer)
}

// complete runs the resolvers that a request needs, which add to its pins.
func complete(s *session.Session, checker *approve.Checker, request *ecosystem.Request) error {
	for _, round := range request.Rounds {
		resolutions, err := round()
		if err != nil {
			return err
		}
		for _, resolution := range resolutions {
			if checker.OnlyReuses && s.Offline {
				return problem.Fail("it takes %s, which cannot be done offline", resolution.Step.What)
			}
			if checker.RunsNoProjectCode && resolution.Step.WithProject {
				return problem.Fail("it takes %s, which only run and approve do", resolution.Step.What)
			}
			checker.Forget()
			printed, failure := resolve(s, checker, resolution.Step)
			// A request may forgive that, and go without packages that approving it would find.
			if failure != nil && checker.OnlyReuses {
				return fmt.Errorf("%w all that is needed for %s", approve.ErrUncovered, resolution.Step.What)
			}
			if err := resolution.Take(printed, checker.Admitted(), failure); err != nil {
				return err
			}
		}
	}
	return nil
}

// resolve records a step with the checker in the gate, and returns what it printed.
func resolve(s *session.Session, checker *approve.Checker, step ecosystem.Step) ([]byte, error) {
	w, err := job.NewWorkshop(s, checker.Dir)
	if err != nil {
		return nil, err
	}
	defer w.Close()
	if step.WithProject {
		root := strings.TrimSuffix(checker.FilesDir, strings.TrimPrefix(checker.Dir, s.Project.Root))
		if err := w.Copy(root); err != nil {
			return nil, err
		}
	}
	gate := job.Recording(checker)
	gate.Git = job.Git{Repositories: namedByStep(s, checker.Ecosystem, step, w.StandIn), Submodules: checker.Contacts().Consent}
	if err := AgreeToContact(s, checker.Contacts(), filepath.Base(checker.Dir), gate.Git.Repositories); err != nil {
		return nil, err
	}
	printed, err := os.Create(filepath.Join(w.Work, "printed"))
	if err != nil {
		return nil, err
	}
	defer printed.Close()
	if _, err := w.Step(step, gate, job.NoScripts, printed); err != nil {
		return nil, err
	}
	return io.ReadAll(io.NewSectionReader(printed, 0, s.Policy.Limits.Document))
}

// namedByStep returns the repositories in a step's command and inputs, and in its copy of the project.
func namedByStep(s *session.Session, eco ecosystem.Ecosystem, step ecosystem.Step, standIn string) []upstream.Repository {
	named := NamedRepositories(s, eco, step.Args, standIn)
	for name, file := range ecosystem.InOrder(step.Inputs) {
		if name = filepath.Base(name); eco.Traits().Declares(name) {
			named = append(named, ecosystem.GitOf(eco).Named(name, file.Content)...)
		}
	}
	return named
}
