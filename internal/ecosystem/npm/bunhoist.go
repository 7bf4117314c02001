package npm

import "slices"

// This file tells whether bun would put each package where its key says. bun works the places out again at every
// installation, and its releases do so in two ways. A lockfile's keys are the result of the release that wrote it.

// A hoistedFolder is a node_modules that is being filled, for a row.
type hoistedFolder struct {
	owner  *bunRow
	parent *hoistedFolder
	holds  map[string]*bunRow
}

// hoistsAsKeyed replays bun 1.3's hoisting of the rows that follow accepts, and reports whether the installed ones end up at their keys.
// That bun goes breadth first, and moves a package to the top unless its name is taken on the way there. Needless copies are dropped.
func (l *bunLayout) hoistsAsKeyed(follow func(*bunRow) bool) bool {
	top := &hoistedFolder{owner: l.root, holds: map[string]*bunRow{}}
	placed := map[*bunRow]bool{}
	for queue := []*hoistedFolder{top}; len(queue) > 0; queue = queue[1:] {
		own := queue[0]
		for _, edge := range own.owner.edges() {
			if edge.to == nil || !follow(edge.to) {
				continue
			}
			into := top
			if found := own.find(edge.name); found != nil && found.id == edge.to.id {
				continue
			} else if found != nil {
				into = own
			}
			if into.owner != edge.to.parent {
				return false
			}
			into.holds[edge.name] = edge.to
			placed[edge.to] = true
			queue = append(queue, &hoistedFolder{edge.to, into, map[string]*bunRow{}})
		}
	}
	// A lockfile that was converted from npm's can have a second copy below the first, which bun leaves out.
	// It stays in bun's hands if it has a say in the commands.
	for _, row := range l.rows {
		if !placed[row] && (l.direct[row] || len(row.OS) > 0) {
			return false
		}
		l.installs[row] = placed[row]
	}
	l.rows = slices.DeleteFunc(l.rows, func(row *bunRow) bool { return !placed[row] })
	return true
}

func (f *hoistedFolder) find(name string) *bunRow {
	for ; f != nil; f = f.parent {
		if found := f.holds[name]; found != nil {
			return found
		}
	}
	return nil
}

// splitsPeers reports whether a package was hoisted away from the copy of a peer that its dependent has. bun 1.5 keeps the two together.
func (l *bunLayout) splitsPeers() bool {
	for _, dependent := range append([]*bunRow{l.root}, l.rows...) {
		for _, edge := range dependent.edges() {
			if !l.installs[edge.to] || edge.to.folder != "" {
				continue
			}
			for name := range edge.to.PeerDependencies {
				own := edge.to.find(name)
				shared := dependent.find(name)
				_, isRegular := edge.to.Dependencies[name]
				if !isRegular && own != nil && shared != nil && own != shared {
					return true
				}
			}
		}
	}
	return false
}
