package npm

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/treestore"
)

// A bunLayout is the tree of bun's hoisted linker for one platform.
type bunLayout struct {
	root *bunRow
	// rows are those that this platform installs, as a list and as a set.
	rows     []*bunRow
	installs map[*bunRow]bool
	// direct has the packages that the project or a workspace depends on.
	direct map[*bunRow]bool
	// older says that it is the tree of bun 1.3, and not of 1.5.
	older bool
}

// arrangeBun is bun's arranger.
func arrangeBun(a *arranging) (placing, error) {
	file, err := parseBunFile(a.input(bunLock))
	if err != nil {
		return nil, err
	}
	if err := a.checkBunSettings(file); err != nil {
		return nil, err
	}
	root, err := file.readRows()
	if err != nil {
		return nil, err
	}
	if err := a.checkBunProject(file, root); err != nil {
		return nil, err
	}
	release := a.bunRelease()
	l := &bunLayout{root: root, installs: map[*bunRow]bool{}, direct: map[*bunRow]bool{}, older: inRange(olderBuns, release)}
	if !l.older && !inRange(newerBuns, release) {
		return nil, leftToTool("the trees of bun %q are not known", release)
	}
	if err := l.choose(); err != nil {
		return nil, err
	}
	if !l.isFixedBy(file) {
		return nil, leftToTool("bun %s does not put the packages where the lockfile has them", release)
	}
	return l.place, nil
}

// choose finds the rows that the project reaches without another platform's package or a bundled one.
func (l *bunLayout) choose() error {
	here := thisPlatform()
	for queue := []*bunRow{l.root}; len(queue) > 0; queue = queue[1:] {
		from := queue[0]
		for _, edge := range from.edges() {
			to := edge.to
			switch {
			case to == nil && (edge.optional || edge.peer):
			case to == nil || (to.Bundled && to.parent != from):
				return leftToTool("the lockfile has no %s for %s", edge.name, from.id)
			case to.Bundled || !here.runs(&entry{locked: locked{OS: to.OS, CPU: to.CPU}}):
			case !here.runs(&entry{locked: locked{Libc: to.Libc}}):
				if l.older || !edge.optional {
					return leftToTool("bun installs %s, which is for another C library", to.id)
				}
			default:
				l.direct[to] = l.direct[to] || (from.folder != "" && to.folder == "")
				if !l.installs[to] {
					l.installs[to] = true
					l.rows = append(l.rows, to)
					queue = append(queue, to)
				}
			}
		}
	}
	return nil
}

// isFixedBy reports whether the lockfile's keys are the places that this release of bun would choose.
func (l *bunLayout) isFixedBy(file *bunFile) bool {
	writtenByNewer := file.Version > 1
	switch {
	case l.older:
		// It cannot read the newer lockfiles, and it hoists as if other platforms' packages were not there.
		return !writtenByNewer && l.hoistsAsKeyed(func(row *bunRow) bool { return l.installs[row] })
	case writtenByNewer:
		return true
	}
	return l.hoistsAsKeyed(func(row *bunRow) bool { return !row.Bundled }) && !l.splitsPeers()
}

func (l *bunLayout) place(tree *treestore.Draft, units map[string]*treestore.Unit) error {
	for _, row := range l.rows {
		if err := placeRow(tree, row, units); err != nil {
			return err
		}
	}
	return l.linkCommands(tree, units)
}

func placeRow(tree *treestore.Draft, row *bunRow, units map[string]*treestore.Unit) error {
	location := row.location()
	if row.folder != "" {
		return linkTo(tree, location, row.folder)
	}
	unit, err := pinnedUnit(units, row.purl, location)
	if err != nil {
		return err
	}
	// What a tarball has in its own node_modules stays there, and bun's releases differ in what they make of a clash.
	if shipped := units[row.parent.purl]; shipped != nil && shipped.Has(modules+"/"+row.installedAs+"/package.json") {
		return leftToTool("%s has its own %s", row.parent.id, row.installedAs)
	}
	for name := range unit.Names() {
		tree.Link(location+"/"+name, unit, name)
	}
	return nil
}

func linkTo(tree *treestore.Draft, link, target string) error {
	relative, err := filepath.Rel(path.Dir(link), target)
	tree.Symlink(link, relative)
	return err
}

// rank orders the rows whose commands have one name, before their own names do.
func (l *bunLayout) rank(row *bunRow) int {
	switch {
	case l.older || l.direct[row]:
		return 0
	case row.folder != "":
		return 1
	}
	return 2
}

func (l *bunLayout) linkCommands(tree *treestore.Draft, units map[string]*treestore.Unit) error {
	rows := slices.SortedFunc(slices.Values(l.rows), func(a, b *bunRow) int {
		return cmp.Or(cmp.Compare(l.rank(a), l.rank(b)), strings.Compare(a.installedAs, b.installedAs))
	})
	taken := map[string]bool{}
	for _, row := range rows {
		binary, err := l.binaryOf(row)
		if err != nil {
			return err
		}
		for name, file := range commandsOf(row, units[row.purl]) {
			link := row.parent.modules() + "/.bin/" + name
			// bun 1.3 gives a name to the first that asks, even if its file is missing, and leaves the others' files as they are.
			if l.older && taken[link] {
				continue
			}
			target, exists := prepareCommand(tree, row, binary, file)
			if exists && !taken[link] {
				if err := linkTo(tree, link, target); err != nil {
					return err
				}
			}
			taken[link] = taken[link] || exists || l.older
		}
	}
	return nil
}

// commandsOf adds the files in a package's folder of commands.
func commandsOf(row *bunRow, unit *treestore.Unit) map[string]string {
	commands := row.commands()
	if row.BinDir == "" || row.Bin != nil {
		return commands
	}
	for file := range unit.Names() {
		if path.Dir(file) == path.Clean(row.BinDir) {
			commands[path.Base(file)] = file
		}
	}
	return commands
}

// prepareCommand makes a command's file executable and returns its path. A file of that name in binary takes its place.
func prepareCommand(tree *treestore.Draft, row, binary *bunRow, file string) (target string, exists bool) {
	own := row.location() + "/" + file
	if row.folder != "" {
		return own, true // a workspace's file may be built later, and is not provgate's to change
	}
	if binary == nil || !tree.Amend(binary.location()+"/"+file, 0o755, unixShebang) {
		return own, tree.Amend(own, 0o755, unixShebang)
	}
	// A binary below the package is installed after it, so bun links the package's own file first.
	if binary.parent == row {
		tree.Amend(own, 0o755, unixShebang)
	}
	return binary.location() + "/" + file, true
}

// binaryOf returns the platform's package that bun links in place of esbuild's own command, or nil.
func (l *bunLayout) binaryOf(row *bunRow) (*bunRow, error) {
	if row.Name == "@anthropic-ai/claude-code" {
		return nil, leftToTool("bun has rules of its own for the command of %s", row.Name)
	}
	if row.Name != "esbuild" || row.folder != "" || (l.older && row.parent != l.root) {
		return nil, nil
	}
	for _, edge := range row.edges() {
		if !l.installs[edge.to] || len(edge.to.OS) == 0 || len(edge.to.CPU) == 0 {
			continue
		}
		if l.older && edge.to.parent != l.root {
			return nil, leftToTool("bun 1.3 looks for %s at the top", edge.name)
		}
		return edge.to, nil
	}
	return nil, nil
}
