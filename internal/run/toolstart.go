package run

import (
	"context"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/compose"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/prepare"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/text"
)

// A launch is a run's command, with what its tool adds to the run. Its trees must be closed.
type launch struct {
	args, env []string
	approvals []session.Approval
	trees     compose.Trees
}

// toolToRun returns nil where the user has said what is to serve the command.
func toolToRun(s *session.Session, o Options) *tool {
	if o.Manifest != "" || o.Image != "" {
		return nil
	}
	return toolOf(s, o.Args)
}

// launchOf puts the program of a pinned tool in its runner's place. Any other command stays as it is.
func launchOf(ctx context.Context, o Options, found admit.Approvals, trees compose.Trees, how prepare.Options) (l launch, err error) {
	t := o.tool
	wish := admit.Wish{Consent: o.Approve}
	if t == nil || t.inProject(found, trees, wish) {
		return launch{args: o.Args}, nil
	}
	approval, err := t.approve(ctx, wish)
	if err != nil {
		return l, err
	}
	l = launch{args: o.Args, env: t.Env, approvals: []session.Approval{approval}}
	if t.isRecorded() {
		return l, nil
	}
	if l.trees, err = prepare.Trees(ctx, t.apart(), l.approvals, how); err != nil {
		return l, err
	}
	program, err := t.program(l.trees[0])
	if err != nil {
		l.trees.Close()
		return l, err
	}
	l.args = append([]string{program}, t.Args...)
	return l, nil
}

// program returns what to start: the program that was named, else the package's only one, else the one that has its name.
func (t *tool) program(tree *compose.Tree) (string, error) {
	bin := t.lock.Ecosystem.Traits().Standalone.Bin
	programs := t.programs(tree)
	names := slices.Sorted(maps.Keys(programs))
	name := t.Program
	if name == "" {
		name = path.Base(t.Packages[0].Name)
		if len(slices.Compact(slices.Sorted(maps.Values(programs)))) == 1 && programs[name] == "" {
			name = names[0]
		}
	}
	_, missing := os.Lstat(filepath.Join(tree.Dir(), bin, name))
	switch {
	case missing == nil:
		return path.Join(tree.Place(), bin, name), nil
	case t.Program != "" && ecosystem.Program(name) != "":
		return name, nil
	case len(names) == 0:
		return "", problem.Fail("%s has no program to start", t.lock.File)
	}
	other := t.lock.Ecosystem.Traits().Standalone.Command(ecosystem.Texts(t.Packages), names[0])
	return "", problem.Fail("%s has no program called %s, but it has %s", t.lock.File, name, text.Few(names, 5)).
		Hint("name one: %s", problem.Command(append([]string{"run", "--"}, other...)...))
}

// programs returns the files of the first package's own programs, by their names. The package chooses those, so odd ones are left out.
func (t *tool) programs(tree *compose.Tree) map[string]string {
	const most = 16 << 20
	read := func(name string) []byte {
		file, err := os.OpenInRoot(tree.Dir(), strings.TrimPrefix(name, ecosystem.PluginDir+"/"))
		if err != nil {
			return nil
		}
		defer file.Close()
		content, _ := io.ReadAll(io.LimitReader(file, most))
		return content
	}
	programs := t.lock.Ecosystem.Traits().Alone.Programs(t.Packages[0].Name, tree.Dir(), read)
	maps.DeleteFunc(programs, func(name, _ string) bool { return !ecosystem.IsProgramName(name) })
	return programs
}
