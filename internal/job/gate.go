package job

import (
	"net"
	"strconv"
	"sync"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/gate"
	"github.com/provgate/provgate/internal/policy"
)

func (j *job) openGate(authority *gate.Authority, root *chain) (err error) {
	j.supply = &supply{
		spec: &j.Spec, session: j.session, kept: j.kept, current: j.session.Repo,
		approved: j.Gate.Approved, catalogs: &ecosystem.Memo[gate.Catalog]{},
	}
	config := gate.Config{
		Network: j.Box, Authority: authority, Grants: j.Profile.Endpoints(), Hosts: j.session.Policy.Hosts, Offline: j.session.Offline,
		ImageBlocks: j.session.Policy.Images, Images: sync.OnceValues(j.supply.images),
		Caller: func(conn net.Conn) gate.Caller {
			if j.Untraced {
				return root // the profile has no chains
			}
			if owner, known := j.Box.Owner(conn).(*chain); known {
				return owner
			}
			return &chain{job: j, unknown: true}
		},
	}
	if j.Gate.Serves != NoPackages {
		config.Repositories = newRepositories(j.supply)
		config.RepositoryOrigins = j.repositoryOrigins()
	}
	// A script that was sealed into a tree runs again under a real installer.
	if j.Gate.Serves != NoPackages && (j.Gate.Downloads || j.Sees.Trees.Scripted()) {
		config.Download = j.supply.download
	}
	for _, value := range j.Profile.Values(policy.HostPort) {
		port, _ := strconv.ParseUint(value, 10, 16) // checked when the policy was parsed
		config.HostPorts = append(config.HostPorts, uint16(port))
	}
	for _, eco := range all.Ecosystems {
		registry, err := j.supply.registry(eco, ecosystem.Nearest(j.lockfiles, eco, j.session.Project.Dir).Dir)
		if err != nil {
			return err
		}
		config.Services = append(config.Services, registry)
	}
	if j.gate, err = gate.Open(config); err != nil {
		return err
	}
	for _, port := range j.Ports {
		if err := j.gate.Publish(port, j.Box.Dial); err != nil {
			j.gate.Close()
			return err
		}
	}
	return nil
}
