package upstream

import (
	"net/url"
	"path"
	"regexp"
	"strings"
	"sync"
)

// A Repository is the address of one on another machine, without git+ and without a revision.
type Repository string

// RepositoryOf returns that of git+URL#REVISION.
func RepositoryOf(address string) Repository {
	repository, _, _ := strings.Cut(strings.TrimPrefix(address, "git+"), "#")
	return Repository(repository)
}

var repositorySyntax = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:(?:https?|ssh|git)://)?(?:[^/@\s]+@)?(\w[\w.-]*|\[[0-9a-fA-F:]+\])(?::(\d+)/|:?/|:)([\w.~][^\s?#:]*)$`)
})

// Key is the same for every spelling of a repository, whatever the protocol. It is empty for what is no such address.
func (r Repository) Key() string {
	parts := repositorySyntax().FindStringSubmatch(string(r))
	if parts == nil {
		return ""
	}
	return strings.ToLower(parts[1] + "/" + strings.TrimSuffix(strings.TrimRight(parts[3], "/"), ".git"))
}

// IsRemote reports whether git would take it for another machine's, and not for a folder, an option or a program.
func (r Repository) IsRemote() bool {
	authority, _, _ := strings.Cut(string(r), "/")
	return r.Key() != "" && strings.Contains(authority, ":") && r[0] != '-' && !strings.HasPrefix(string(r), "file:")
}

// Is reports whether two addresses name one repository at one port, where the usual ports count as one.
func (r Repository) Is(other Repository) bool {
	port := func(of Repository) string { return repositorySyntax().FindStringSubmatch(string(of))[2] }
	return r.Key() != "" && r.Key() == other.Key() && port(r) == port(other)
}

// submodule returns the repository that an address in r's .gitmodules means, without any login.
func (r Repository) submodule(address string) Repository {
	if !strings.HasPrefix(address, "./") && !strings.HasPrefix(address, "../") {
		if u, err := url.Parse(address); err == nil && strings.HasPrefix(u.Scheme, "http") {
			return Repository(shown(address))
		}
		return Repository(address)
	}
	parts := repositorySyntax().FindStringSubmatch(string(r))
	if parts == nil {
		return ""
	}
	return Repository(strings.TrimSuffix(string(r), parts[3]) + path.Join("/", parts[3], address)[1:])
}

// A HostedFile is what a tool asks a hosting service for, where it could also have used git.
type HostedFile struct {
	Repository Repository
	// Revision is empty for the default branch, and for the repository's page.
	Revision string
	// Archive says that it has all the files of that revision.
	Archive bool
	// Resolves says that it only tells which commit the revision is.
	Resolves bool
}

type hostedForm struct {
	host    string
	archive bool
	address *regexp.Regexp
}

var hostedForms = sync.OnceValue(func() (forms []hostedForm) {
	expand := strings.NewReplacer(".", `\.`, "REPO", `([\w.-]+(?:/|%2F)[\w.-]+)`, "REV", `([\w./+-]*)`)
	add := func(host string, archive bool, addresses ...string) {
		for _, address := range addresses {
			forms = append(forms, hostedForm{host, archive, regexp.MustCompile("^https://" + expand.Replace(address) + "$")})
		}
	}
	add("github.com", true,
		"codeload.github.com/REPO/(?:legacy.)?tar.gz/REV", "github.com/REPO/archive/REV.tar.gz", "api.github.com/repos/REPO/tarball/REV")
	add("github.com", false,
		"github.com/REPO()", "api.github.com/repos/REPO/commits/REV", "raw.githubusercontent.com/REPO/REV/(?:package.json|pyproject.toml)")
	add("gitlab.com", true, `gitlab.com/(?:api/v4/projects/)?REPO/repository/archive.tar.gz\?(?:ref|sha)=REV`)
	add("gitlab.com", false, "gitlab.com/REPO()", "gitlab.com/REPO/raw/REV/package.json")
	add("bitbucket.org", true, "bitbucket.org/REPO/get/REV.tar.gz")
	add("bitbucket.org", false, "bitbucket.org/REPO()", "bitbucket.org/REPO/raw/REV/package.json")
	return forms
})

// HostedFileAt recognises the address of one.
func HostedFileAt(address string) (HostedFile, bool) {
	for _, form := range hostedForms() {
		if parts := form.address.FindStringSubmatch(address); parts != nil {
			repository := Repository("https://" + form.host + "/" + strings.Replace(parts[1], "%2F", "/", 1))
			return HostedFile{repository, parts[2], form.archive, strings.Contains(form.address.String(), "/commits/")}, true
		}
	}
	return HostedFile{}, false
}
