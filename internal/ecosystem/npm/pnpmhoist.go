package npm

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// pnpmHidden is the node_modules in which every package finds those that it has not declared.
const pnpmHidden = pnpmStore + "/" + modules

// A pnpmHoisting gives each name to the package that the project comes to first under it.
type pnpmHoisting struct {
	privatePatterns, publicPatterns []string
	taken                           map[string]bool
	// private go to pnpmHidden, and public to the root's node_modules.
	private, public []pnpmNeed
}

func (l *pnpmLayout) hoist() (*pnpmHoisting, error) {
	h := &pnpmHoisting{taken: map[string]bool{}}
	h.privatePatterns, h.publicPatterns = l.options.hoistPatterns()
	if len(l.packages) == 0 && !l.release.rewritten {
		return h, nil
	}
	for _, need := range l.importers[0].needs {
		switch {
		case l.release.rewritten && !need.isFolder():
			h.taken[strings.ToLower(need.alias)] = true
		case !l.release.rewritten && !need.skipped:
			h.taken[need.alias] = true // so pnpm 10 hoists a name with capitals, though the root has it
		}
	}
	var direct []*pnpmNode
	for _, importer := range l.importers {
		h.offerPackages(importer.needs)
		direct = append(direct, importer.targets()...)
	}
	for _, importer := range l.importers[1:] {
		name := l.projects[importer.dir].Name
		if name == "" || !l.options.isOn("hoistworkspacepackages", true) {
			continue
		}
		if !validName(name) {
			return nil, leftToTool("a workspace is called %q", name)
		}
		h.offer(pnpmNeed{name, importer})
	}
	for _, node := range l.hoistOrder(direct) {
		h.offerPackages(node.needs)
	}
	return h, nil
}

// hoistOrder sorts the packages by their depth, and then by their folder. A package's depth is where pnpm's walk first
// meets it: that lists the dependencies of all the packages of one step before it descends into the first one's.
func (l *pnpmLayout) hoistOrder(direct []*pnpmNode) (order []*pnpmNode) {
	depths := map[*pnpmNode]int{}
	meet := func(nodes []*pnpmNode, depth int) (step []*pnpmNode) {
		for _, node := range nodes {
			if _, met := depths[node]; !met && !node.isFolder() && !node.skipped {
				depths[node] = depth
				step = append(step, node)
			}
		}
		return step
	}
	for stack := [][]*pnpmNode{meet(direct, 0)}; len(stack) > 0; {
		step := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		order = append(order, step...)
		var below [][]*pnpmNode
		for _, node := range step {
			below = append(below, meet(node.targets(), depths[node]+1))
		}
		slices.Reverse(below)
		stack = append(stack, below...)
	}
	slices.SortFunc(order, func(a, b *pnpmNode) int {
		if l.release.rewritten {
			return cmp.Or(depths[a]-depths[b], strings.Compare(a.slot, b.slot))
		}
		return cmp.Or(depths[a]-depths[b], strings.Compare(a.dir, b.dir))
	})
	return order
}

func (h *pnpmHoisting) offerPackages(needs []pnpmNeed) {
	for _, need := range needs {
		if !need.isFolder() && !need.skipped {
			h.offer(need)
		}
	}
}

func (h *pnpmHoisting) offer(need pnpmNeed) {
	name := strings.ToLower(need.alias)
	switch {
	case h.taken[name]:
	case matchesNames(h.publicPatterns, need.alias):
		h.public = append(h.public, need)
	case matchesNames(h.privatePatterns, need.alias):
		h.private = append(h.private, need)
	default:
		return
	}
	h.taken[name] = true
}

// matchesNames goes by the last pattern that matches. If all are negated, any other name matches.
func matchesNames(patterns []string, name string) bool {
	isNegated := func(pattern string) bool { return strings.HasPrefix(pattern, "!") }
	matches := len(patterns) > 0 && !slices.ContainsFunc(patterns, func(pattern string) bool { return !isNegated(pattern) })
	for _, pattern := range patterns {
		if matched, _ := path.Match(starsOnly.Replace(strings.TrimPrefix(pattern, "!")), starsOnly.Replace(name)); matched {
			matches = !isNegated(pattern)
		}
	}
	return matches
}

// starsOnly takes from path.Match all that it treats specially but the star, which then also spans a scope's slash.
var starsOnly = strings.NewReplacer("/", "\x00", "?", "\x01", "[", "\x02", `\`, "\x03")
