package npm

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/treestore"
)

// A pnpmLayout is the tree of pnpm's isolated linker, for one lockfile, platform and release of pnpm.
type pnpmLayout struct {
	*pnpmGraph
	task     *arranging
	release  pnpmRelease
	options  pnpmOptions
	projects map[string]*pnpmProject
	lock     *pnpmV9
	lockText []byte
	hoisted  *pnpmHoisting
	// node returns the version of Node, which can take starting it.
	node func() string
}

// The defaults of virtualStoreDirMaxLength, and of pnpm 12's minimumReleaseAge in minutes.
const (
	usualSlotLength = 120
	usualReleaseAge = 24 * 60
)

func arrangePnpm(a *arranging) (placing, error) {
	l := &pnpmLayout{task: a}
	l.node = sync.OnceValue(func() string {
		if program := ecosystem.Program("node"); program != "" {
			return describeNode(program).Version
		}
		return ""
	})
	for _, step := range []func() error{l.readSettings, l.readLockfile, l.checkFrozen, l.skipUnfit} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	var err error
	l.hoisted, err = l.hoist()
	return l.place, err
}

func (l *pnpmLayout) readSettings() (err error) {
	a := l.task
	if len(a.Inputs) > 0 || hasPnpmfile(a) {
		return leftToTool("the project has hooks, patches or local packages")
	}
	if l.release, err = findPnpmRelease(a); err != nil {
		return err
	}
	if l.projects, err = readPnpmProjects(a); err != nil {
		return err
	}
	if l.options, err = readPnpmOptions(a, l.release, l.projects["."]); err != nil {
		return err
	}
	// pnpm 12 holds even a frozen lockfile to this age. What is old enough now stays so.
	minutes := l.options.number("minimumreleaseage", usualReleaseAge)
	if l.release.rewritten && (minutes < 0 || time.Since(a.Newest).Minutes() < float64(minutes)) {
		return leftToTool("a package may be younger than minimumReleaseAge")
	}
	return nil
}

func (l *pnpmLayout) slotLength() int {
	return l.options.number("virtualstoredirmaxlength", usualSlotLength)
}

func (l *pnpmLayout) readLockfile() (err error) {
	if l.slotLength() <= pnpmHashLength {
		return leftToTool("virtualStoreDirMaxLength leaves no room for a name")
	}
	if l.lock, l.lockText, err = readPnpmV9(l.task.input(pnpmLock)); err != nil {
		return err
	}
	l.pnpmGraph, err = newPnpmGraph(l.lock, l.slotLength())
	return err
}

// A pnpmTree is a layout on its way into a draft.
type pnpmTree struct {
	*pnpmLayout
	draft *treestore.Draft
	// contents has each installed package, and each folder of the project that something links to.
	contents map[*pnpmNode]*pnpmContent
	// programs has the interpreter of each file that is a command.
	programs map[string][]string
	// room is how many more files may be added.
	room int
}

// A few lines of a lockfile can ask for a package's files or commands any number of times. A tree may have each file
// mostCopies times, and spareRoom more. Past that pnpm makes it, within a sandbox's limits.
const (
	mostCopies = 8
	spareRoom  = 100_000
)

func (l *pnpmLayout) place(draft *treestore.Draft, units map[string]*treestore.Unit) error {
	t := &pnpmTree{pnpmLayout: l, draft: draft, contents: map[*pnpmNode]*pnpmContent{}, programs: map[string][]string{}, room: spareRoom}
	if err := t.readContents(units); err != nil {
		return err
	}
	installed := slices.DeleteFunc(slices.Clone(l.packages), func(node *pnpmNode) bool { return node.skipped })
	for _, node := range installed {
		if err := t.placePackage(node); err != nil {
			return err
		}
	}
	t.link(pnpmHidden, l.hoisted.private)
	t.link(modules, l.hoisted.public)
	for _, importer := range l.importers {
		t.link(path.Join(importer.dir, modules), importer.installedNeeds())
	}
	if err := t.linkCommands(installed); err != nil {
		return err
	}
	// pnpm knows only two modes. This comes after the commands, since a file can be amended only once.
	for _, node := range installed {
		for _, name := range t.contents[node].names {
			if _, mode := t.contents[node].unit.Indexed(name); mode != 0o644 && mode != 0o755 {
				draft.Amend(node.dir+"/"+name, 0o755, slices.Clone)
			}
		}
	}
	return t.writeState()
}

