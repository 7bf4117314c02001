package compare

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A finding has entries if their contents differ.
type finding struct {
	Difference
	published, rebuilt *entry
}

// aspects is the set of metadata that differs.
type aspects map[string]bool

func (a aspects) note(aspect string, differs bool) {
	if differs {
		a[aspect] = true
	}
}

// match lists added files first, so that no number of other differences can push one out of the report.
func match(pub, reb *listing) ([]finding, []string) {
	var extra, flaws, rest []finding
	for i, side := range []*listing{pub, reb} {
		for _, flaw := range side.flaws {
			flaw.Cause = []string{"published: ", "rebuilt: "}[i] + flaw.Cause
			flaws = append(flaws, finding{Difference: flaw})
		}
	}
	if pub.format != reb.format {
		diff := []string{"-" + reb.format, "+" + pub.format}
		formats := Difference{Kind: changed, Diff: diff, Cause: "their formats differ, or one is malformed"}
		return append(flaws, finding{Difference: formats}), nil
	}
	metadata := aspects{}
	previous := -1
	metadata.note(compression, pub.packing != reb.packing)
	metadata.note(order, pub.shuffled != reb.shuffled)
	metadata.note(comments, pub.comment != reb.comment)
	for _, p := range pub.entries {
		switch r := reb.byPath[p.key()]; {
		case pub.byPath[p.key()] != p, r == nil && reb.broken: // a flaw already
		case r == nil && implied(p, reb):
			metadata[folders] = true
		case r == nil:
			extra = append(extra, finding{Difference: Difference{Path: p.shown(), Kind: added}})
		default:
			metadata.note(order, r.index < previous)
			previous = r.index
			if f, differs := matchEntry(p, r, metadata); differs {
				rest = append(rest, f)
			}
		}
	}
	for _, r := range reb.entries {
		switch {
		case pub.byPath[r.key()] != nil, pub.broken:
		case implied(r, pub):
			metadata[folders] = true
		default:
			rest = append(rest, finding{Difference: Difference{Path: r.shown(), Kind: missing}})
		}
	}
	if pub.folded && (metadata[order] || pub.shuffled) {
		const cause = "names differ only by case, so the order of entries matters"
		flaws = append(flaws, finding{Difference: Difference{Kind: changed, Cause: cause}})
	}
	return slices.Concat(extra, flaws, rest), slices.Sorted(maps.Keys(metadata))
}

// implied reports whether unpacking the other side makes the same folder anyway. An empty one can be a Python package.
func implied(e *entry, other *listing) bool {
	ordinary := !e.installed || e.mode == 0o755 && (e.owner == `0:0 ("root":"root")` || e.owner == `0:0 ("":"")`)
	return e.kind == folder && other.parents[e.key()] && e.size == 0 && e.mode&0o7000 == 0 && len(e.attributes) == 0 && ordinary
}

func matchEntry(p, r *entry, metadata aspects) (finding, bool) {
	f := finding{Difference: Difference{Path: p.shown(), Kind: changed}}
	must := func(differs bool, format string, published, rebuilt any) {
		if differs {
			f.Diff = append(f.Diff, fmt.Sprintf("-"+format, rebuilt), fmt.Sprintf("+"+format, published))
		}
	}
	strict := int64(0o7711)
	loose := permissions
	if p.kind == folder || p.kind == symlink {
		strict = 0o7000
		loose = otherModes
	}
	if p.installed && p.kind != symlink {
		strict = 0o7777
	}
	// A setuid file runs as its owner.
	ownerCounts := p.installed || p.kind != folder && p.mode&0o6000 != 0
	must(p.name != r.name, "name %q", p.name, r.name)
	must(p.kind != r.kind, "type: %s", p.kind, r.kind)
	must(p.link != r.link, "link to %q", p.link, r.link)
	must((p.mode^r.mode)&strict != 0, "mode %04o", p.mode, r.mode)
	must(ownerCounts && p.owner != r.owner, "owner %s", p.owner, r.owner)
	must(!slices.Equal(p.attributes, r.attributes), "%v", p.attributes, r.attributes)
	if p.sorted != r.sorted || p.size != r.size {
		f.published = p
		f.rebuilt = r
	} else {
		metadata.note(recordOrder, p.sum != r.sum)
		metadata.note(compression, p.packing != r.packing && p.sum == r.sum)
	}
	metadata.note(loose, (p.mode^r.mode)&^strict != 0)
	metadata.note(owners, !ownerCounts && p.owner != r.owner)
	metadata.note(times, p.time != r.time)
	metadata.note(comments, p.comment != r.comment)
	return f, f.Diff != nil || f.published != nil
}

func (e *entry) shown() string { return strings.Replace(e.name, ".tar/./", ".tar/", 1) }
