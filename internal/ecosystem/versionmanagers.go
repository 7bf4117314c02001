package ecosystem

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"al.essio.dev/pkg/shellescape"
)

// A VersionManager installs releases side by side.
type VersionManager struct {
	// The user has it if the folder Root exists, or if Program is on PATH.
	Root, Program string
	// Releases is the folder in Root that has one for each release, and Below the way from there to the parent of bin.
	Releases, Below string
	// Command installs the release that stands for {version}.
	Command string
}

func (m VersionManager) present() bool {
	_, err := os.Stat(m.Root)
	return err == nil || (m.Program != "" && Program(m.Program) != "")
}

// MiseAndAsdf returns those two, which each have a name for a language.
func MiseAndAsdf(inAsdf, inMise string) []VersionManager {
	return []VersionManager{
		{
			Root:     cmp.Or(os.Getenv("MISE_DATA_DIR"), InDataHome("mise")),
			Releases: "installs/" + inMise, Command: "mise install " + inMise + "@{version}",
		},
		{
			Root:     cmp.Or(os.Getenv("ASDF_DATA_DIR"), InHome(".asdf")),
			Releases: "installs/" + inAsdf, Command: "asdf install " + inAsdf + " latest:{version}",
		},
	}
}

// InDataHome returns a path in the user's data folder.
func InDataHome(name string) string {
	return filepath.Join(cmp.Or(os.Getenv("XDG_DATA_HOME"), InHome(".local/share")), name)
}

// OnPath returns the program that the runtime's name starts, without following links, or "".
func (r *Runtime) OnPath() string {
	found, _ := exec.LookPath(r.Program)
	return found
}

func (r *Runtime) usual() string {
	switch {
	case r.Usual != nil:
		return r.Usual()
	case r.Programs != nil:
		return cmp.Or(r.Programs()...)
	}
	return r.OnPath()
}

// programs returns where a release's program may be.
func (r *Runtime) programs() (files []string) {
	// A proxy starts only what its own manager has installed.
	if r.Proxied != nil && r.Proxied() {
		return r.Managers()[0].Programs(r.Program)
	}
	if r.Programs != nil {
		return r.Programs()
	}
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		files = append(files, filepath.Join(dir, r.Program))
	}
	for _, manager := range r.Managers() {
		files = append(files, manager.Programs(r.Program)...)
	}
	return files
}

// Programs returns where each of a manager's releases would have a program.
func (m VersionManager) Programs(name string) (files []string) {
	dir := filepath.Join(m.Root, m.Releases)
	if !filepath.IsAbs(dir) {
		return nil
	}
	entries, _ := os.ReadDir(dir) // the user may not have it
	for _, entry := range entries {
		files = append(files, filepath.Join(dir, entry.Name(), m.Below, "bin", name))
	}
	return files
}

// InstallCommand returns the command that installs a wished release, by a version manager that the user has.
func (r *Runtime) InstallCommand(w RuntimeWish) string {
	managers := slices.DeleteFunc(r.Managers(), func(m VersionManager) bool { return m.Command == "" })
	manager := managers[max(slices.IndexFunc(managers, VersionManager.present), 0)]
	return strings.ReplaceAll(manager.Command, "{version}", shellescape.Quote(w.Install[:min(len(w.Install), longestWish)]))
}

// heldByProject is the process's, as PATH is: an ecosystem also chooses where it is given no more than a folder.
var heldByProject atomic.Pointer[func(path string) bool]

// KeepOutOf sets the test for the paths that a project could have written or redirected. No runtime there is started or chosen.
func KeepOutOf(holds func(path string) bool) { heldByProject.Store(&holds) }

// IsUsersOwn reports whether a path passes that test.
func IsUsersOwn(path string) bool {
	holds := heldByProject.Load()
	return holds == nil || !(*holds)(path)
}

// IsShim reports whether a program, by its real path, only passes on to one that a version manager picks.
func IsShim(program, name string) bool {
	return filepath.Base(filepath.Dir(program)) == "shims" || !strings.HasPrefix(filepath.Base(program), name)
}

// AskProgram returns what one of the user's programs prints, or "" if it fails or a project could have written it.
// It starts away from the project and with no variables, so that it loads nothing else.
func AskProgram(program string, args ...string) string {
	if !IsUsersOwn(program) {
		return ""
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	command := exec.CommandContext(ctx, program, args...)
	command.Dir = "/"
	command.Env = []string{}
	output, err := command.Output()
	if err != nil {
		return ""
	}
	return strings.TrimSpace(string(output))
}
