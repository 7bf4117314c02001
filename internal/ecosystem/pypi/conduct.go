package pypi

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/internal/treestore"
)

var comparing = ecosystem.Comparing{Name: withoutVersionFolder, Conduct: conductOf}

var (
	versionFolder = text.Pattern(`^([^/-]+)-[^/]+(\.dist-info/|\.data/)`)
	// Python runs those lines of a .pth file that start so, and ends a line at any of these characters.
	pthImport  = text.Pattern(`(?:^|[\n\r\v\f\x1c-\x1e\x{85}\x{2028}\x{2029}])(import[ \t][^\n]*)`)
	importLine = text.Pattern(`(?:\bfrom[ \t]+([\w.]+)[ \t]+)?\bimport[ \t]+(\([^)]*|[\w., \t]+)`)
	// onlyForExtra matches a marker that can only hold if an extra is asked for.
	onlyForExtra = text.Pattern(`^(?:(?:\([^()]*\)|[\w.]+ *(?:[=!<>~]+|in|not in) *['"][^'"]*['"]) +and +)*extra *== *['"][\w.-]+['"]$`)
)

// buildScripts are the files of a source distribution that backends run if they are there.
var buildScripts = []string{"setup.py", "hatch_build.py", "pdm_build.py", "build.py"}

func withoutVersionFolder(name string) string { return versionFolder().ReplaceAllString(name, "$1$2") }

func conductOf(files *treestore.Unit, _ []string) (conduct ecosystem.Conduct, err error) {
	conduct.AtStart = map[string]ecosystem.Trigger{}
	trail := &ecosystem.Trail{Files: files, Next: tryImported}
	info := infoFolder(files)
	metadata := info + "/METADATA"
	// A wheel may hold a PKG-INFO too, and a source distribution a .dist-info folder. Then it is read as both.
	if files.Has("PKG-INFO") || !files.Has(metadata) {
		if err := noteBuild(&conduct, trail); err != nil {
			return conduct, err
		}
	}
	for _, name := range slices.Sorted(files.Names()) {
		ownEggInfo := strings.HasSuffix(name, ".egg-info/entry_points.txt") && strings.Count(strings.TrimPrefix(name, "src/"), "/") == 1
		switch {
		case name == metadata || name == "PKG-INFO":
			err = noteRequirements(&conduct, files, name)
		case name == info+"/entry_points.txt" || ownEggInfo:
			err = noteEntryPoints(&conduct, files, name)
		case startupHook(name) != "":
			err = noteStartupHook(&conduct, trail, name)
		}
		if err != nil {
			return conduct, err
		}
	}
	return conduct, nil
}

// noteRequirements reads the lines itself, since parseHeaders stops at some that pip passes over.
func noteRequirements(conduct *ecosystem.Conduct, files *treestore.Unit, name string) error {
	content, err := ecosystem.ReadUnitFile(files, name)
	headers, _, _ := strings.Cut(string(text.Unix(content)), "\n\n")
	unfolded := strings.NewReplacer("\n ", " ", "\n\t", " ").Replace(headers)
	for line := range strings.Lines(unfolded) {
		if key, value, _ := strings.Cut(line, ":"); strings.EqualFold(key, "Requires-Dist") {
			noteRequirement(conduct, value, "")
		}
	}
	return err
}

func noteRequirement(conduct *ecosystem.Conduct, line, purpose string) {
	wanted, err := parseRequirement(line)
	if err != nil {
		wanted = requirement{name: strings.TrimSpace(line)} // so that any change to it shows
	}
	optional := onlyForExtra().MatchString(strings.TrimSpace(wanted.marker))
	conduct.Depend(wanted.name+purpose, ecosystem.Dependency{Origin: wanted.address, Optional: optional})
}

