package run

import (
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/policy"
)

// withoutProject returns a profile that grants nothing in the project's folder. It is for a command that was typed
// where there is no project, such as in the home, which no grant may open as a whole.
func withoutProject(profile policy.Profile) policy.Profile {
	inProject := func(grant policy.PathGrant) bool { return strings.HasPrefix(grant.Path, "${project}") }
	profile.Filesystem = slices.DeleteFunc(slices.Clone(profile.Filesystem), inProject)
	return profile
}
