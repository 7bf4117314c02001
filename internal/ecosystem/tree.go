package ecosystem

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/provgate/provgate/internal/treestore"
)

// A Placement is where a manifest's packages go on this platform.
type Placement interface {
	// Needs reports whether this platform installs the artifact.
	Needs(purl string) bool
	// Compose describes the tree. Files outside its mounted folders are notes for the later stages.
	Compose(tree *treestore.Draft, units map[string]*treestore.Unit) error
}

// A Partial is a Placement whose packages may be missing until the ecosystem's Build step has run.
type Partial interface {
	// NeedsBuild reports whether they are.
	NeedsBuild() bool
}

// A File is one that provgate writes.
type File struct {
	Content []byte
	Mode    fs.FileMode
}

// Plain returns a file that is not executable.
func Plain(content []byte) File { return File{content, 0o644} }

// A Step is a command that runs confined, in the lockfile's folder of an otherwise empty project.
type Step struct {
	// What words it for the user, as in "running WHAT".
	What      string
	Args, Env []string
	// Inputs are the files that it finds there, by path from that folder.
	Inputs map[string]File
	// WithProject gives it a copy of the whole project. The result of such a step is never sealed.
	WithProject bool
	// Toolchains are host folders that it must see, beside those on PATH.
	Toolchains []string
	// Variant names all else that its result depends on, such as the build of the tool.
	Variant string
	// Place is the folder that it runs in, if its result has that path in it and so serves no other checkout.
	Place string
	// Optional says that it only makes the tree faster to use, and gives the same result in any folder.
	Optional bool
	// Hint is the next step if it fails.
	Hint string
}

// A Use is what a mounted tree adds to a run.
type Use struct {
	Env []string
	// First and Last are folders for either end of PATH.
	First, Last []string
	// Wrappers come before First, and have scripts that stand in for programs. A profile that limits programs would deny those.
	Wrappers   []string
	Toolchains []string
	// Interpreter is the host's program that the tree links to, if there is one.
	Interpreter string
}

// ImpliedBuild is the install script of a native addon that declares none.
const ImpliedBuild = "install: node-gyp rebuild"

// A Script is an install step that is about to run.
type Script struct {
	PURL string // empty for the project's own
	Step string
}

// OwnScripts are a project's own install scripts.
type OwnScripts struct {
	Names []string
	Step  Step
	// Inputs are patterns for the project's files that they are likely to read.
	Inputs []string
}

// Program returns the real path of a program on PATH, or "".
func Program(name string) string {
	found, _ := exec.LookPath(name)
	if found, _ = filepath.EvalSymlinks(found); !filepath.IsAbs(found) {
		return ""
	}
	return found
}

// Identity tells one build of a program from another. It is empty for a file that is not there.
func Identity(file string) string {
	info, err := os.Stat(file)
	if err != nil {
		return ""
	}
	return fmt.Sprint(file, " ", info.Size(), " ", info.ModTime().UnixNano())
}

// WriteNote leaves a value beside a tree's mounted folders.
func WriteNote(tree *treestore.Draft, name string, value any) error {
	encoded, err := EncodePlan(value)
	tree.Write(name, 0o644, encoded)
	return err
}

// ReadNote reads what WriteNote left in a composed tree.
func ReadNote[Note any](tree, name string) (note Note, err error) {
	encoded, err := os.ReadFile(filepath.Join(tree, name))
	if err != nil {
		return note, err
	}
	return DecodePlan[Note](encoded)
}

// maxDescription bounds a package's own description, which is read whole.
const maxDescription = 64 << 20

// ReadUnitFile reads a file in which a package describes itself.
func ReadUnitFile(files *treestore.Unit, name string) ([]byte, error) {
	return files.ReadFile(name, maxDescription)
}
