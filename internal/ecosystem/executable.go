package ecosystem

import (
	"io/fs"
	"time"
)

// An Executable is a compiled program that says how it was built. All that it says is a stranger's word.
type Executable interface {
	// Origin says where its source and its toolchain are to be had. An error says why its build is not repeated.
	Origin() (ExecutableOrigin, error)
	// Repeat returns the script that builds it again.
	Repeat(ExecutableSource) (Repetition, error)
	// Normalise returns it with the marks of another build's, and the name of that normalisation. Without one, it is unchanged.
	Normalise(rebuilt []byte) (content []byte, name string)
	// Explain returns lines that name what differs, with "-" for the rebuilt one, and the likely causes.
	Explain(rebuilt []byte) (diff, causes []string)
}

// An ExecutableOrigin is what a program says that it was made from.
type ExecutableOrigin struct {
	// Program names it for the user.
	Program string
	// Release is set if it was built from a registry's artifact, with that Checksum. Claims then has only its unit's folder.
	Release  *Ask
	Checksum string
	Claims   Claims
	// Toolchain is nil if this machine's is the same release.
	Toolchain *ToolPin
}

// An ExecutableSource is what provgate has found for an origin.
type ExecutableSource struct {
	// Files are those of the commit, or of the release.
	Files fs.FS
	// Commit and Time are empty for a release.
	Commit string
	Time   time.Time
	// Tags are those that point at the commit.
	Tags []string
}

// A Repetition is a program's build, as far as the program and its source tell it.
type Repetition struct {
	// Script is run as a BuildScript is. It leaves the program of each attempt in $OUT, under its number from 0.
	Script string
	// Folder is that of the source in which it builds.
	Folder   string
	Attempts []Attempt
}

// An Attempt is one guess at the settings that a program does not record.
type Attempt struct {
	// Settings are shown with the verdict.
	Settings []string
	// Unexplained is data that goes from the program into the build, and that the source does not have. With any, a match is no evidence.
	Unexplained []string
}
