package job

import (
	"fmt"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/gate"
	"github.com/provgate/provgate/internal/upstream"
)

// namedRepositories goes by the lockfiles' text, so that a start decodes no manifest. It only sets git up, and grants nothing.
func (j *job) namedRepositories() []upstream.Repository {
	if j.Gate.Serves == NoPackages {
		return nil
	}
	named := slices.Clone(j.Gate.Git.Repositories)
	for _, lock := range j.lockfiles {
		if lock.IsLockfile() {
			named = append(named, ecosystem.GitOf(lock.Ecosystem).Named(lock.File, lock.Data)...)
		}
	}
	return named
}

func (j *job) repositoryOrigins() (origins []string) {
	for _, repository := range j.named() {
		if ecosystem.IsWeb(string(repository)) {
			origins = append(origins, ecosystem.Origin(string(repository)))
		}
	}
	return origins
}

// gitVariables have git ask the gate where it would use ssh or its own protocol.
func (j *job) gitVariables() (variables []string) {
	var prefixes []string
	// In the real project, git must show the project's own remotes as they are.
	if j.Sees.StandIn != "" && j.Gate.Serves != NoPackages {
		prefixes = []string{"ssh://", "git+ssh://", "git://", "git@"}
	}
	for _, repository := range j.named() {
		// A rule is for every address that starts so. With its ending, app.git leaves the project's own app-web.git alone.
		if address := string(repository); !ecosystem.IsWeb(address) {
			prefixes = append(prefixes, address, "git+"+address)
		}
	}
	prefixes = ecosystem.Union(prefixes)
	for i, prefix := range prefixes {
		_, rest, isURL := strings.Cut(prefix, "://")
		if !isURL {
			rest = prefix
		}
		variables = append(variables,
			fmt.Sprintf("GIT_CONFIG_KEY_%d=url.https://%s/%s.insteadOf", i, gate.GitHost, rest), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, prefix))
	}
	if len(prefixes) > 0 {
		variables = append(variables, fmt.Sprintf("GIT_CONFIG_COUNT=%d", len(prefixes)))
	}
	for eco := range j.Gate.Recorded {
		if git := ecosystem.GitOf(eco); git != nil && len(j.Gate.Git.Repositories) > 0 {
			variables = append(variables, git.Variables...)
		}
	}
	return variables
}
