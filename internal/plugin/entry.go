package plugin

import (
	"cmp"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/prepare"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/text"
)

// An entry is how a plugin starts.
type entry struct {
	args []string
	// programs may start without a grant: the first program, and its interpreter.
	programs []string
	// interpreter is what the kernel would put before args, for a script.
	interpreter []string
}

func (p *prepared) entry(args []string) (e entry, err error) {
	command := p.Block.Command
	if len(command) == 0 {
		if command, err = p.ownCommand(len(args) > 0); err != nil {
			return e, err
		}
	}
	program := p.locate(command[0])
	e = entry{args: slices.Concat([]string{program}, command[1:], args), programs: []string{program}}
	head := p.Read(program, 256)
	interpreter := interpreterIn(head)
	var launcher []string
	if p.Packages != nil {
		launcher = p.Packages.Ecosystem.Traits().Alone.Launcher(program, string(head), len(interpreter) > 0)
	}
	if launcher != nil {
		e.args = append(launcher, e.args[1:]...)
		// A launcher in the tree is a link to the host's interpreter, and that is what starts.
		use := p.Packages.Ecosystem.Use(ecosystem.PluginDir, p.trees[0].Composed.Dir())
		e.programs = []string{cmp.Or(use.Interpreter, launcher[0])}
	} else if len(interpreter) > 0 {
		e.programs = append(e.programs, interpreter[0])
		e.interpreter = interpreter
	}
	// These names are the plugin's own choice, and must not be read as patterns.
	for _, name := range e.programs {
		if strings.ContainsAny(name, `*?[$\`) {
			return e, problem.Refuse("plugin %q: it names %q as its program, which would stand for others too", p.Block.Name, name).
				Hint(chooseCommand)
		}
	}
	return e, nil
}

const chooseCommand = `name one in its block, with provgate policy edit: command = ["PROGRAM"]`

// interpreterIn looks through env, as the sandbox does.
func interpreterIn(head []byte) []string {
	line, _, _ := strings.Cut(string(head), "\n")
	line, isScript := strings.CutPrefix(line, "#!")
	words := strings.Fields(line)
	for i, word := range words {
		if isScript && (i > 0 || path.Base(word) != "env") && !strings.HasPrefix(word, "-") && !strings.Contains(word, "=") {
			return words[i:]
		}
	}
	return nil
}

// ownCommand is what the plugin says it starts as. As with Docker, arguments replace an image's default ones.
func (p *prepared) ownCommand(hasArguments bool) ([]string, error) {
	if p.image != nil && hasArguments && len(p.image.Entrypoint) > 0 {
		return p.image.Entrypoint, nil
	}
	if p.image != nil && len(p.image.Command) > 0 {
		return p.image.Command, nil
	}
	programs := p.programs()
	names := slices.Sorted(maps.Keys(programs))
	if len(slices.Compact(slices.Sorted(maps.Values(programs)))) == 1 {
		return names[:1], nil
	}
	for _, wanted := range []string{path.Base(p.Package), p.Block.Name} {
		if at := slices.IndexFunc(names, func(name string) bool { return path.Base(name) == wanted }); at >= 0 {
			return names[at : at+1], nil
		}
	}
	if len(names) == 0 {
		return nil, problem.Fail("plugin %q has no program to start", p.Block.Name).Hint(chooseCommand)
	}
	return nil, problem.Fail("plugin %q has several programs: %s", p.Block.Name, text.Few(names, 5)).Hint(chooseCommand)
}

// locate returns a program's path in the sandbox, or a bare name that is left to PATH.
func (p *prepared) locate(name string) string {
	switch own := p.programs()[name]; {
	case own != "":
		return own
	case path.IsAbs(name):
		return name
	case p.image != nil && strings.Contains(name, "/"):
		return path.Join("/", p.image.WorkingDir, name)
	case p.image != nil:
		for _, dir := range p.image.Path() {
			if found := path.Join("/", dir, name); len(p.Read(found, 1)) > 0 {
				return found
			}
		}
	case strings.Contains(name, "/"):
		return path.Join(ecosystem.PluginDir, name)
	}
	return name
}

// programs returns the paths of the plugin's own programs by their names. Those of its dependencies are not among them.
func (p *prepared) programs() map[string]string {
	const most = 16 << 20
	programs := map[string]string{}
	switch {
	case p.Packages != nil:
		read := func(name string) []byte { return p.Read(name, most) }
		return p.Packages.Ecosystem.Traits().Alone.Programs(p.Package, p.trees[0].Dir(), read)
	case p.archive != nil:
		_ = fs.WalkDir(os.DirFS(p.onHost(ecosystem.PluginDir)), ".", func(name string, file fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			if info, err := file.Info(); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
				programs[name] = path.Join(ecosystem.PluginDir, name)
			}
			return nil
		})
	}
	return programs
}

// Read returns the start of one of the plugin's files, by its path in the sandbox, or nothing.
func (p *prepared) Read(name string, most int64) []byte {
	file, err := os.Open(p.onHost(name))
	if err != nil {
		return nil
	}
	defer file.Close()
	content, _ := io.ReadAll(io.LimitReader(file, most))
	return content
}

// onHost finds a path of the sandbox in the plugin's snapshot, or returns "". No link leads out of that.
func (p *prepared) onHost(name string) string {
	switch below := strings.TrimPrefix(name, ecosystem.PluginDir); {
	case p.image != nil:
		return resolveWithin(p.image.Folder(), name)
	case !sandbox.Within(name, ecosystem.PluginDir):
		return ""
	case p.archive != nil:
		return resolveWithin(filepath.Join(p.archive.Dir(), prepare.ArchiveFolder), below)
	default:
		return resolveWithin(p.trees[0].Dir(), below)
	}
}

// resolveWithin follows links as if root were /.
func resolveWithin(root, name string) string {
	const mostLinks = 40
	resolved := "/"
	rest := strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		next := path.Join(resolved, rest[0])
		target, notLink := os.Readlink(root + next)
		rest = rest[1:]
		if notLink != nil {
			resolved = next
			continue
		}
		links++
		if links > mostLinks {
			return ""
		}
		rest = append(strings.Split(target, "/"), rest...)
		if path.IsAbs(target) {
			resolved = "/"
		}
	}
	return root + resolved
}
