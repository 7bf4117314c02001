package policy

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/manifest"
)

// RuntimeRunsc names gVisor, the one runtime beside provgate's own.
const RuntimeRunsc = "runsc"

// Runsc pins gVisor's binary: one digest for each architecture or release in use.
type Runsc struct{ digests []manifest.Digest }

// Pins reports whether a binary with this digest may run.
func (r Runsc) Pins(digest manifest.Digest) bool { return slices.Contains(r.digests, digest) }

// Pinned reports whether any may.
func (r Runsc) Pinned() bool { return len(r.digests) > 0 }

// CheckRuntime fails for a name that is no runtime's.
func CheckRuntime(name string) error {
	if name != RuntimeRunsc {
		return unknown("runtime", name, []string{RuntimeRunsc})
	}
	return nil
}

func (r *Runsc) read(b *block) {
	if err := CheckRuntime(b.labels[0]); err != nil {
		b.fail(b.at, err)
	}
	pin := func(s string) error {
		digest, err := manifest.ParseDigest(s)
		if err != nil || !strings.HasPrefix(string(digest), "sha256:") {
			return problem.Fail("%q is not a sha256: digest", s).Hint("provgate doctor prints that of the runsc on PATH")
		}
		r.digests = append(r.digests, digest)
		return nil
	}
	b.require("digest")
	if _, several := b.expression("digest").(*hclsyntax.TupleConsExpr); several {
		b.list("digest", pin)
	} else {
		b.text("digest", pin)
	}
}

func (p *Profile) readRuntime(b *block) {
	b.text("runtime", func(name string) error {
		p.Runtime = name
		return CheckRuntime(name)
	})
}
