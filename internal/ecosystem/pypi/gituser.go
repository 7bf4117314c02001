package pypi

import "github.com/provgate/provgate/internal/ecosystem"

// Git implements ecosystem.GitUser. Poetry would use a library that reads no settings from variables.
func (Ecosystem) Git() *ecosystem.Git {
	return &ecosystem.Git{Variables: []string{"POETRY_SYSTEM_GIT_CLIENT=true"}}
}
