package upstream

import (
	"context"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/provgate/provgate/internal/problem"
)

// mostSubmodules bounds what one repository can make this machine fetch.
const mostSubmodules = 200

// Submodules reports whether a submodule's repository may be contacted. Where it is nil, none is fetched.
type Submodules func(Repository) bool

// An UnagreedError names the repositories of submodules that the user must agree to contact.
type UnagreedError struct{ Repositories []Repository }

func (e *UnagreedError) Error() string {
	return fmt.Sprintf("it has submodules at %s, which you have not agreed to contact", e.Repositories)
}

// addSubmodules fetches each by the commit that its superproject records. A branch in .gitmodules plays no part.
func (c *checkingOut) addSubmodules(ctx context.Context, git *bareGit, super CheckedOut) error {
	links, err := git.links(ctx, super.ID, &c.tally)
	if err != nil || len(links) == 0 {
		return err
	}
	if len(c.checkout)+len(links) > mostSubmodules {
		return problem.Refuse("the repository: it has more than %d submodules", mostSubmodules)
	}
	var addresses map[string]string
	if c.submodules != nil {
		addresses = git.submoduleAddresses(ctx, super.ID+":.gitmodules")
	}
	var unagreed []Repository
	for i, link := range links {
		address, wanted := addresses[link.Path]
		if !wanted {
			continue
		}
		repository := super.Repository.submodule(address)
		if !repository.IsRemote() {
			return problem.Refuse("the submodule %s: %q is not the address of a repository on a server", link.Path, shown(address))
		}
		if !c.submodules(repository) {
			unagreed = append(unagreed, repository)
		}
		links[i].Repository = repository
	}
	if len(unagreed) > 0 {
		return &UnagreedError{unagreed}
	}
	for _, link := range links {
		link.Path = path.Join(super.Path, link.Path)
		if link.Repository == "" {
			c.checkout = append(c.checkout, link)
		} else if err := c.add(ctx, link.Path, link.Repository, link.ID); err != nil {
			return fmt.Errorf("the submodule %s: %w", link.Path, err)
		}
	}
	return nil
}

// links returns the folders of a commit that stand for other commits. It counts all of the commit's entries on the way.
func (g *bareGit) links(ctx context.Context, commit string, counted *tally) (links []CheckedOut, err error) {
	take := func(entry treeRecord) error {
		if entry.mode == linkMode && (path.Clean("/"+entry.name) != "/"+entry.name || entry.name == "") {
			return problem.Refuse("the submodule %q: that is no folder of the repository", entry.name)
		}
		if entry.mode == linkMode {
			links = append(links, CheckedOut{Path: entry.name, ID: entry.id})
		}
		return counted.add(entry)
	}
	if err := g.listTree(ctx, commit, func(listing io.Reader) error { return eachRecord(listing, take) }); err != nil {
		return nil, err
	}
	return links, nil
}

// submoduleAddresses reads a .gitmodules, and returns the address for each folder that git would fill.
func (g *bareGit) submoduleAddresses(ctx context.Context, blob string) map[string]string {
	listed, _ := g.command(ctx, "config", "--no-includes", "--blob", blob, "-z", "--list").Output() // without the file there are none
	settings := map[string]string{}
	var names []string
	for entry := range strings.SplitSeq(string(listed), "\x00") {
		key, value, _ := strings.Cut(entry, "\n")
		settings[key] = value
		if name, isPath := strings.CutSuffix(key, ".path"); isPath && strings.HasPrefix(name, "submodule.") {
			names = append(names, name)
		}
	}
	addresses := map[string]string{}
	for _, name := range names {
		if settings[name+".update"] != "none" {
			addresses[path.Clean(settings[name+".path"])] = settings[name+".url"]
		}
	}
	return addresses
}
