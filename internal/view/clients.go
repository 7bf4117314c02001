package view

import (
	"maps"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/sandbox"
)

// addClients sets up package managers and TLS clients for the gate.
func (p *planner) addClients() error {
	for _, eco := range all.Ecosystems {
		if err := p.addClient(eco); err != nil {
			return err
		}
	}
	p.addRoots()
	return nil
}

func (p *planner) addClient(eco ecosystem.Ecosystem) error {
	dir := ecosystem.Nearest(p.Lockfiles, eco, p.Project.Dir).Dir
	config, err := p.Sources.Config(eco, dir)
	if err != nil {
		return err
	}
	inside := ecosystem.Inside{
		Home: p.Home, CAPEM: p.CA, StandIn: p.StandIn != "",
		Sources: p.Policy.SourcesOf(eco.Name()), InUse: slices.Contains(p.InUse, eco), Online: len(p.Profile.Endpoints()) > 0,
		Brought: slices.ContainsFunc(p.Lockfiles, func(lock ecosystem.Lockfile) bool { return lock.Ecosystem == eco && lock.Tool != "" }),
	}
	setup := eco.Client(config, inside)
	for _, dir := range setup.Fleeting {
		p.table.add(sandbox.Mount{Kind: sandbox.Memory, Target: dir, Writable: true})
	}
	for name, content := range setup.Files {
		p.table.addFile(name, content)
	}
	for name, target := range setup.Links {
		p.table.add(sandbox.Mount{Kind: sandbox.Symlink, Target: name, Source: target})
	}
	p.set(setup.Env)
	for _, credential := range slices.AppendSeq(slices.Collect(maps.Values(config.Credentials)), maps.Values(config.Logins)) {
		for _, values := range config.HeadersOf(credential) {
			p.view.Secrets = append(p.view.Secrets, values[0][strings.Index(values[0], " ")+1:])
		}
	}
	return p.hideCredentials(eco, dir, config.ProjectFile)
}
