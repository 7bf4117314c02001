// Package policy reads sandbox.hcl and answers what it permits: which packages are acceptable, and what a command and
// its descendants may do.
//
// [Parse] returns a [Policy]. [Policy.Judge] accepts or refuses a package, and [Policy.Profile] gives the grants of one
// run. [Allow] adds a grant to a policy's text, and [Compare] tells its signer what an edit would widen.
//
// The package verifies no signature and enforces nothing. Package trust hands it the signed text, and the job and the
// gate act on its answers, so every rule can be read and tested here without a sandbox.
package policy

import (
	_ "embed"
	"maps"
	"slices"
	"time"

	"github.com/provgate/provgate/internal/problem"
)

// BuiltIn is the policy that a new trust repository signs. Its blocks also
// stand in for those that another policy leaves out.
//
//go:embed builtin.hcl
var BuiltIn string

// DefaultProfile is the profile of a run that names none.
const DefaultProfile = "default"

// A Policy is a parsed sandbox.hcl.
type Policy struct {
	Sources  []Source
	Approval Approval
	Trust    Trust
	// Rebuilds is how many others must have rebuilt what provgate verify accepts.
	Rebuilds int64
	Limits   Limits
	Sigstore Sigstore
	Hosts    map[string]Host
	Runsc    Runsc
	Images   []Image
	// OSV is where the feed of advisories lies, and Queue where proposals go. Each is an address, a path, or empty.
	OSV, Queue string
	// Ignored holds the IDs of the feed's records that count for nothing.
	Ignored  []string
	packages []packageRule
	profiles map[string]Profile
	plugins  map[string]Plugin
	projects []projectGrants
}

// A Source is a registry and the names that only it may supply.
type Source struct {
	Ecosystem string
	Name      string
	URL       string
	Owns      []string
	minAge    *time.Duration
}

// Approval holds the settings of the approval block.
type Approval struct {
	MinAge   time.Duration
	ValidFor time.Duration
	// IgnoresLastModified says that a file's Last-Modified is no date of publication.
	IgnoresLastModified bool
	// Undated are the sources whose packages have no least age unless the index dates them.
	Undated []string
	// FileHosts are the base URLs, other than its own, at which a source may keep its files.
	FileHosts []string
	Reuse     Reuse
	// Admit matches what a mirror may approve by itself.
	Admit []Pattern
}

// Trust says how soon a follower refreshes, and how long a published timestamp lives.
type Trust struct{ Refresh, ValidFor time.Duration }

// DefaultTrust applies where a policy has no trust block.
var DefaultTrust = Trust{Refresh: 15 * time.Minute, ValidFor: 7 * 24 * time.Hour}

// Sigstore says what evidence is checked against. Whatever is empty comes from Sigstore's public TUF repository.
type Sigstore struct {
	TrustedRoot, RegistryKeys string
	TUFURL, TUFRoot           string
}

// Limits bound what outside input may cost.
type Limits struct {
	Document int64 // bytes of a lockfile or of registry metadata
	Packages int64 // in one manifest
	Artifact int64 // bytes, as fetched
	Unpacked int64 // bytes of one artifact's files
	Entries  int64 // in one artifact
	Ratio    int64 // of unpacked to fetched bytes, once past RatioFloor
}

// RatioFloor is the unpacked size below which any compression ratio is fine.
const RatioFloor = 64 << 20

// MaxSize is the size limit of a policy, which no policy can raise.
const MaxSize = 4 << 20

// DefaultLimits apply where a policy sets none.
var DefaultLimits = Limits{Document: 256 << 20, Packages: 100_000, Artifact: 8 << 30, Unpacked: 16 << 30, Entries: 1_000_000, Ratio: 500}

// A Host holds how the gate reaches one granted host.
type Host struct {
	CA []byte // PEM; if set, the only roots accepted
	// The gate sets Header to Prefix and the value of the host's variable Env.
	Header, Prefix, Env string
}

// A Profile is what one run may do.
type Profile struct {
	Name         string
	Capabilities []Capability
	Filesystem   []PathGrant
	Hidden       []Hidden
	Chains       []Chain
	Syscalls     []string // nil allows all that the base filter does
	Scratch      []string // more writable cache folders in each mounted tree
	Time         time.Duration
	Memory       int64
	Processes    int64
	// Runtime is the one that it must run under, or empty.
	Runtime string
}

// A Chain narrows the rights of the programs that match Pattern, and of all their descendants.
type Chain struct {
	Pattern      string
	Capabilities []Capability
}

type projectGrants struct {
	dir    string
	grants Profile
}

// Profile returns the named profile with the grants that the project in dir has on top.
func (p *Policy) Profile(name, dir string) (Profile, error) {
	profile, ok := p.profiles[name]
	if !ok && name == AgentProfile {
		profile, ok = builtInAgent(p, dir)
	}
	if !ok {
		return profile, problem.Fail("the signed policy has no profile %q", name).
			Hint("it has %q; add one with: provgate policy edit", slices.Sorted(maps.Keys(p.profiles)))
	}
	for _, project := range p.projects {
		if (project.dir == dir || project.dir == everyProject) && project.grants.Name == name {
			profile.Capabilities = slices.Concat(profile.Capabilities, project.grants.Capabilities)
			profile.Filesystem = slices.Concat(profile.Filesystem, project.grants.Filesystem)
			profile.Hidden = slices.Concat(profile.Hidden, project.grants.Hidden)
		}
	}
	return profile, nil
}

// everyProject is the label of a project block that applies everywhere.
const everyProject = "*"
