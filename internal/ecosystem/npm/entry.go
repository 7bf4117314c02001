package npm

import (
	"cmp"
	"path"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

const modules = "node_modules"

// An entry is one location of the tree. A manifest's plan is a list of them.
type entry struct {
	Path string `json:"path"`
	// PURL names the artifact unpacked here. Links, project folders and bundled packages have none.
	PURL string `json:"purl,omitzero"`
	// Raw is the entry as a version 3 lockfile has it.
	Raw jsontext.Value `json:"lock"`

	locked `json:"-"`
}

// locked holds the fields that decide what is installed. A package.json has the same shape.
type locked struct {
	Name       string `json:"name"`
	Version    string `json:"version"`
	Resolved   string `json:"resolved"`
	Integrity  string `json:"integrity"`
	Link       bool   `json:"link"`
	InBundle   bool   `json:"inBundle"`
	Optional   bool   `json:"optional"`
	Extraneous bool   `json:"extraneous"`

	OS   words `json:"os"`
	CPU  words `json:"cpu"`
	Libc words `json:"libc"`
	Bin  any   `json:"bin"`

	Bundles any          `json:"bundleDependencies"`
	Patched *lockedPatch `json:"patched"`
	needs
}

type needs struct {
	Dependencies         specs `json:"dependencies"`
	DevDependencies      specs `json:"devDependencies"`
	OptionalDependencies specs `json:"optionalDependencies"`
	PeerDependencies     specs `json:"peerDependencies"`
	PeerDependenciesMeta any   `json:"peerDependenciesMeta"`
}

// words is a list of strings, or one string.
type words []string

func (w *words) UnmarshalJSON(raw []byte) error {
	var one string
	if json.Unmarshal(raw, &one) == nil {
		*w = strings.Fields(one)
	} else if json.Unmarshal(raw, (*[]string)(w)) != nil {
		*w = nil // npm ignores other shapes too
	}
	return nil
}

func (w *words) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*w = strings.Fields(node.Value)
		return nil
	}
	return node.Decode((*[]string)(w))
}

// specs maps names to strings. Old packages have other shapes here, which npm ignores.
type specs map[string]string

func (s *specs) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	*s = specs{}
	if dec.PeekKind() != '{' {
		return dec.SkipValue()
	}
	return eachMember(dec, func(name string) error {
		if dec.PeekKind() != '"' {
			delete(*s, name) // of two members with one name, the last counts
			return dec.SkipValue()
		}
		value, err := dec.ReadToken()
		if err == nil {
			(*s)[name] = value.String()
		}
		return err
	})
}

// split returns the folder whose node_modules holds a location, and the name it
// is installed under. The name is empty for the project's own folders.
func split(location string) (parent, name string) {
	i := strings.LastIndex("/"+location, "/"+modules+"/")
	if i < 0 {
		return "", ""
	}
	return strings.TrimSuffix(location[:i], "/"), location[i+len(modules)+1:]
}

// installedAs returns the name by which dependents require the entry.
func (e *entry) installedAs() string {
	_, name := split(e.Path)
	return name
}

// packageName differs from installedAs for an alias.
func (e *entry) packageName() string { return cmp.Or(e.Name, e.installedAs()) }

func (e *entry) isFolder() bool { return e.installedAs() == "" }

// outside reports whether the entry lies in a linked folder beyond the project.
func (e *entry) outside() bool { return e.Path == ".." || strings.HasPrefix(e.Path, "../") }

var binSeparators = strings.NewReplacer(`\`, "/", ":", "/")

// bins returns command names and their files, confined as npm confines them.
func (e *entry) bins(packageName string) map[string]string {
	declared := map[string]any{}
	switch bin := e.Bin.(type) {
	case string:
		declared[packageName] = bin
	case []any:
		for _, item := range bin {
			if file, ok := item.(string); ok {
				declared[file] = file
			}
		}
	case map[string]any:
		declared = bin
	}
	bins := map[string]string{}
	for name, value := range declared {
		file, _ := value.(string)
		name = path.Clean("/" + path.Base(binSeparators.Replace(name)))[1:]
		file = path.Clean("/" + strings.ReplaceAll(file, `\`, "/"))[1:]
		// Two keys can come to one name, and map order must not choose between them.
		if other, taken := bins[name]; name != "" && file != "" && (!taken || file < other) {
			bins[name] = file
		}
	}
	return bins
}
