package approve

import (
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/fetch"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

// Contacts is what the user has said about contacting repositories.
type Contacts struct {
	// Consent says that they have agreed beforehand to all that the project names.
	Consent bool
	Agreed  []upstream.Repository
}

// Contacts may be changed while no check is running.
func (c *Checker) Contacts() *Contacts { return &c.inspector.contacts }

// mayContact reports whether one commit may be fetched with no question: its repository was agreed to, is on a source's
// host, or was approved before.
func (i *inspector) mayContact(repository upstream.Repository) bool {
	if slices.ContainsFunc(i.contacts.Agreed, repository.Is) || i.owners.isAtSource(string(repository)) {
		return true
	}
	for _, past := range i.history.Packages {
		if !fetch.FromGit(past.Package) {
			continue
		}
		isSubmodule := func(part upstream.CheckedOut) bool { return repository.Is(part.Repository) }
		if repository.Is(upstream.RepositoryOf(past.URL)) || slices.ContainsFunc(upstream.ParseCheckout(past.Listing), isSubmodule) {
			return true
		}
	}
	return false
}

// submodules returns nil where the lockfile's own tool would fetch none.
func (i *inspector) submodules(pkg manifest.Package) upstream.Submodules {
	if !ecosystem.GitOf(i.Ecosystem).FetchesSubmodules(i.Lockfile, upstream.RepositoryOf(pkg.URL)) {
		return nil
	}
	return i.mayContact
}

// checkedOutOtherwise reports whether an earlier approval of a commit lacks its listing, or may differ in its submodules.
// That of a tag or a branch stands as it is, since only its digest holds it still.
func (i *inspector) checkedOutOtherwise(past manifest.Package) bool {
	_, revision, _ := strings.Cut(past.URL, "#")
	if !fetch.FromGit(past) || !ecosystem.IsCommit(revision) || i.Offline {
		return false
	}
	checkout := upstream.ParseCheckout(past.Listing)
	return checkout == nil || (len(checkout) > 1 && checkout.HasSubmodules() != (i.submodules(past) != nil))
}
