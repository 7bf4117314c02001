package gomod

import (
	"go/version"
	"path"
	"runtime"
	"strings"

	"golang.org/x/mod/module"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/treestore"
)

const (
	toolchainModule = "golang.org/toolchain"
	// rootDir is a toolchain's GOROOT in its tree.
	rootDir = "go"
)

// A toolbox implements ecosystem.Toolbox and ecosystem.Nesting.
type toolbox struct{}

// A toolchain is the plan of one, and its ecosystem.Placement.
type toolchain struct {
	// Name is as in go1.22.0, and Version that of its module.
	Name    string `json:"name"`
	Version string `json:"version"`
}

// Read asks for the module that go would download in a sandbox, which is always Linux.
func (toolbox) Read(tool ecosystem.Lockfile) (*ecosystem.Request, error) {
	t := toolchain{Name: string(tool.Data)}
	t.Version = "v0.0.1-" + t.Name + ".linux-" + runtime.GOARCH
	if !version.IsValid(t.Name) || module.Check(toolchainModule, t.Version) != nil {
		return nil, problem.Refuse("the toolchain %.80q in %s: it is no version of Go", t.Name, tool.File).Hint("name one such as go1.22.0")
	}
	return &ecosystem.Request{
		Key:  tool.ToolKey(t.Version),
		Name: t.Name,
		Pins: []*ecosystem.Pin{newPin(toolchainModule, t.Version, "")},
		Plan: func() ([]byte, error) { return ecosystem.EncodePlan(plan{Toolchain: &t}) },
	}, nil
}

// Use sets GOROOT, as go does when it switches. The user's own value would give this go another's compiler.
func (toolbox) Use(dir, _ string) ecosystem.Use {
	root := path.Join(dir, rootDir)
	return ecosystem.Use{Env: []string{"GOROOT=" + root}, First: []string{root + "/bin"}}
}

func (toolchain) Needs(string) bool { return true }

// Compose restores what a module's archive cannot hold: modes, and files that are called go.mod.
func (t toolchain) Compose(tree *treestore.Draft, units map[string]*treestore.Unit) error {
	purl := newPin(toolchainModule, t.Version, "").PURL
	files := units[purl]
	if files == nil {
		return problem.Refuse("%s: the manifest installs it without pinning it", purl)
	}
	tree.Mount(rootDir)
	for file := range files.Names() {
		name, inside := strings.CutPrefix(file, toolchainModule+"@"+t.Version+"/")
		if !inside {
			continue
		}
		target := rootDir + "/" + name
		tree.Link(target, files, file)
		if path.Base(name) == "_"+modFile {
			tree.Link(path.Join(path.Dir(target), modFile), files, file)
		}
		if isProgram(name) {
			tree.Amend(target, 0o755, func(head []byte) []byte { return head })
		}
	}
	// Another go looks for it on PATH by this name.
	tree.Symlink(rootDir+"/bin/"+t.Name, "go")
	return nil
}

func isProgram(name string) bool {
	runsOthers, _ := path.Match("go_?*_?*_exec", path.Base(name)) // the pattern is a constant
	return strings.HasPrefix(name, "bin/") || strings.HasPrefix(name, "pkg/tool/") || (runsOthers && strings.HasPrefix(name, "lib/"))
}
