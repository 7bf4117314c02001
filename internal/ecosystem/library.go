package ecosystem

// A Library is an Ecosystem whose toolchain compiles its standard library into a cache in each home.
// That work depends on no project, so it can be done once for all of them.
type Library interface {
	// BuildCache is that cache's path from a home.
	BuildCache() string
	// InstalledDriver returns the user's own program that starts builds, or "", and text that changes with its toolchain.
	InstalledDriver() (program, identity string)
	// StartsBuild reports whether a command line is that of a driver that may compile. It is asked at every exec.
	StartsBuild(args []string) bool
	// BuildSettings returns what shapes the library in such a build. A sandbox chooses args and env, so the
	// result has only known names with plain values. It reports false if the build has no use for BuildCache.
	BuildSettings(args, env []string) (settings []string, usesCache bool)
	// Compiles returns the part of the library that a compiler's command line names, or "". It is asked at every exec.
	Compiles(args []string) string
	// Precompile returns the step that compiles parts with a driver. It leaves LibraryCache and LibraryParts in its folder.
	// Settings and parts are only a request: it ignores those that the toolchain does not have.
	Precompile(driver string, settings, parts []string) Step
}

// What the step of a Library leaves: a build cache, and a file with a line for each part in it.
const (
	LibraryCache = "cache"
	LibraryParts = "parts"
)
