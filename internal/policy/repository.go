package policy

import (
	"slices"
	"strings"
)

// A repository is an address of git's, in the one spelling by which rebuilds are held against a demand.
type repository struct {
	// scheme is empty for https and ssh, which both prove who the host is. Any other is only equal to itself.
	scheme string
	host   string
	path   string
}

var provingSchemes = map[string]string{"https": ":443", "ssh": ":22"}

// parseRepository reads an address or a pattern. It gives up on one that a server might take for another path than it seems to have.
func parseRepository(address string) (r repository, ok bool) {
	isOdd := func(c rune) bool { return c <= ' ' || c > '~' || strings.ContainsRune(`%?#\;`, c) }
	if strings.ContainsFunc(address, isOdd) {
		return r, false
	}
	scheme, rest, isURL := strings.Cut(strings.TrimPrefix(strings.ToLower(address), "git+"), "://")
	if !isURL {
		rest = scheme
		scheme = "https"
		// git reads HOST:PATH as an address for ssh.
		if host, path, found := strings.Cut(rest, ":"); found && !strings.Contains(host, "/") {
			rest = host + "/" + strings.TrimPrefix(path, "/")
		}
	}
	r.host, r.path, _ = strings.Cut(rest, "/")
	r.host = r.host[strings.LastIndex(r.host, "@")+1:]
	if port, proves := provingSchemes[scheme]; proves {
		r.host = strings.TrimSuffix(r.host, port)
	} else {
		r.scheme = scheme
	}
	r.path = strings.TrimSuffix(strings.TrimRight(r.path, "/"), ".git")
	segments := strings.Split(r.path, "/")
	return r, r.host != "" && !slices.Contains(segments, "..") && !slices.Contains(segments, ".")
}

// matchesRepository reports whether an address is a spelling of a repository that the pattern covers.
// A * in the pattern's host never reaches into the address's path.
func matchesRepository(pattern, address string) bool {
	wanted, isPattern := parseRepository(pattern)
	found, isAddress := parseRepository(address)
	if wanted.path == "" && strings.HasSuffix(wanted.host, "*") {
		wanted.path = "*"
	}
	return isPattern && isAddress && wanted.scheme == found.scheme && Glob(wanted.host, found.host) && Glob(wanted.path, found.path)
}
