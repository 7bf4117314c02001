package cargo

import (
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/provgate/provgate/internal/ecosystem"
)

const (
	manifestFile    = "Cargo.toml"
	lockFile        = "Cargo.lock"
	projectSettings = ".cargo/config.toml"
	// mostCrates ends a search that links have led in a circle.
	mostCrates = 2000
)

// A resolver implements ecosystem.Resolver, ecosystem.Nesting and ecosystem.Insistent.
type resolver struct{}

func (resolver) Files() []string { return []string{manifestFile} }

func (resolver) Lockfile() string { return lockFile }

// Nearest finds the workspace's root as cargo does. Where a file cannot be read, cargo reports that.
func (resolver) Nearest(place ecosystem.Lockfile) (crateDir string) {
	for ; within(place.Dir, place.Root); place.Dir = filepath.Dir(place.Dir) {
		declared, found := declarationsIn(place)
		stated, _ := declared.table("package")["workspace"].(string)
		switch {
		case !found:
		case declared["workspace"] != nil && crateDir == "":
			return place.Dir
		case declared["workspace"] != nil && !declared.excludes(place.Dir, crateDir):
			return place.Dir
		case crateDir == "" && stated != "":
			return filepath.Join(place.Dir, stated)
		case crateDir == "":
			crateDir = place.Dir
		}
	}
	return crateDir
}

func within(dir, top string) bool { return strings.HasPrefix(dir+"/", top+"/") }

func declarationsIn(place ecosystem.Lockfile) (declared table, found bool) {
	data, err := place.ReadFile(manifestFile)
	found = err == nil && ecosystem.DecodeTOML(data, &declared) == nil
	return declared, found
}

// Gather adds the workspace's members, and the crates that they reach by path. What cannot be read is for cargo to report.
func (resolver) Gather(lock *ecosystem.Lockfile) (wanted bool, err error) {
	files := []string{manifestFile}
	for i := 0; i < min(len(files), mostCrates); i++ {
		data := lock.Data
		if i > 0 {
			_ = lock.Gather(files[i])
			data = lock.Others[files[i]]
		}
		var declared table
		if ecosystem.DecodeTOML(data, &declared) != nil {
			continue
		}
		var folders []string
		if i == 0 {
			folders = declared.members(lock.Dir)
		}
		for _, dependency := range declared.dependencies() {
			folder, local := dependency["path"].(string)
			if local {
				folders = append(folders, folder)
			}
			wanted = wanted || (!local && dependency["workspace"] == nil)
		}
		for _, folder := range folders {
			files = ecosystem.AppendNew(files, path.Join(path.Dir(files[i]), folder, manifestFile))
		}
	}
	_ = lock.Gather(lock.AndAbove(projectSettings, ".cargo/config")...)
	return wanted, nil
}

func (resolver) Read(lock ecosystem.Lockfile) (*ecosystem.Request, error) {
	request := &ecosystem.Request{Index: projectMirror(lock)}
	deciding := map[string]table{}
	for name, data := range ecosystem.InOrder(lock.Files()) {
		var declared table
		if err := ecosystem.DecodeTOML(data, &declared); err != nil {
			return nil, lock.Unusable(name, err)
		}
		if name == manifestFile {
			request.Name, _ = declared.table("package")["name"].(string)
		}
		// Any setting counts, since one can name a program that cargo then starts.
		deciding[name] = declared
		if path.Base(name) == manifestFile {
			deciding[name] = declared.deciding()
		}
	}
	request.Key = ecosystem.Key("cargo", "declared", deciding)
	request.Locking = &ecosystem.Locking{File: lockFile, Step: ecosystem.Step{
		What: "cargo generate-lockfile",
		Args: []string{"sh", "-c", "cargo generate-lockfile >&2 && cat " + lockFile},
		// cargo rejects a crate whose source files are missing.
		WithProject: true,
	}}
	return request, nil
}

// A table is a TOML table: a whole file, or a part of one.
type table map[string]any

func (t table) table(key string) table {
	inner, _ := t[key].(map[string]any)
	return inner
}

func (t table) strings(key string) (values []string) {
	list, _ := t[key].([]any)
	for _, value := range list {
		if text, is := value.(string); is {
			values = append(values, text)
		}
	}
	return values
}

func (t table) only(keys ...string) table {
	kept := maps.Clone(t)
	maps.DeleteFunc(kept, func(key string, _ any) bool { return !slices.Contains(keys, key) })
	return kept
}

var dependencyKeys = []string{"dependencies", "dev-dependencies", "build-dependencies", "dev_dependencies", "build_dependencies"}

// dependencies returns the details of each one that a Cargo.toml has. They are nil for one that is only a version.
func (t table) dependencies() (all []table) {
	holders := []table{t, t.table("workspace")}
	for platform := range t.table("target") {
		holders = append(holders, t.table("target").table(platform))
	}
	lists := []table{t.table("replace")}
	for source := range t.table("patch") {
		lists = append(lists, t.table("patch").table(source))
	}
	for _, holder := range holders {
		for _, key := range dependencyKeys {
			lists = append(lists, holder.table(key))
		}
	}
	for _, list := range lists {
		for name := range list {
			all = append(all, list.table(name))
		}
	}
	return all
}

// deciding strips a Cargo.toml down to what bears on the resolution. The versions of the project's own crates do not.
func (t table) deciding() table {
	for _, dependency := range t.dependencies() {
		if dependency["path"] != nil {
			delete(dependency, "version")
		}
	}
	// The edition chooses a resolver, and the newest of those goes by rust-version.
	own := []string{"name", "links", "resolver", "edition", "rust-version"}
	workspace := t.table("workspace")
	return table{
		"crate":     t.only(append([]string{"target", "features", "patch", "replace"}, dependencyKeys...)...),
		"package":   t.table("package").only(own...),
		"workspace": workspace.only("dependencies", "resolver", "exclude"),
		"inherited": workspace.table("package").only(own...),
	}
}

// members returns the folders of the workspace in dir.
func (t table) members(dir string) (folders []string) {
	for _, pattern := range t.table("workspace").strings("members") {
		if !strings.ContainsAny(pattern, "*?[") {
			folders = append(folders, pattern)
			continue
		}
		// cargo reports a pattern that is wrong.
		files, _ := doublestar.Glob(os.DirFS(dir), path.Join(pattern, manifestFile), doublestar.WithNoFollow())
		for _, file := range files {
			if folder := path.Dir(file); !t.excludes(dir, filepath.Join(dir, folder)) {
				folders = append(folders, folder)
			}
		}
	}
	return folders
}

// excludes reports whether the workspace in dir disowns a crate. A member that it names outright is never excluded.
func (t table) excludes(dir, crateDir string) bool {
	holds := func(folder string) bool { return within(crateDir, filepath.Join(dir, folder)) }
	workspace := t.table("workspace")
	return slices.ContainsFunc(workspace.strings("exclude"), holds) && !slices.ContainsFunc(workspace.strings("members"), holds)
}

// withoutCredentials returns a lockfile's text as a manifest may publish it.
func withoutCredentials(text string, packages []locked) string {
	for _, entry := range packages {
		if plain := ecosystem.WithoutCredentials(entry.Source); plain != entry.Source {
			text = strings.ReplaceAll(text, entry.Source, plain)
		}
	}
	return text
}
