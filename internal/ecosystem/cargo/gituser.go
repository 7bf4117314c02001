package cargo

import "github.com/provgate/provgate/internal/ecosystem"

// Git implements ecosystem.GitUser. The library that cargo would use by itself reads no settings from variables.
func (Ecosystem) Git() *ecosystem.Git {
	return &ecosystem.Git{Variables: []string{"CARGO_NET_GIT_FETCH_WITH_CLI=true"}}
}
