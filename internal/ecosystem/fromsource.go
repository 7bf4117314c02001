package ecosystem

// FromSource is a Scripts whose packages may have to be built before they can be installed, as one from git may.
type FromSource interface {
	// BuildSources returns the step that builds those of the purls that need it, in a copy of a tree, or nil if none does.
	// All of them are allowed to run scripts.
	BuildSources(purls []string) *Step
}