func (t *pnpmTree) use(files int) error {
	if t.room -= files; t.room < 0 {
		return leftToTool("the lockfile repeats its packages too often")
	}
	return nil
}

func (t *pnpmTree) placePackage(node *pnpmNode) error {
	content := t.contents[node]
	if err := t.use(len(content.names)); err != nil {
		return err
	}
	for _, name := range content.names {
		t.draft.Link(node.dir+"/"+name, content.unit, name)
	}
	for _, need := range node.installedNeeds() {
		switch {
		case need.alias != node.name:
			t.link(path.Join(pnpmStore, node.slot, modules), []pnpmNeed{need})
		case t.release.rewritten, need.isFolder():
			// The package itself has that place. Only pnpm 10 finds another for its namesake.
		case content.unit.Has(path.Join(modules, need.alias, "package.json")):
			return leftToTool("%s both bundles and needs another %s", node.key, node.name)
		default:
			t.link(path.Join(node.dir, modules), []pnpmNeed{need})
		}
	}
	return nil
}

// link puts dependencies in a node_modules.
func (t *pnpmTree) link(folder string, needs []pnpmNeed) {
	for _, need := range needs {
		name := path.Join(folder, need.alias)
		t.draft.Symlink(name, relativePath(path.Dir(name), need.dir))
	}
}

// relativePath is for two clean paths below one folder, between which there is always a way.
func relativePath(from, to string) string {
	relative, _ := filepath.Rel(from, to)
	return relative
}

// writeState leaves the two files from which pnpm learns what is installed. It leaves out pnpm's workspace state, a
// shortcut that holds the checkout's path and the times of its files. Without that, pnpm compares the two lockfiles.
func (t *pnpmTree) writeState() error {
	hoisted := map[string]specs{}
	for kind, needs := range map[string][]pnpmNeed{"private": t.hoisted.private, "public": t.hoisted.public} {
		for _, need := range needs {
			if need.isFolder() && !t.release.rewritten {
				continue
			}
			id := cmp.Or(need.key, need.dir)
			if hoisted[id] == nil {
				hoisted[id] = specs{}
			}
			hoisted[id][need.alias] = kind
		}
	}
	var pending, skipped []string
	for _, node := range t.packages {
		if node.skipped {
			skipped = append(skipped, node.key)
		} else if t.contents[node].builds {
			pending = append(pending, node.key)
		}
	}
	state := map[string]any{
		"layoutVersion": 5, "nodeLinker": "isolated", "packageManager": "pnpm@" + t.release.version,
		"included":            map[string]bool{"dependencies": true, "devDependencies": true, "optionalDependencies": true},
		"hoistedDependencies": hoisted, "pendingBuilds": pending, "skipped": skipped,
		"prunedAt":        "Thu, 01 Jan 1970 00:00:00 GMT", // a tree's bytes depend on no clock
		"storeDir":        path.Join(ecosystem.CacheDir, "pnpm/store", t.release.store),
		"virtualStoreDir": strings.TrimPrefix(pnpmStore, modules+"/"), "virtualStoreDirMaxLength": t.slotLength(),
	}
	if t.hoisted.privatePatterns != nil {
		state["hoistPattern"] = t.hoisted.privatePatterns
	}
	if t.hoisted.publicPatterns != nil {
		state["publicHoistPattern"] = t.hoisted.publicPatterns
	}
	if t.release.rewritten {
		allowed, _ := t.options["allowbuilds"].(map[string]any)
		state["allowBuilds"] = allowed
	}
	encoded, err := json.Marshal(state, json.Deterministic(true), jsontext.WithIndent("  "))
	if err != nil {
		return leftToTool("%v", err)
	}
	t.draft.Write(modules+"/.modules.yaml", 0o644, append(encoded, '\n'))
	t.draft.Write(pnpmStore+"/lock.yaml", 0o644, t.lockText)
	return nil
}
