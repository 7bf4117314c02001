package plugin

import (
	"cmp"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/internal/verify"
	"github.com/provgate/provgate/manifest"
)

const wishFile = "sandbox.hcl"

// wishesOf reads the policy that an artifact bundles, at its top or one folder down.
func wishesOf(files *treestore.Unit) (wishes []string) {
	for name := range files.Names() {
		if path.Base(name) != wishFile || strings.Count(name, "/") > 1 {
			continue
		}
		if file, err := files.Open(name); err == nil {
			text, _ := io.ReadAll(io.LimitReader(file, policy.MaxSize+1)) // what is cut short cannot be read, and is shown as that
			_ = file.Close()
			return policy.Wishes(text)
		}
	}
	return nil
}

// signersOf leaves out the registry, and the commit, which differs with every release.
func signersOf(artifact manifest.Package) (signers []string) {
	for _, e := range artifact.Evidence {
		e.Commit = ""
		if e.Kind != manifest.Registry {
			signers = append(signers, verify.DescribeEvidence(e))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(signers)))
}

func (a *addition) showPlugin() {
	upgrade := a.earlier.Source != ""
	if upgrade && a.earlier.Source != a.Source {
		a.session.UI.Notice("plugin %q changes from %s to %s", a.name, a.earlier.Source, a.Source)
	} else {
		a.session.UI.Notice("plugin %q is %s", a.name, a.Source)
	}
	a.showList("verified signers", upgrade, a.earlier.Signers, a.Signers)
	if len(a.earlier.Wishes)+len(a.Wishes) > 0 {
		a.showList("wishes in its own "+wishFile+", which is never applied", upgrade, a.earlier.Wishes, a.Wishes)
	}
}

// marked returns the items that are not among the others, each after a mark.
func marked(mark string, items, others []string) (lines []string) {
	kept := map[string]bool{}
	for _, item := range others {
		kept[item] = true
	}
	for _, item := range items {
		if !kept[item] {
			lines = append(lines, mark+item)
		}
	}
	return lines
}

// showList shows an upgrade only what differs.
func (a *addition) showList(title string, upgrade bool, before, now []string) {
	const most = 20
	lines := append(marked("+ ", now, before), marked("- ", before, now)...)
	switch {
	case len(lines) > 0:
		title += ":"
	case upgrade && len(now) > 0:
		title += ": as before"
	default:
		title += ": none"
	}
	a.session.UI.Notice("%s", title)
	for _, line := range lines[:min(len(lines), most)] {
		a.session.UI.Notice("  %.300s", line)
	}
	if len(lines) > most {
		a.session.UI.Notice("  and %d more", len(lines)-most)
	}
}

func (a *addition) showBlock(exists, binding bool, granted []string) {
	switch {
	case !exists:
		a.session.UI.Notice("the policy has no block for it; this one would be signed:")
	case binding:
		a.session.UI.Notice("its block names no signer, source or digest; it would keep its grants, and gain this line:")
	default:
		a.session.UI.Notice("its block is bound to: %s", strings.Join(a.block.Binding(), ", "))
	}
	if binding {
		a.session.UI.Notice("  plugin %q { %s = %q }", a.name, a.bindKey, a.bindValue)
	}
	a.session.UI.Notice("it is granted: %s", cmp.Or(strings.Join(granted, ", "), "nothing"))
	if gained := marked("", a.block.Granted(), granted); len(gained) > 0 {
		a.session.UI.Notice("its entry would add these grants: %s", strings.Join(gained, ", "))
	}
}
