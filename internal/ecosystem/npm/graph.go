package npm

import (
	"maps"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/provgate/provgate/internal/ecosystem"
)

// A graph is a tree of entries with the dependencies between them.
type graph struct {
	entries []*entry
	at      map[string]*entry

	dependents map[*entry][]*entry // nil until it is needed
	folders    []*entry
}

func newGraph(entries []*entry) *graph {
	g := &graph{entries: entries, at: make(map[string]*entry, len(entries))}
	for _, e := range entries {
		g.at[e.Path] = e
	}
	return g
}

// resolve finds what require(name) finds from a location.
func (g *graph) resolve(from, name string) *entry {
	for dir := from; ; dir = path.Dir(dir) {
		if e := g.at[path.Join(dir, modules, name)]; e != nil {
			return e
		}
		if dir == "." || dir == "" || dir == "/" || path.Base(dir) == ".." {
			return nil
		}
	}
}

// bundler returns the package whose tarball holds e, if one does. What the
// project itself bundles is marked the same way, but is fetched as usual.
func (g *graph) bundler(e *entry) *entry {
	location, _ := split(e.Path)
	parent := g.at[location]
	if !e.InBundle || parent == nil || parent.isFolder() {
		return nil
	}
	if outer := g.bundler(parent); outer != nil {
		return outer
	}
	if !parent.InBundle || parent.Bundles != nil {
		return parent
	}
	return nil
}

// An edge is a dependency that resolved.
type edge struct {
	to       *entry
	optional bool
}

func (g *graph) edges(e *entry) (edges []edge) {
	if target := g.at[e.Resolved]; e.Link && target != nil {
		return []edge{{to: target}}
	}
	optional := map[string]bool{}
	meta, _ := e.PeerDependenciesMeta.(map[string]any)
	for name := range e.PeerDependencies {
		flags, _ := meta[name].(map[string]any)
		optional[name] = flags["optional"] == true
	}
	for name := range e.Dependencies {
		optional[name] = false
	}
	for name := range e.DevDependencies {
		optional[name] = false
	}
	for name := range e.OptionalDependencies {
		optional[name] = true
	}
	for name, isOptional := range ecosystem.InOrder(optional) {
		if to := g.resolve(e.Path, name); to != nil {
			edges = append(edges, edge{to, isOptional})
		}
	}
	return edges
}

// mayNeed returns the entries that the lockfile says depend on e, and the project's folders, for which it may be out of date.
func (g *graph) mayNeed(e *entry) []*entry {
	if g.dependents == nil {
		g.dependents = map[*entry][]*entry{}
		for _, from := range g.entries {
			if from.isFolder() {
				g.folders = append(g.folders, from)
				continue
			}
			for _, edge := range g.edges(from) {
				g.dependents[edge.to] = append(g.dependents[edge.to], from)
			}
		}
	}
	return slices.Concat(g.folders, g.dependents[e])
}

// A platform is named as package.json names it.
type platform struct{ os, cpu, libc string }

var thisPlatform = sync.OnceValue(func() platform {
	p := platform{os: runtime.GOOS, cpu: strings.Replace(runtime.GOARCH, "amd64", "x64", 1)}
	if p.os == "linux" {
		// Debian can have musl installed beside glibc, so the loader alone does not tell.
		loaders, _ := filepath.Glob("/lib/ld-musl-*")
		ldd, _ := os.ReadFile("/usr/bin/ldd")
		p.libc = "glibc"
		if len(loaders) > 0 && !strings.Contains(string(ldd), "GNU C Library") {
			p.libc = "musl"
		}
	}
	return p
})

func (p platform) runs(e *entry) bool {
	return e.OS.admit(p.os) && e.CPU.admit(p.cpu) && e.Libc.admit(p.libc) && (len(e.Libc) == 0 || p.libc != "")
}

// isNamedIn recognises names such as tool-linux-x64-gnu.
func (p platform) isNamedIn(name string) bool {
	parts := strings.FieldsFunc(name, func(r rune) bool { return strings.ContainsRune("/-_.", r) })
	has := func(part string) bool { return slices.Contains(parts, part) }
	otherLibc := has("musl")
	if p.libc == "musl" {
		otherLibc = has("gnu") || has("glibc")
	}
	return has(p.os) && !otherLibc && (has(p.cpu) || has(runtime.GOARCH) || (p.cpu == "x64" && has("64")))
}

// admit reports whether value matches no negated word and, if there are others, one of those.
func (w words) admit(value string) bool {
	if slices.Contains(w, "!"+value) {
		return false
	}
	wanted := slices.DeleteFunc(slices.Clone(w), func(word string) bool { return strings.HasPrefix(word, "!") })
	return len(wanted) == 0 || slices.Contains(wanted, value) || slices.Equal(w, words{"any"})
}

// skipped returns the entries that a platform does not install: optional
// packages for other platforms, the optional ones that require them, and
// whatever only those need.
func (g *graph) skipped(p platform) map[*entry]bool {
	skipped := map[*entry]bool{}
	var unfit []*entry
	for _, e := range g.entries {
		if e.Extraneous || e.outside() {
			skipped[e] = true
		} else if e.Optional && !p.runs(e) {
			unfit = append(unfit, e)
		}
	}
	if len(unfit) == 0 {
		return skipped
	}
	out := map[*entry][]*entry{}
	requiredBy := map[*entry][]*entry{}
	for _, e := range g.entries {
		for _, edge := range g.edges(e) {
			out[e] = append(out[e], edge.to)
			if !edge.optional && e.Optional {
				requiredBy[edge.to] = append(requiredBy[edge.to], e)
			}
		}
	}
	dropped := reach(unfit, requiredBy, nil)
	below := reach(slices.Collect(maps.Keys(dropped)), out, nil)
	var kept []*entry
	for _, e := range g.entries {
		if !below[e] || !e.Optional {
			kept = append(kept, e)
		}
	}
	needed := reach(kept, out, dropped)
	for _, e := range g.entries {
		parent, _ := split(e.Path)
		if (below[e] && !needed[e]) || (!e.isFolder() && dropped[g.at[parent]]) {
			skipped[e] = true
		}
	}
	return skipped
}

// reach returns all that can be reached from start without entering barred.
func reach[Node comparable](start []Node, next map[Node][]Node, barred map[Node]bool) map[Node]bool {
	reached := map[Node]bool{}
	for queue := slices.Clone(start); len(queue) > 0; queue = queue[1:] {
		if e := queue[0]; !reached[e] && !barred[e] {
			reached[e] = true
			queue = append(queue, next[e]...)
		}
	}
	return reached
}
