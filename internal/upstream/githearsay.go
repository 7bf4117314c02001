package upstream

import (
	"context"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/problem"
)

// withoutLogins are git's settings for an address that is hearsay. An empty value clears the user's list.
var withoutLogins = []string{"-c", "credential.helper=", "-c", "core.askPass=", "-c", "http.extraHeader=", "-c", "http.cookieFile="}

// Hearsay returns the https address for one that a stranger has given, without any login. It is empty if there is none.
func Hearsay(address string) Repository {
	repository := RepositoryOf(address)
	parts := repositorySyntax().FindStringSubmatch(string(repository))
	if !repository.IsRemote() || !regexp.MustCompile(`^[\w.~/+-]+$`).MatchString(parts[3]) || filetree.Climbs(parts[3]) {
		return ""
	}
	host := parts[1]
	if parts[2] != "" && strings.HasPrefix(string(repository), "http") {
		host += ":" + parts[2]
	}
	return Repository("https://" + host + "/" + parts[3])
}

// checkPublic keeps a stranger's word from leading into this machine or its network.
func checkPublic(ctx context.Context, remote string) error {
	address, err := url.Parse(remote)
	if err != nil {
		return err
	}
	if isPrivate(ctx, address.Hostname()) {
		return problem.Refuse("to contact %s on a package's word: it is on this machine or a private network", address.Host).
			Hint("if the repository is there, name it yourself: --source URL")
	}
	return nil
}

func isPrivate(ctx context.Context, host string) bool {
	// curl takes these names for this machine without asking anybody.
	if strings.HasSuffix("."+strings.ToLower(strings.TrimSuffix(host, ".")), ".localhost") {
		return true
	}
	found, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host) // a proxy may know a name that this machine does not
	return slices.ContainsFunc(found, func(ip netip.Addr) bool { return !IsPublic(ip) })
}
