package npm

import (
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
)

// otherNames are the commands that start scripts of another name.
var otherNames = map[string][]string{
	"t": {"test"}, "tst": {"test"}, "it": {"install", "prepare", "test"}, "cit": {"install", "prepare", "test"},
	"i": {"install", "prepare"}, "ci": {"install", "prepare"}, "install": {"prepare"}, "restart": {"stop", "start"},
	"pack": {"prepare"}, "publish": {"prepare", "prepublishOnly", "pack"},
}

// acrossWorkspaces are the words with which a command starts the scripts of workspaces.
var acrossWorkspaces = strings.Fields("-r --recursive -w --workspace -ws --workspaces workspace workspaces -F --filter turbo lerna nx")

// mostFollowed bounds the package.json files that are read to guess what a command needs.
const mostFollowed = 200

// A trail is the scripts that a command may reach. Any word may be the name of one, in any folder that a word has named.
type trail struct {
	place ecosystem.Lockfile
	words []string
	seen  map[string]bool
	// scripts has those that have not been reached yet, by their folder from the place's.
	scripts map[string]specs
}

// follow implements Traits.Follow.
func follow(place ecosystem.Lockfile, words []string) []string {
	nearest, _, err := place.ReadUpward("package.json")
	if err != nil {
		nearest = "package.json"
	}
	t := &trail{place: place, seen: map[string]bool{}, scripts: map[string]specs{}}
	t.add(".", words)
	given := len(t.words)
	t.enter(path.Dir(nearest))
	for reached := true; reached; {
		reached = t.reach()
		if slices.ContainsFunc(acrossWorkspaces, func(word string) bool { return t.seen[word] }) && t.enterWorkspaces(path.Dir(nearest)) {
			reached = true
		}
	}
	return t.words[given:]
}

// add takes the words of a command that runs in a folder. One that names another folder leads to the scripts there.
func (t *trail) add(folder string, words []string) {
	for _, word := range words {
		for _, each := range append([]string{word}, otherNames[word]...) {
			if !t.seen[each] {
				t.seen[each] = true
				t.words = append(t.words, each)
			}
		}
		named := path.Join(folder, word)
		if info, err := os.Lstat(filepath.Join(t.place.Dir, named)); err == nil && info.IsDir() && t.enter(named) && named != word {
			t.words = append(t.words, named)
		}
	}
}

// enter reads a folder's scripts, and reports whether they are new.
func (t *trail) enter(folder string) bool {
	if _, done := t.scripts[folder]; done || len(t.scripts) >= mostFollowed {
		return false
	}
	var described struct {
		Scripts specs `json:"scripts"`
	}
	content, _ := t.place.ReadFile(path.Join(folder, "package.json"))
	_, _ = decodePackageJSON(content, &described) // then it has none
	t.scripts[folder] = described.Scripts
	return true
}

func (t *trail) enterWorkspaces(root string) (entered bool) {
	top := t.place
	top.Dir = filepath.Join(top.Dir, root)
	project, err := readProjectOf(top, "pnpm")
	if err != nil {
		return false
	}
	for folder := range ecosystem.InOrder(project.workspaces) {
		entered = t.enter(path.Join(root, folder)) || entered
	}
	return entered
}

// reach adds the words of the scripts that are named so far, and reports whether there were any.
func (t *trail) reach() (reached bool) {
	for _, folder := range slices.Sorted(maps.Keys(t.scripts)) {
		for name, script := range ecosystem.InOrder(t.scripts[folder]) {
			if t.names(name) || t.names(strings.TrimPrefix(name, "pre")) || t.names(strings.TrimPrefix(name, "post")) {
				delete(t.scripts[folder], name)
				t.add(folder, ecosystem.Words(script))
				reached = true
			}
		}
	}
	return reached
}

// names knows the patterns of npm-run-all and concurrently too, such as test:* and npm:test:*.
func (t *trail) names(script string) bool {
	return t.seen[script] || slices.ContainsFunc(t.words, func(word string) bool {
		if tool, rest, found := strings.Cut(word, ":"); found && commands[tool] != nil {
			word = rest
		}
		start, _, isPattern := strings.Cut(word, "*")
		return word == script || (isPattern && start != "" && strings.HasPrefix(script, start))
	})
}
