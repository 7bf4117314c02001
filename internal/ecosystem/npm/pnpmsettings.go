package npm

import (
	"path"
	"strings"

	"github.com/provgate/provgate/internal/decode"
	"github.com/provgate/provgate/internal/ecosystem"
)

const pnpmWorkspace = "pnpm-workspace.yaml"

// pnpmSettings is what pnpm-workspace.yaml brings into an installation, and the lockfile does not name.
type pnpmSettings struct {
	// inputs are the included files, the patches and the hooks.
	inputs []string
	// included is the text of the included files, which can declare aliases and addresses.
	included []byte
}

// readPnpmSettings passes over a file that it cannot read: pnpm says what is wrong with it.
func readPnpmSettings(lock ecosystem.Lockfile) (s pnpmSettings) {
	for source := range ecosystem.InOrder(s.add(lock, pnpmWorkspace)) {
		// Any other source is a package.
		if strings.HasPrefix(source, "./") {
			s.inputs = append(s.inputs, path.Clean(source))
			s.add(lock, source)
			content, _ := lock.ReadFile(source)
			s.included = append(s.included, content...)
		}
	}
	return s
}

// add notes the paths in one file of settings, and returns what that includes.
func (s *pnpmSettings) add(lock ecosystem.Lockfile, name string) map[string]any {
	var file struct {
		Include  map[string]any
		Patches  map[string]any `yaml:"patchedDependencies"`
		Pnpmfile words
	}
	content, _ := lock.ReadFile(name)
	_ = decode.YAML(content, &file)
	paths := file.Pnpmfile
	for _, patch := range file.Patches {
		if text, ok := patch.(string); ok {
			paths = append(paths, text)
		}
	}
	for _, relative := range paths {
		s.inputs = append(s.inputs, path.Join(path.Dir(name), relative))
	}
	return file.Include
}
