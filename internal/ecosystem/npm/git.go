package npm

import (
	"fmt"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
)

var hostedShortcuts = map[string]string{"github": "github.com", "gitlab": "gitlab.com", "bitbucket": "bitbucket.org"}

// gitAddress recognises a git dependency and returns it as git+SCHEME://HOST/PATH#COMMIT.
func gitAddress(resolved string) (address string, isGit bool, err error) {
	scheme, rest, _ := strings.Cut(resolved, ":")
	repository, commit, _ := strings.Cut(rest, "#")
	switch host, shortcut := hostedShortcuts[scheme]; {
	case shortcut:
		address = "git+https://" + host + "/" + strings.TrimSuffix(repository, ".git") + ".git"
	case scheme == "git":
		address = "git+git:" + repository
	case strings.HasPrefix(scheme, "git+"):
		address = scheme + ":" + repository
	default:
		return "", false, nil
	}
	if !ecosystem.IsCommit(commit) {
		return "", true, fmt.Errorf("the git dependency %s is not locked to a commit", resolved)
	}
	return address + "#" + commit, true, nil
}

// gitRepository reduces each of npm's spellings of a repository to host/path.
func gitRepository(spec string) string {
	spec, _, _ = strings.Cut(strings.ToLower(spec), "#")
	if _, rest, isURL := strings.Cut(spec, "://"); isURL {
		spec = rest
	} else if scheme, rest, _ := strings.Cut(spec, ":"); hostedShortcuts[scheme] != "" {
		spec = hostedShortcuts[scheme] + "/" + rest
	} else if !strings.Contains(spec, ":") {
		spec = hostedShortcuts["github"] + "/" + spec
	}
	return strings.TrimSuffix(strings.Replace(spec[strings.Index(spec, "@")+1:], ":", "/", 1), ".git")
}
