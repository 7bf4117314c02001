package pypi

import (
	"cmp"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"gopkg.in/ini.v1"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/text"
)

// declaredIn runs nothing. If no folder spells the name, those whose setup.py computes one may be the package's.
func declaredIn(source fs.FS, name string) (named []ecosystem.Declaration, err error) {
	files, err := doublestar.Glob(source, "**/{"+strings.Join(resolver{}.Files(), ",")+"}", doublestar.WithNoFollow())
	if err != nil {
		return nil, err
	}
	var folders []string
	for _, file := range files {
		folders = append(folders, path.Dir(file))
	}
	slices.Sort(folders)
	var unnamed []ecosystem.Declaration
	for _, folder := range slices.Compact(folders) {
		read := func(file string) []byte {
			content, _ := fs.ReadFile(source, path.Join(folder, file)) // what cannot be read declares nothing
			return text.Unix(content)
		}
		script := read(setupScript)
		stated := []identity{pyprojectIdentity(read(pyprojectFile)), configIdentity(read(setupConfig)), scriptIdentity(script)}
		first := slices.IndexFunc(stated, func(i identity) bool { return i.name != "" })
		switch {
		case first >= 0 && normalize(stated[first].name) == normalize(name):
			named = append(named, ecosystem.Declaration{Folder: folder, Version: stated[first].literalVersion()})
		case first < 0 && setupCall().Match(script):
			unnamed = append(unnamed, ecosystem.Declaration{Folder: folder})
		}
	}
	if named == nil {
		return unnamed, nil
	}
	return named, nil
}

// An identity is what one file calls its package.
type identity struct{ name, version string }

// literalVersion is empty for a reference such as "attr: x.version", and for the zeros that stand in for a computed version.
func (i identity) literalVersion() string {
	if !validVersion(i.version) || strings.Trim(i.version, "0.") == "" {
		return ""
	}
	return i.version
}

func pyprojectIdentity(content []byte) identity {
	var declared map[string]any
	_ = ecosystem.DecodeTOML(content, &declared) // a repository may keep broken ones for its tests
	field := func(keys ...string) string { return textOf(dig(declared, keys...)) }
	return identity{
		name: cmp.Or(field("project", "name"), field("tool", "poetry", "name"),
			field("tool", "flit", "metadata", "dist-name"), field("tool", "flit", "metadata", "module")),
		version: cmp.Or(field("project", "version"), field("tool", "poetry", "version")),
	}
}

func configIdentity(content []byte) identity {
	options := ini.LoadOptions{AllowPythonMultilineValues: true, InsensitiveKeys: true, SkipUnrecognizableLines: true}
	parsed, err := ini.LoadSources(options, content)
	if err != nil {
		return identity{}
	}
	metadata := parsed.Section("metadata")
	return identity{name: metadata.Key("name").Value(), version: metadata.Key("version").Value()}
}

var (
	setupCall = text.Pattern(`(?s)\bsetup\s*\(.*`)
	// argument has an empty value for one that is no plain string.
	argument = text.Pattern(`\b(name|version)\s*=\s*(?:["']([\w.+!-]+)["']\s*[,)])?`)
)

// scriptIdentity takes the first of each argument, since a later one may belong to an inner call.
func scriptIdentity(content []byte) identity {
	values := map[string]string{}
	for _, found := range slices.Backward(argument().FindAllStringSubmatch(string(setupCall().Find(content)), -1)) {
		values[found[1]] = found[2]
	}
	return identity{name: values["name"], version: values["version"]}
}
