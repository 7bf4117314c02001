package ecosystem

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/provgate/provgate/internal/upstream"
)

// Git says how an ecosystem's tools use repositories.
type Git struct {
	// Repositories returns those that one of its lockfiles or declaring files depends on. With no file, content is a command.
	// If it is nil, they are those of RepositoriesIn.
	Repositories func(file string, content []byte) []upstream.Repository
	// SkipsSubmodules, if set, reports whether the tool of a lockfile leaves out those of a repository.
	SkipsSubmodules func(lockfile string, repository upstream.Repository) bool
	// Variables make its tools fetch with the git program, which a recording sets up for the gate.
	Variables []string
}

// Named returns the repositories that a file depends on or, with no file, a command. An ecosystem without Git has none.
func (g *Git) Named(file string, content []byte) []upstream.Repository {
	switch {
	case g == nil:
		return nil
	case g.Repositories != nil:
		return g.Repositories(file, content)
	}
	return RepositoriesIn(content)
}

// FetchesSubmodules reports whether the tool of a lockfile would fetch those of a repository.
func (g *Git) FetchesSubmodules(lockfile string, repository upstream.Repository) bool {
	return g != nil && (g.SkipsSubmodules == nil || !g.SkipsSubmodules(lockfile, repository))
}

// A GitUser is an Ecosystem whose packages may come from repositories.
type GitUser interface{ Git() *Git }

// GitOf returns nil unless eco is a GitUser.
func GitOf(eco Ecosystem) *Git {
	if user, is := eco.(GitUser); is {
		return user.Git()
	}
	return nil
}

var gitSpellings = sync.OnceValue(func() *regexp.Regexp {
	const rest = `[^\s"',;#?(){}]+`
	return regexp.MustCompile(`(?:\bgit"?\s*[=:]\s*["']|--git[= ])(` + rest + `)|\bgit\+(` + rest + `)|` +
		`\b((?:git://|ssh://|git@)` + rest + `)|\b(https?://` + rest + `\.git)#`)
})

// RepositoriesIn finds what a text marks as the address of a repository. It is quick enough for a lockfile at every start.
func RepositoriesIn(content []byte) (repositories []upstream.Repository) {
	for {
		at := bytes.Index(content, []byte("git"))
		if at < 0 {
			return repositories
		}
		if after := content[at+len("git"):]; len(after) == 0 || !strings.ContainsRune(`+@:# ="`, rune(after[0])) {
			content = after
			continue
		}
		var line []byte
		line, content, _ = bytes.Cut(content[bytes.LastIndexAny(content[:at], "\n")+1:], []byte("\n"))
		if bytes.HasPrefix(bytes.TrimSpace(line), []byte("#")) {
			continue
		}
		for _, found := range gitSpellings().FindAllSubmatch(line, -1) {
			repository := NamedRepository(string(bytes.Join(found[1:], nil)))
			if repository.IsRemote() && !slices.Contains(repositories, repository) {
				repositories = append(repositories, repository)
			}
		}
	}
}

// NamedRepository returns an address as git takes it: without a login, a revision after @, or a colon in place of a slash.
func NamedRepository(address string) upstream.Repository {
	address = WithoutUser(string(upstream.RepositoryOf(address)))
	if at := strings.LastIndex(address, "@"); at >= 0 && upstream.Repository(address[:at]).IsRemote() {
		address = address[:at]
	}
	rest, isSSH := strings.CutPrefix(address, "ssh://")
	authority, _, _ := strings.Cut(rest, "/")
	if colon := strings.LastIndex(authority, ":"); isSSH && colon >= 0 && strings.Trim(authority[colon+1:], "0123456789]") != "" {
		address = "ssh://" + rest[:colon] + "/" + rest[colon+1:]
	}
	return upstream.Repository(address)
}
