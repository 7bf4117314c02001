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
	if shrinkwrap := "npm-shrinkwrap.json"; files.Has(shrinkwrap) {
		conduct.Lockfiles = map[string]ecosystem.Trigger{"its own dependencies": {Text: shrinkwrap, Files: []string{shrinkwrap}}}
	}
	conduct.InstallScripts = map[string]ecosystem.Trigger{}
	trail := &ecosystem.Trail{Files: files, Next: tryNamed}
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
		for _, word := range ecosystem.Union(ecosystem.Words(commands...)) {
			paths := asNodeResolves(path.Join(folder, word))
			if strings.Contains(word, "gyp") {
				paths = append(paths, path.Join(folder, gypFile))
			}
			if err := trail.Try(paths...); err != nil {
				return err
			}
		}
		run, err := trail.Follow()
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
			if scripts[word] == "" || seen[word] {
				continue
			}
			seen[word] = true
			for _, name := range []string{"pre" + word, word, "post" + word} {
				if script := scripts[name]; script != "" && script != command {
					commands = append(commands, script)
				}
			}
		}
	}
	return commands
}

// asNodeResolves leaves out package.json, which changes with every release and is no code.
func asNodeResolves(name string) []string {
	paths := []string{name, name + ".js", name + ".cjs", name + ".mjs", name + ".json", name + ".node", name + "/index.js"}
	return slices.DeleteFunc(paths, func(name string) bool { return path.Base(name) == "package.json" })
}

var scriptEndings = strings.Fields(".js .cjs .mjs .ts .sh .py .gyp .gypi .node .wasm .bat .cmd .ps1")

// tryNamed takes each word that is a relative import, or ends as code does. A script names files from its own folder
// or from the package's.
func tryNamed(trail *ecosystem.Trail, name string, content []byte) error {
	for _, word := range ecosystem.Words(string(content)) {
		isRelative := strings.HasPrefix(word, "./") || strings.HasPrefix(word, "../")
		if !isRelative && !slices.Contains(scriptEndings, path.Ext(word)) {
			continue
		}
		if err := trail.Try(slices.Concat(asNodeResolves(path.Join(path.Dir(name), word)), asNodeResolves(word))...); err != nil {
			return err
		}
	}
	return nil
}
