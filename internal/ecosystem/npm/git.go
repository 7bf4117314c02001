package npm

import (
	"fmt"
	"strings"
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
	if (len(commit) != 40 && len(commit) != 64) || strings.Trim(commit, "0123456789abcdef") != "" {
		return "", true, fmt.Errorf("the git dependency %s is not locked to a commit", resolved)
	}
	return address + "#" + commit, true, nil
}
