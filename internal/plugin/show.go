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

// showList shows an upgrade only what differs.
func (a *addition) showList(title string, upgrade bool, before, now []string) {
	const most = 20
	var lines []string
	for _, side := range []struct {
		mark        string
		items, kept []string
	}{{"+ ", now, before}, {"- ", before, now}} {
		kept := make(map[string]bool, len(side.kept))
		for _, item := range side.kept {
			kept[item] = true
		}
		for _, item := range side.items {
			if !kept[item] {
				lines = append(lines, side.mark+item)
			}
		}
	}
	switch {
	case len(lines) > 0:
		a.session.UI.Notice("%s:", title)
	case upgrade && len(now) > 0:
		a.session.UI.Notice("%s: as before", title)
	default:
		a.session.UI.Notice("%s: none", title)
	}
	for _, line := range lines[:min(len(lines), most)] {
		a.session.UI.Notice("  %.300s", line)
	}
	if len(lines) > most {
		a.session.UI.Notice("  and %d more", len(lines)-most)
	}
}

func (a *addition) showBlock(exists, binding bool) {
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
	a.session.UI.Notice("it is granted: %s", cmp.Or(strings.Join(a.block.Granted(), ", "), "nothing"))
}