// noteEntryPoints takes all but commands, since whichever program owns a group may load its members unasked.
// Only for pytest, which is sure to, does a change to the module count.
func noteEntryPoints(conduct *ecosystem.Conduct, files *treestore.Unit, name string) error {
	content, err := ecosystem.ReadUnitFile(files, name)
	for group, points := range readEntryPoints(text.Unix(content)) {
		if group == "console_scripts" || group == "gui_scripts" {
			continue
		}
		for point, target := range points {
			trigger := ecosystem.Trigger{Text: target}
			if group == "pytest11" {
				module, _, _ := strings.Cut(target, ":")
				trigger.Files = slices.DeleteFunc(moduleFiles(".", module), func(name string) bool { return !files.Has(name) })
			}
			conduct.AtStart[text.Cut(group, 100)+" entry point "+point] = trigger
		}
	}
	return err
}

func noteStartupHook(conduct *ecosystem.Conduct, trail *ecosystem.Trail, name string) error {
	content, err := ecosystem.ReadUnitFile(trail.Files, name)
	if err != nil {
		return err
	}
	var trigger ecosystem.Trigger
	if path.Ext(name) == ".pth" {
		first := pthImport().FindSubmatch(text.TrimBOM(content))
		if first == nil {
			return nil // it only adds folders to the path
		}
		trigger.Text = string(first[1])
	}
	trigger.Files, err = trail.Follow(name)
	conduct.AtStart[withoutVersionFolder(name)] = trigger
	return err
}

// noteBuild adds what runs when a source distribution is installed.
func noteBuild(conduct *ecosystem.Conduct, trail *ecosystem.Trail) error {
	var project map[string]any // a struct would also take keys in another case, which no installer reads
	if trail.Files.Has("pyproject.toml") {
		content, err := ecosystem.ReadUnitFile(trail.Files, "pyproject.toml")
		if err := cmp.Or(err, ecosystem.DecodeTOML(text.TrimBOM(content), &project)); err != nil {
			return fmt.Errorf("pyproject.toml: %w", err)
		}
	}
	system, _ := project["build-system"].(map[string]any)
	requires, _ := system["requires"].([]any)
	for _, line := range requires {
		noteRequirement(conduct, fmt.Sprint(line), " (to build)")
	}
	backend, _ := system["build-backend"].(string)
	module, _, _ := strings.Cut(backend, ":")
	folders, _ := system["backend-path"].([]any)
	for _, folder := range folders {
		if err := trail.Try(moduleFiles(fmt.Sprint(folder), module)...); err != nil {
			return err
		}
	}
	run, err := trail.Follow()
	if err != nil {
		return err
	}
	conduct.InstallScripts = map[string]ecosystem.Trigger{"build backend": {Text: cmp.Or(backend, "setuptools"), Files: run}}
	for _, script := range buildScripts {
		if run, err = trail.Follow(script); err != nil {
			return err
		}
		if trail.Files.Has(script) {
			conduct.InstallScripts[script] = ecosystem.Trigger{Files: run}
		}
	}
	return nil
}

// moduleFiles returns the paths that importing a module from a folder may run, with those of its packages.
func moduleFiles(folder, module string) (paths []string) {
	const longest = 200
	folder = text.Cut(folder, longest)
	for part := range strings.SplitSeq(text.Cut(strings.TrimSpace(module), longest), ".") {
		folder = path.Join(folder, part)
		paths = append(paths, folder+".py", folder+"/__init__.py")
	}
	return paths
}

// tryImported looks for each import beside the file and at the top. What follows "import" may be a module too.
func tryImported(trail *ecosystem.Trail, name string, content []byte) error {
	for _, match := range importLine().FindAllStringSubmatch(string(content), -1) {
		from := text.Cut(match[1], 200)
		dots := len(from) - len(strings.TrimLeft(from, "."))
		beside := path.Join(path.Dir(name), strings.Repeat("../", max(dots-1, 0)))
		for imported := range strings.SplitSeq(strings.TrimPrefix(match[2], "("), ",") {
			member, _, _ := strings.Cut(strings.TrimSpace(imported), " ")
			module := from + "." + member
			if err := trail.Try(slices.Concat(moduleFiles(beside, module), moduleFiles(".", module))...); err != nil {
				return err
			}
		}
	}
	return nil
}
