package cargo

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
)

// switchOff sets one of the keys that make cargo look for targets to false, and returns what it was.
func switchOff(own table, key string, byDefault bool) (wasOn, understood bool) {
	stated := own[key]
	own[key] = false
	if stated == nil {
		return byDefault, true
	}
	wasOn, understood = stated.(bool)
	return wasOn, understood
}

func inferLibrary(declared table, files crateFiles) (understood bool) {
	own := declared.table("package")
	usual := files.find("src/lib.rs")
	discovers, understood := switchOff(own, "autolib", true)
	if declared["lib"] == nil && discovers && usual != "" {
		declared["lib"] = map[string]any{}
	}
	library := declared.table("lib")
	if library == nil {
		return understood
	}
	if library["name"] == nil {
		library["name"] = strings.ReplaceAll(own.text("name"), "-", "_")
	}
	if library["path"] == nil && usual != "" {
		library["path"] = usual
	}
	hyphenate(library, "proc_macro", "crate_type")
	return understood
}

// A targetKind is one of those that a crate can have many of.
type targetKind struct{ key, autoKey, folder string }

var targetKinds = []targetKind{
	{"bin", "autobins", "src/bin"}, {"example", "autoexamples", "examples"},
	{"test", "autotests", "tests"}, {"bench", "autobenches", "benches"},
}

// usual returns the names of the targets that cargo finds by itself, by their paths.
func (kind targetKind) usual(crate string, files crateFiles) map[string]string {
	names := map[string]string{}
	if main := files.find("src/main.rs"); kind.key == "bin" && main != "" {
		names[main] = crate
	}
	pattern := regexp.MustCompile(`(?is)^` + kind.folder + `/([^./][^/]*)(?:/main)?\.rs$`)
	for _, file := range files {
		if found := pattern.FindStringSubmatch(file); found != nil {
			names[file] = found[1]
		}
	}
	return names
}

// infer gives each stated target its path, adds those that cargo would find, and puts them in order.
func (kind targetKind) infer(declared table, files crateFiles) (understood bool) {
	own := declared.table("package")
	stated, isList := declared[kind.key].([]any)
	// In the first edition, to state one target is to state them all.
	isFirstEdition := own["edition"] == nil || own["edition"] == "2015"
	discovers, understood := switchOff(own, kind.autoKey, !isList || !isFirstEdition)
	if !understood || (!isList && declared[kind.key] != nil) {
		return false
	}
	usual := kind.usual(own.text("name"), files)
	unstated := maps.Clone(usual)
	pathsOf := map[string][]string{}
	for file, name := range usual {
		pathsOf[name] = append(pathsOf[name], file)
	}
	var targets []table
	for _, entry := range stated {
		target, isTable := entry.(map[string]any)
		if !isTable {
			return false
		}
		paths := pathsOf[table(target).text("name")]
		if target["path"] == nil && len(paths) == 1 {
			target["path"] = paths[0]
		}
		for _, file := range append(paths, table(target).text("path")) {
			delete(unstated, file)
		}
		targets = append(targets, target)
	}
	for file, name := range ecosystem.InOrder(unstated) {
		if discovers {
			targets = append(targets, table{"name": name, "path": file})
		}
	}
	slices.SortStableFunc(targets, func(a, b table) int { return strings.Compare(a.text("name"), b.text("name")) })
	delete(declared, kind.key)
	if len(targets) > 0 {
		declared[kind.key] = targets
	}
	return true
}
