package view

import (
	"maps"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/sandbox"
)

// The clients are the ecosystems' tools in a sandbox.
type clients struct{ *planner }

// readConfigs has the tools' configuration read while the first steps of a plan are at work. Sources keeps it, and any error.
func readConfigs(spec Spec) {
	for _, eco := range all.Ecosystems {
		_, _ = spec.Sources.Config(eco, ecosystem.Nearest(spec.Lockfiles, eco, spec.Project.Dir).Dir)
	}
}

// addClients sets up package managers and TLS clients for the gate.
func (p clients) addClients() error {
	bundle := roots(p).bundle()
	for _, eco := range all.Ecosystems {
		if err := p.addClient(eco, bundle); err != nil {
			return err
		}
	}
	for _, t := range slices.Backward(p.Trees) {
		if wrappers, wrapped := t.Lock.Wrappers(); wrapped {
			p.addSetup(wrappers.Settle(t.Lock, t.Place(), p.Home))
		}
	}
	roots(p).addRoots(bundle) // its variables outrank an ecosystem's
	return nil
}

func (p clients) addClient(eco ecosystem.Ecosystem, bundle []byte) error {
	dir := ecosystem.Nearest(p.Lockfiles, eco, p.Project.Dir).Dir
	config, err := p.Sources.Config(eco, dir)
	if err != nil {
		return err
	}
	inside := ecosystem.Inside{
		Home: p.Home, CAPEM: bundle, StandIn: p.StandIn != "",
		Sources: p.Policy.SourcesOf(eco.Name()), InUse: slices.Contains(p.InUse, eco), Online: len(p.Profile.Endpoints()) > 0,
		Brought: slices.ContainsFunc(p.Lockfiles, func(lock ecosystem.Lockfile) bool { return lock.Ecosystem == eco && lock.Tool != "" }),
	}
	p.addSetup(eco.Client(config, inside))
	for _, credential := range slices.AppendSeq(slices.Collect(maps.Values(config.Credentials)), maps.Values(config.Logins)) {
		for _, values := range config.HeadersOf(credential) {
			p.view.Secrets = append(p.view.Secrets, values[0][strings.Index(values[0], " ")+1:])
		}
	}
	return p.hideCredentials(eco, dir, config.ProjectFile)
}

// addSetup passes over what another setup has added, since two folders may pin the same tool.
func (p clients) addSetup(setup ecosystem.Setup) {
	var mounts []sandbox.Mount
	for _, dir := range setup.Fleeting {
		mounts = append(mounts, sandbox.Mount{Kind: sandbox.Memory, Target: dir, Writable: true})
	}
	for name, content := range setup.Files {
		mounts = append(mounts, sandbox.Mount{Kind: sandbox.File, Target: name, Source: string(content)})
	}
	for name, target := range setup.Links {
		mounts = append(mounts, sandbox.Mount{Kind: sandbox.Symlink, Target: name, Source: target})
	}
	p.table.add(slices.DeleteFunc(mounts, func(m sandbox.Mount) bool {
		return slices.ContainsFunc(p.table.mounts, func(other sandbox.Mount) bool { return other.Target == m.Target && other.Kind == m.Kind })
	})...)
	p.set(setup.Env)
}
