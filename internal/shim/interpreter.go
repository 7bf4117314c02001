package shim

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/project"
	"github.com/provgate/provgate/internal/statedir"
)

// triedVariable lists the folders of version managers' shims that this process has been through. Where such a manager
// is set to the system's release, it starts the first other program on PATH, and that is provgate again.
const triedVariable = "PROVGATE_SHIM_TRIED"

// Interpreter replaces provgate with the user's own program, if args start an interpreter on something that is not
// a known project's. It returns nil if the command is to be confined. path is the user's PATH.
func Interpreter(args []string, path string) error {
	shims := TraitsOf(args[0]).Shims
	if !slices.Contains(shims.Interpreters, args[0]) {
		return nil
	}
	dirs, err := statedir.Find()
	if err != nil {
		return err
	}
	p, err := project.Find(".")
	if err != nil {
		return err
	}
	p.Written = project.ReadWritten(dirs.Written())
	if project.Known(p) && !startsHostScript(p, args[1:], shims.ShebangFlags) {
		return nil
	}
	return becomeNext(p, args, path)
}

// startsHostScript takes only the arguments that a shebang gives. Any other option might load the project's code.
func startsHostScript(p project.Project, args, flags []string) bool {
	first := slices.IndexFunc(args, func(arg string) bool { return !slices.Contains(flags, arg) })
	if first < 0 || strings.HasPrefix(args[first], "-") {
		return false
	}
	script := args[first]
	if !filepath.IsAbs(script) {
		script = p.Dir + "/" + script // Join would drop a link before ".."
	}
	info, err := os.Stat(script)
	return err == nil && info.Mode().IsRegular() && !p.Holds(script)
}

func becomeNext(p project.Project, args []string, path string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	process := fmt.Sprint(os.Getpid(), args[0])
	tried := filepath.SplitList(os.Getenv(triedVariable))
	if len(tried) == 0 || tried[0] != process {
		tried = []string{process}
	}
	for _, dir := range filepath.SplitList(path) {
		program := filepath.Join(dir, args[0])
		if !filepath.IsAbs(dir) || isShims(dir) || slices.Contains(tried, dir) {
			continue
		}
		if !isProgram(program) || sameFile(program, self) || p.Written.Tainted(program) {
			continue
		}
		_ = os.Setenv("PATH", path) // both values come from the environment
		if filepath.Base(dir) == "shims" {
			_ = os.Setenv(triedVariable, strings.Join(append(tried, dir), ":"))
		}
		// Under its bare name, Python would look for itself on PATH, and find the shim.
		err := syscall.Exec(program, append([]string{program}, args[1:]...), os.Environ())
		return problem.Fail("cannot start %s: %w", program, err)
	}
	return problem.Fail("%s: %w", args[0], ErrNotInstalled)
}
