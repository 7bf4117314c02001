package gomod

import (
	"bytes"
	"debug/buildinfo"
	"errors"
	"fmt"
	"go/version"
	"io/fs"
	"path"
	"runtime/debug"
	"strings"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"

	"github.com/provgate/provgate/internal/ecosystem"
)

// A program implements ecosystem.Executable.
type program struct {
	content  []byte
	info     *debug.BuildInfo
	settings map[string]string
}

// readProgram implements Traits.Executable.
func readProgram(content []byte) ecosystem.Executable {
	if p := parseProgram(content); p != nil {
		return p
	}
	return nil
}

func parseProgram(content []byte) *program {
	// The readers of object files may panic on a hostile one, which is then no program.
	defer func() { _ = recover() }()
	info, err := buildinfo.Read(bytes.NewReader(content))
	if err != nil {
		return nil
	}
	return newProgram(content, info)
}

func newProgram(content []byte, info *debug.BuildInfo) *program {
	p := &program{content: content, info: info, settings: map[string]string{}}
	for _, setting := range info.Settings {
		p.settings[setting.Key] = setting.Value
	}
	return p
}

// installed reports whether its module came from a proxy, as with go install MODULE@VERSION.
func (p *program) installed() bool { return p.info.Main.Sum != "" }

func (p *program) trimmed() bool { return p.settings["-trimpath"] == "true" }

// toolchain leaves out the experiments that follow its name.
func (p *program) toolchain() string {
	name, _, _ := strings.Cut(p.info.GoVersion, "X:")
	return strings.TrimRight(name, " -")
}

// Origin returns the claims beside an error, since they tell which kind of rebuild is meant.
func (p *program) Origin() (ecosystem.ExecutableOrigin, error) {
	main := p.info.Main
	origin := ecosystem.ExecutableOrigin{Program: p.info.Path + " " + main.Version, Checksum: main.Sum}
	if p.installed() {
		origin.Release = &ecosystem.Ask{Kind: ecosystem.Artifact, Name: main.Path, Version: main.Version}
		origin.Claims.Folder = main.Path + "@" + main.Version
	} else {
		origin.Claims = ecosystem.Claims{
			Repository: repositoryOf(main.Path), RepositoryIn: "the module's path", Commit: p.settings["vcs.revision"], CommitIn: "vcs.revision",
		}
	}
	if local, _ := hostToolchain(); local != p.toolchain() {
		origin.Toolchain = &ecosystem.ToolPin{Program: "go", File: "the program", Spec: p.toolchain()}
	}
	return origin, p.check()
}

// repositoryOf takes a path for HOST/OWNER/NAME. A host that only redirects to a repository is not asked.
func repositoryOf(name string) string {
	parts := strings.Split(name, "/")
	if len(parts) < 3 || module.CheckPath(name) != nil {
		return ""
	}
	return "https://" + path.Join(parts[:3]...)
}

// check holds all that reaches the build to what is known to be harmless.
func (p *program) check() error {
	main := p.info.Main
	switch inModule := p.info.Path == main.Path || strings.HasPrefix(p.info.Path, main.Path+"/"); {
	case !version.IsValid(p.toolchain()) || !ecosystem.Only(p.toolchain(), ".") || version.Compare(p.toolchain(), firstSwitching) < 0:
		return fmt.Errorf("it was built with %.80q, and only releases from %s on can be fetched and repeat their builds",
			p.toolchain(), firstSwitching)
	case p.info.Path == "command-line-arguments":
		return errors.New("it was built from a list of files, and does not say which")
	case !inModule || module.CheckImportPath(p.info.Path) != nil || strings.Contains(p.info.Path, "..."):
		return fmt.Errorf("%.200q is no package of the module %.200q", p.info.Path, main.Path)
	case main.Replace != nil:
		return errors.New("its own module was replaced by another")
	case p.installed() && module.Check(main.Path, main.Version) != nil:
		return fmt.Errorf("%.200q is no version of its module", main.Version)
	}
	for _, setting := range p.info.Settings {
		if err := checkSetting(setting.Key, setting.Value); err != nil {
			return err
		}
	}
	return nil
}

// moduleFolder finds the module in its source. In a repository, the folder's path is an end of the module's.
func (p *program) moduleFolder(files fs.FS) (string, error) {
	main := p.info.Main
	if p.installed() {
		return ".", nil
	}
	unversioned, _, _ := module.SplitPathVersion(main.Path)
	folders := []string{"."}
	for _, name := range []string{main.Path, unversioned} {
		for parts := strings.Split(name, "/"); len(parts) > 0; parts = parts[1:] {
			folders = append(folders, path.Join(parts...))
		}
	}
	for _, folder := range folders {
		if content, err := fs.ReadFile(files, path.Join(folder, modFile)); err == nil && modfile.ModulePath(content) == main.Path {
			return folder, nil
		}
	}
	return "", fmt.Errorf("the commit has no go.mod of %s", main.Path)
}

// packageFolder is the main package's, from the module's.
func (p *program) packageFolder() string {
	return path.Clean("." + strings.TrimPrefix(p.info.Path, p.info.Main.Path))
}
