package npm

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/go-json-experiment/json"

	"github.com/provgate/provgate/internal/decode"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/text"
)

// A sourceTree is what a commit says about making one of its packages.
type sourceTree struct {
	ecosystem.Checkout
	own *ownPackage
	// root is where dependencies are installed: the monorepo that own is a workspace of, or own itself.
	root       *ownPackage
	workspaces []*ownPackage
	publishing
	// releaseText has the scripts and workflows, which may show how the authors publish. It is searched, and never run.
	releaseText string
}

// publishing is the fields of a package.json that show what is published.
type publishing struct {
	Private       any `json:"private"`
	PublishConfig any `json:"publishConfig"`
	Main          any `json:"main"`
	Module        any `json:"module"`
	Bin           any `json:"bin"`
	Exports       any `json:"exports"`
}

// readSource returns nothing for a file that a commit lacks.
func readSource(source fs.FS, name string) []byte {
	content, _ := fs.ReadFile(source, name)
	return text.TrimBOM(content)
}

func readSourcePackage(source fs.FS, folder string) (*ownPackage, error) {
	name := path.Join(folder, "package.json")
	p := &ownPackage{folder: folder}
	content, err := fs.ReadFile(source, name)
	if err == nil {
		p.raw, err = decodePackageJSON(content, &p.packageJSON)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use %s: %w", name, err)
	}
	return p, nil
}

func readSourceTree(checkout ecosystem.Checkout) (*sourceTree, error) {
	own, err := readSourcePackage(checkout.Files, checkout.Folder)
	if err != nil {
		return nil, err
	}
	s := &sourceTree{Checkout: checkout, own: own, root: own}
	_ = json.Unmarshal(own.raw, &s.publishing, ecosystem.Lenient) // its fields take any value
	s.findMonorepo()
	texts := slices.Concat(slices.Sorted(maps.Values(own.Scripts)), slices.Sorted(maps.Values(s.root.Scripts)))
	workflows, _ := fs.Glob(s.Files, ".github/workflows/*.y*ml")
	for _, name := range append(workflows, ".releaserc", ".releaserc.json") {
		texts = append(texts, string(readSource(s.Files, name)))
	}
	s.releaseText = strings.Join(texts, "\n")
	return s, nil
}

// findMonorepo takes the nearest folder, from the package's own upward, whose workspaces the package belongs to.
func (s *sourceTree) findMonorepo() {
	for folder := s.own.folder; ; folder = path.Dir(folder) {
		members := s.workspaceFolders(folder)
		if len(members) > 0 && (folder == s.own.folder || slices.Contains(members, s.own.folder)) {
			s.enterMonorepo(folder, members)
			return
		}
		if folder == "." {
			return
		}
	}
}

func (s *sourceTree) enterMonorepo(folder string, members []string) {
	if folder != s.own.folder {
		s.root = &ownPackage{folder: folder} // pnpm needs no package.json there
		if root, err := readSourcePackage(s.Files, folder); err == nil {
			s.root = root
		}
	}
	for _, member := range members {
		if workspace, err := readSourcePackage(s.Files, member); err == nil && member != s.own.folder {
			s.workspaces = append(s.workspaces, workspace)
		}
	}
}

// workspaceFolders returns the workspaces of a folder, by their paths from the repository's root.
func (s *sourceTree) workspaceFolders(folder string) (members []string) {
	var described struct {
		Workspaces any `json:"workspaces"`
	}
	var pnpm struct{ Packages []any }
	_ = json.Unmarshal(readSource(s.Files, path.Join(folder, "package.json")), &described, ecosystem.Lenient)
	_ = decode.YAML(readSource(s.Files, path.Join(folder, pnpmWorkspace)), &pnpm) // the manager says what is wrong with them
	if nested, ok := described.Workspaces.(map[string]any); ok {
		described.Workspaces = nested["packages"]
	}
	patterns, _ := described.Workspaces.([]any)
	for _, item := range append(patterns, pnpm.Packages...) {
		written, _ := item.(string)
		pattern, negated := strings.CutPrefix(written, "!")
		files, _ := doublestar.Glob(withoutModules{s.Files}, path.Join(folder, pattern, "package.json"), doublestar.WithNoFollow())
		for _, file := range files {
			members = slices.DeleteFunc(members, func(member string) bool { return member == path.Dir(file) })
			if !negated {
				members = append(members, path.Dir(file))
			}
		}
	}
	return members
}

func (s *sourceTree) has(name string) bool {
	_, err := fs.Stat(s.Files, name)
	return err == nil
}

// neededWorkspaces returns those that the package depends on, each after its own dependencies.
func (s *sourceTree) neededWorkspaces() []*ownPackage {
	ordered := dependenciesFirst(append([]*ownPackage{s.own}, s.workspaces...))
	return ordered[:slices.Index(ordered, s.own)]
}

// lacksEntryPoints reports whether package.json names code that the commit does not hold, so that a build must make it.
func (s *sourceTree) lacksEntryPoints() bool {
	entries := slices.Concat(stringsIn(s.Main), stringsIn(s.Module), stringsIn(s.Bin), stringsIn(s.Exports))
	return slices.ContainsFunc(entries, func(entry string) bool {
		file := path.Join(s.own.folder, entry)
		return !strings.Contains(entry, "*") && !s.has(file) && !s.has(file+".js")
	})
}

// onlyGenerated reports whether the folder's own package.json cannot be the one that was published.
func (s *sourceTree) onlyGenerated() bool { return s.own.Name != s.Name || s.Private == true }

var publishesOutput = text.Pattern(
	`(?m)(publish( -\S+)*|cd|pkgRoot"?:|--contents|working-directory:) +["']?(\./)?(dist|build|lib|out|pkg)\b`)

// mayBeGenerated reports whether there are signs that the build writes a package.json into its output, which is then published.
func (s *sourceTree) mayBeGenerated() bool {
	return s.onlyGenerated() || textIn(s.PublishConfig, "directory") != "" || s.has(path.Join(s.own.folder, "ng-package.json")) ||
		publishesOutput().MatchString(s.releaseText)
}

// usesLocalVersions reports whether some of the lists have a version that only the monorepo's own manager turns into a number.
func usesLocalVersions(lists ...specs) bool {
	for _, list := range lists {
		for _, spec := range list {
			if strings.HasPrefix(spec, "workspace:") || strings.HasPrefix(spec, "catalog:") {
				return true
			}
		}
	}
	return false
}

// dependsOn reports whether installing the monorepo, or the package, brings a development tool.
func (s *sourceTree) dependsOn(tool string) bool {
	return s.own.DevDependencies[tool] != "" || s.root.DevDependencies[tool] != ""
}
