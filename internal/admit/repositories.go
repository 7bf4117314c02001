package admit

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/fetch"
	"github.com/provgate/provgate/internal/project"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/upstream"
)

// NamedRepositories returns those that a command names, and the declaring files below dir, which may be empty.
// It is called before the command starts, so that nothing that runs can add one.
func NamedRepositories(s *session.Session, eco ecosystem.Ecosystem, args []string, dir string) []upstream.Repository {
	git := ecosystem.GitOf(eco)
	named := git.Named("", []byte(strings.Join(args, " ")))
	if git == nil || dir == "" {
		return named
	}
	// What cannot be read names nothing, and its tool says what is wrong with it.
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || (entry.IsDir() && project.Generated(filepath.Join(dir, name))) {
			return fs.SkipDir
		}
		if entry.Type().IsRegular() && eco.Traits().Declares(entry.Name()) {
			content, _ := ecosystem.ReadProjectFile(dir, name, s.Policy.Limits.Document)
			named = append(named, git.Named(entry.Name(), content)...)
		}
		return nil
	})
	return named
}

// AgreeToContact adds repositories to those that the user has agreed to, after a question about the new ones.
// One on a source's host is no exception: a recording gets all its branches, which are fetched with the user's login.
func AgreeToContact(s *session.Session, contacts *approve.Contacts, name string, repositories []upstream.Repository) error {
	var strange []string
	for i, repository := range repositories {
		if !slices.ContainsFunc(repositories[:i], repository.Is) && !slices.ContainsFunc(contacts.Agreed, repository.Is) {
			strange = append(strange, "git+"+string(repository))
		}
	}
	if err := (admission{session: s, consent: contacts.Consent}).askToContact(name, strange); err != nil {
		return err
	}
	contacts.Agreed = slices.Concat(contacts.Agreed, repositories)
	return nil
}

// checkCommits checks a request's commits and returns its other pins. Only a commit tells where its submodules are, so this may ask.
func (a admission) checkCommits(ctx context.Context, checker *approve.Checker, request *ecosystem.Request) ([]*ecosystem.Pin, error) {
	var commits, others []*ecosystem.Pin
	for _, pin := range request.Pins {
		if fetch.FromGit(pin.Package) {
			commits = append(commits, pin)
		} else {
			others = append(others, pin)
		}
	}
	for len(commits) > 0 {
		report, finish := a.session.UI.Progress("fetching commits")
		err := checker.Check(ctx, request, commits, report)
		finish()
		var unagreed *upstream.UnagreedError
		if !errors.As(err, &unagreed) {
			return others, err
		}
		if err := AgreeToContact(a.session, checker.Contacts(), "the submodules in "+request.Name, unagreed.Repositories); err != nil {
			return nil, err
		}
	}
	return others, nil
}
