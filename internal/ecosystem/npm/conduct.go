package npm

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/internal/treestore"
)

var comparing = ecosystem.Comparing{Conduct: conductOf}

// bundledPackage matches the package.json of a package that comes inside another. npm runs its install scripts too.
var bundledPackage = text.Pattern(`^(?:node_modules/(?:@[^/]+/)?[^/]+/)+package\.json$`)

func conductOf(files *treestore.Unit, _ []string) (conduct ecosystem.Conduct, err error) {
	own, err := readPackageJSON(files, "package.json")
	if err != nil {
		return conduct, err
	}
	noteDependencies(&conduct, own)
	if files.Has("npm-shrinkwrap.json") {
		conduct.Depend("whatever npm-shrinkwrap.json pins", ecosystem.Dependency{})
	}
	conduct.InstallScripts = map[string]ecosystem.Trigger{}
	trail := &ecosystem.Trail{Files: files, Next: namedInScript}
	if err := noteScripts(&conduct, trail, ".", own); err != nil {
		return conduct, err
	}
	for _, name := range slices.Sorted(files.Names()) {
		if !bundledPackage().MatchString(name) {
			continue
		}
		bundled, err := readPackageJSON(files, name)
		if err != nil {
			return conduct, fmt.Errorf("%s: %w", name, err)
		}
		if err := noteScripts(&conduct, trail, path.Dir(name), bundled); err != nil {
			return conduct, err
		}
	}
	return conduct, nil
}

func noteDependencies(conduct *ecosystem.Conduct, p *packageJSON) {
	for _, table := range []specs{p.Dependencies, p.OptionalDependencies} {
		for name, spec := range table {
			conduct.Depend(name, ecosystem.Dependency{Origin: originInSpec(spec)})
		}
	}
	meta, _ := p.PeerDependenciesMeta.(map[string]any)
	for name, spec := range p.PeerDependencies {
		settings, _ := meta[name].(map[string]any)
		conduct.Depend(name, ecosystem.Dependency{Origin: originInSpec(spec), Optional: settings["optional"] == true})
	}
}

// originInSpec returns "" for a range or a tag, and an alias without its range.
func originInSpec(spec string) string {
	if target, isAlias := strings.CutPrefix(spec, "npm:"); isAlias && target != "" {
		name, _, _ := strings.Cut(target[1:], "@") // a scope starts with one
		return "npm:" + target[:1] + name
	}
	isArchive := slices.Contains([]string{".tgz", ".gz", ".tar"}, path.Ext(spec))
	if strings.ContainsAny(spec, ":/") || strings.HasPrefix(spec, ".") || isArchive {
		return spec
	}
	return ""
}

// noteScripts adds the install scripts of the package in a folder of the archive.
func noteScripts(conduct *ecosystem.Conduct, trail *ecosystem.Trail, folder string, p *packageJSON) error {
	hasGyp := trail.Files.Has(path.Join(folder, gypFile))
	for _, step := range installSteps {
		command := p.commandAt(step, hasGyp)
		if command == "" {
			continue
		}
		commands := commandsFrom(command, p.Scripts)
		var paths []string
		for _, word := range ecosystem.Words(commands...) {
			if strings.Contains(word, "gyp") {
				paths = append(paths, path.Join(folder, gypFile))
			}
			paths = append(paths, asNodeResolves(path.Join(folder, word))...)
		}
		run, err := trail.From(paths...)
		if err != nil {
			return err
		}
		if folder != "." {
			step += " of " + folder
		}
		conduct.InstallScripts[step] = ecosystem.Trigger{Text: strings.Join(commands, "; "), Files: run}
	}
	return nil
}

// commandsFrom returns a command with those of the scripts that it may start.
func commandsFrom(command string, scripts specs) []string {
	commands := []string{command}
	seen := map[string]bool{}
	for i := 0; i < len(commands); i++ {
		for _, word := range ecosystem.Words(commands[i]) {
			for _, name := range []string{"pre" + word, word, "post" + word} {
				if script := scripts[name]; script != "" && script != command && scripts[word] != "" && !seen[name] {
					seen[name] = true
					commands = append(commands, script)
				}
			}
		}
	}
	return commands
}

func asNodeResolves(name string) []string {
	return []string{name, name + ".js", name + ".cjs", name + ".mjs", name + ".json", name + ".node", name + "/index.js"}
}

var scriptEndings = strings.Fields(".js .cjs .mjs .ts .sh .py .gyp .gypi .node .wasm .bat .cmd .ps1")

// namedInScript takes each word that is a relative import, or ends as code does. A script names files from its own
// folder or from the package's. package.json is left out, since it changes with every release.
func namedInScript(name string, content []byte) (paths []string) {
	for _, word := range ecosystem.Union(ecosystem.Words(string(content))) {
		isRelative := strings.HasPrefix(word, "./") || strings.HasPrefix(word, "../")
		if isRelative || slices.Contains(scriptEndings, path.Ext(word)) {
			paths = append(paths, asNodeResolves(path.Join(path.Dir(name), word))...)
			paths = append(paths, word)
		}
	}
	return slices.DeleteFunc(paths, func(name string) bool { return path.Base(name) == "package.json" })
}
