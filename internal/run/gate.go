package run

import (
	"maps"
	"net"
	"slices"
	"strconv"
	"sync"

	"github.com/git-pkgs/purl"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/gate"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/manifest"
)

func (j *job) openGate(authority *gate.Authority, root *chain) (err error) {
	config := gate.Config{
		Network: j.box, Authority: authority, Grants: j.profile.Endpoints(), Hosts: j.Policy.Hosts, Offline: j.Offline,
		Caller: func(conn net.Conn) gate.Caller {
			if j.untraced {
				return root // the profile has no chains
			}
			if owner, known := j.box.Owner(conn).(*chain); known {
				return owner
			}
			return &chain{job: j, unknown: true}
		},
	}
	if j.sealing || slices.ContainsFunc(j.trees, func(t *Tree) bool { return t.sealed }) {
		config.Download = j.download
	}
	for _, value := range j.profile.Values(policy.HostPort) {
		port, _ := strconv.ParseUint(value, 10, 16) // checked when the policy was parsed
		config.HostPorts = append(config.HostPorts, uint16(port))
	}
	for _, eco := range all.Ecosystems {
		registry, err := j.registry(eco)
		if err != nil {
			return err
		}
		config.Registries = append(config.Registries, registry)
	}
	if j.gate, err = gate.Open(config); err != nil {
		return err
	}
	for _, port := range j.ports {
		if err := j.gate.Publish(port, j.box.Dial); err != nil {
			j.gate.Close()
			return err
		}
	}
	return nil
}

// toolDir is the folder whose configuration an ecosystem's tools would read.
func (j *job) toolDir(eco ecosystem.Ecosystem) string {
	for _, a := range slices.Backward(j.approvals) {
		if a.Ecosystem == eco && a.File != "" {
			return a.Dir
		}
	}
	return j.Project.Dir
}

func (j *job) registry(eco ecosystem.Ecosystem) (registry gate.Registry, err error) {
	config, err := j.Config(eco, j.toolDir(eco))
	if err != nil {
		return registry, err
	}
	// The public registry counts even where a mirror replaces it, or a grant could open it.
	registry = gate.Registry{Ecosystem: eco, Sources: append(slices.Collect(maps.Values(config.User)), purl.DefaultRegistry(eco.Name()))}
	for _, source := range j.Policy.Sources {
		if source.Ecosystem == eco.Name() {
			registry.Sources = append(registry.Sources, source.URL)
		}
	}
	var approvals []gate.Approval
	for _, a := range j.approvals {
		if a.Ecosystem != eco {
			continue
		}
		fetcher, err := j.Fetcher(eco, a.Dir)
		if err != nil {
			return registry, err
		}
		approvals = append(approvals, gate.Approval{Manifest: a.Manifest, Fetcher: fetcher})
		registry.Origins = append(registry.Origins, a.Manifest.Summary().Origins...)
	}
	registry.Catalog = sync.OnceValues(func() (gate.Catalog, error) {
		approved, err := gate.NewApproved(eco, approvals, j.stillAccepted())
		if err != nil || j.catalog == nil {
			return approved, err
		}
		return j.catalog(eco, approved), nil
	})
	return registry, nil
}

// stillAccepted returns a check against the trust repository as it is at each call.
func (j *job) stillAccepted() func(*manifest.Verified, manifest.Package) error {
	var mu sync.Mutex
	started, current := j.Repo, j.Repo
	return func(m *manifest.Verified, p manifest.Package) error {
		// Without the supervisor, an installer would run every install script.
		if j.untraced {
			return problem.Refuse("%s: the gate hands out no packages under --untraced", p).Hint("they are mounted already; to install, run without it")
		}
		mu.Lock()
		defer mu.Unlock()
		refreshed, err := current.Refresh()
		if err != nil {
			return err
		}
		if current = refreshed; current == started {
			return nil
		}
		if err := current.Check(p); err != nil {
			return err
		}
		_, err = current.Manifest(m.Summary().Key)
		return err
	}
}
