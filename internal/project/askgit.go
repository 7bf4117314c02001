package project

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/statedir"
)

// gitDeadline keeps a pipe in place of a file from stalling a run for ever.
func gitDeadline() time.Time { return time.Now().Add(30 * time.Second) }

// gitEnvironment has what locates the user's configuration, and nothing that would choose another repository or index.
func gitEnvironment() (env []string) {
	for _, name := range []string{"HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"} {
		if value, set := os.LookupEnv(name); set {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// git runs the host's git so that it starts no program: no fsmonitor, no hook, and no transport to fetch a missing object.
func (r repository) git(deadline time.Time, args ...string) (string, error) {
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	options := []string{"--git-dir", r.own, "--work-tree", r.workTree, "-c", "core.fsmonitor=", "-c", "core.hooksPath=" + os.DevNull}
	cmd := exec.CommandContext(ctx, "git", append(options, args...)...)
	cmd.Dir = r.workTree
	cmd.Env = append(gitEnvironment(), "PATH="+os.Getenv("PATH"), "GIT_ALLOW_PROTOCOL=", "GIT_NO_LAZY_FETCH=1")
	output, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%w: %.200s", err, strings.TrimSpace(string(exit.Stderr)))
	}
	return string(output), err
}

// remembered returns an answer of git's, and asks again only once a file that it depends on has changed.
// Starting git would otherwise add a good part to every run.
func (r repository) remembered(cacheDir, question string, ask func() (answer, dependsOn []string, err error)) ([]string, error) {
	key := fmt.Sprint(question, r, gitEnvironment())
	note := filepath.Join(cacheDir, "git-"+statedir.Name(key))
	asked := time.Now()
	// A note has the stamps, the files that they are of, an empty field, and the answer.
	fields := readNote(note)
	if end := slices.Index(fields, ""); end > 0 {
		if now, _ := stamps(fields[1:end], asked); now == fields[0] {
			return fields[end+1:], nil
		}
	}
	answer, dependsOn, err := ask()
	if now, allSettled := stamps(dependsOn, asked); err == nil && allSettled {
		writeNote(note, slices.Concat([]string{now}, dependsOn, []string{""}, answer))
	}
	return answer, err
}

// gitlinks returns the submodules' paths as the index has them. Git enters those, whatever .gitmodules says.
func (r repository) gitlinks() (paths, dependsOn []string, err error) {
	index := r.own + "/index"
	if !filetree.Exists(index) {
		return nil, []string{index}, nil
	}
	listed, err := r.git(gitDeadline(), "ls-files", "--stage", "-z")
	for entry := range strings.SplitSeq(listed, "\x00") {
		_, path, _ := strings.Cut(entry, "\t")
		if strings.HasPrefix(entry, "160000 ") {
			paths = append(paths, path)
		}
	}
	return paths, []string{index}, err
}

// declared returns the paths in .gitmodules, which may name a submodule that is not in the index yet.
func (r repository) declared() (paths, dependsOn []string, err error) {
	file := r.workTree + "/.gitmodules"
	if isFile(file) {
		// One that git cannot read declares nothing.
		listed, _ := r.git(gitDeadline(), "config", "--file", file, "--null", "--get-regexp", `^submodule\..*\.path$`)
		for entry := range strings.SplitSeq(listed, "\x00") {
			if _, path, _ := strings.Cut(entry, "\n"); filepath.IsLocal(path) {
				paths = append(paths, path)
			}
		}
	}
	return paths, []string{file}, nil
}

// The kinds of setting. Each is followed by its value.
const (
	configFile = "file "
	hooksPath  = "hooks "
	command    = "command "
)

// settings returns every file that git's configuration comes from or would come from, the hooks paths, and the commands.
func (r repository) settings() (settings, dependsOn []string, err error) {
	home := os.Getenv("HOME")
	files := []string{
		cmp.Or(os.Getenv("GIT_CONFIG_SYSTEM"), "/etc/gitconfig"),
		cmp.Or(os.Getenv("GIT_CONFIG_GLOBAL"), home+"/.gitconfig"),
		cmp.Or(os.Getenv("XDG_CONFIG_HOME"), home+"/.config") + "/git/config",
		r.common + "/config",
		r.own + "/config.worktree",
	}
	listed, err := r.git(gitDeadline(), "config", "--list", "--includes", "--show-origin", "--null")
	for fields := strings.Split(listed, "\x00"); len(fields) >= 2; fields = fields[2:] {
		origin, inFile := strings.CutPrefix(fields[0], "file:")
		if !inFile {
			continue // one of provgate's own options
		}
		files = append(files, origin)
		switch key, value, _ := strings.Cut(fields[1], "\n"); {
		case key == "include.path" || (strings.HasPrefix(key, "includeif.") && strings.HasSuffix(key, ".path")):
			dir, _ := filepath.Split(origin)
			files = append(files, from(dir, inHome(value)))
		case key == "core.hookspath":
			settings = append(settings, hooksPath+inHome(value))
		case namesCommand(key):
			settings = append(settings, command+value)
		}
	}
	slices.Sort(files)
	for _, file := range slices.Compact(files) {
		settings = append(settings, configFile+file)
		dependsOn = append(dependsOn, from(r.workTree, file))
	}
	return settings, append(dependsOn, r.own+"/HEAD"), err // an include may depend on the branch
}

// The keys, without any subsection, whose value git runs. Aliases are left out: the user types those.
var commandKeys = strings.Fields(`core.fsmonitor core.editor core.pager core.askpass core.sshcommand sequence.editor interactive.difffilter
	diff.external diff.command diff.textconv filter.clean filter.smudge filter.process merge.driver
	gpg.program gpg.defaultkeycommand trailer.cmd trailer.command hook.command`)

func namesCommand(key string) bool {
	section, _, _ := strings.Cut(key, ".")
	return section == "pager" || slices.Contains(commandKeys, section+filepath.Ext(key))
}

func inHome(path string) string {
	if below, ok := strings.CutPrefix(path, "~/"); ok {
		return os.Getenv("HOME") + "/" + below
	}
	return path
}
