package ecosystem

// Conduct is what an archive makes a machine do without being asked, and what it brings along. Two versions are compared by it.
// Each map goes from a name for the user to a text that changes when the thing does.
type Conduct struct {
	// InstallScripts run when it is installed.
	InstallScripts map[string]string
	// AtStart is code that runs when an interpreter starts, and AtBuild when a dependent is compiled.
	AtStart, AtBuild map[string]string
	// Dependencies maps each name to what is asked of it.
	Dependencies map[string]string
}
