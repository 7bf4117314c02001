package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/manifest"
)

// A Plugin block says whose artifact a plugin must be, and what it may do.
type Plugin struct {
	Profile
	Demand
	// Source is a pattern of purls, or of image repositories.
	Source   string
	Digest   manifest.Digest
	Rebuilds RebuildDemand
	// Command replaces the program that the plugin itself names.
	Command []string
}

func (p *Policy) readPlugin(b *block) {
	plugin := Plugin{Profile: readProfile(b), Demand: readDemand(b)}
	b.text("source", func(s string) error {
		if strings.HasPrefix(s, "pkg:") {
			pattern, err := ParsePattern(s)
			plugin.Source = pattern.String()
			return err
		}
		host, path, err := parseImagePattern(s)
		plugin.Source = host + "/" + path
		return err
	})
	b.text("digest", parsed(&plugin.Digest, manifest.ParseDigest))
	plugin.Rebuilds = readRebuildDemand(b, &plugin.Demand)
	b.list("command", collect(&plugin.Command))
	// Anybody can attest anything, so a demand for attestations means nothing unless it names a signer.
	if len(plugin.Signers) == 0 && len(*b.mistakes) == 0 &&
		(plugin.wantsProvenance() || plugin.SBOM || len(plugin.Attestations) > 0 || plugin.Threshold > 1) {
		b.fail(b.at, errNoSigner)
	}
	p.plugins[b.labels[0]] = plugin
}

// Plugin returns the block of that name.
func (p *Policy) Plugin(name string) (plugin Plugin, found bool) {
	plugin, found = p.plugins[name]
	return plugin, found
}

// PluginSigners names the signers of all the plugin blocks, for finding evidence. It has no threshold.
func (p *Policy) PluginSigners() (all Demand) {
	for _, plugin := range p.plugins {
		all.Signers = append(all.Signers, plugin.Signers...)
	}
	return all
}

// Binding lists what the block ties its grants to. If that is nothing, nothing runs under it.
func (p Plugin) Binding() (binding []string) {
	if p.Source != "" {
		binding = append(binding, "source "+p.Source)
	}
	if p.Digest != "" {
		binding = append(binding, "digest "+string(p.Digest))
	}
	for _, signer := range p.Signers {
		binding = append(binding, "signer "+signer.String())
	}
	return binding
}

// Granted lists the grants as they are written.
func (p Profile) Granted() (grants []string) {
	for _, c := range p.Capabilities {
		grants = append(grants, c.String())
	}
	for _, grant := range p.Filesystem {
		grants = append(grants, grant.String())
	}
	return grants
}

// UsesProject reports whether a grant names the folder that the plugin is started in.
func (p Plugin) UsesProject() bool {
	return slices.ContainsFunc(p.Filesystem, func(grant PathGrant) bool { return strings.HasPrefix(grant.Path, projectVariable) })
}

// CoversSource reports whether the block's source, if it has one, is where an artifact came from.
// An archive that was added from a file has no source, so the name that it gives itself matches none.
func (p Plugin) CoversSource(artifact manifest.Package) bool {
	id := Identify(artifact.PURL)
	switch {
	case p.Source == "":
		return true
	case artifact.Source == "":
		return false
	case strings.HasPrefix(p.Source, "pkg:"):
		return id.Ecosystem != ImageEcosystem && Identify(p.Source).names(id)
	}
	wantedHost, wantedPath, _ := strings.Cut(p.Source, "/")
	host, path, _ := strings.Cut(artifact.Name, "/")
	return id.Ecosystem == ImageEcosystem && Glob(wantedHost, host) && Glob(wantedPath, path)
}

// Judge returns the reason why an artifact is not the one that the block is for, if it is not.
func (p Plugin) Judge(artifact manifest.Package) error {
	refuse := func(reason error) *problem.Error {
		return problem.Refuse("%s as plugin %q: %w", artifact, p.Name, reason)
	}
	const otherwise = "add it under another name, or change the block: provgate policy edit"
	switch {
	case len(p.Binding()) == 0:
		return refuse(errors.New("the block names no signer, source or digest")).
			Hint("to bind it: %s SOURCE", problem.Command("plugin", "add", p.Name))
	case !p.CoversSource(artifact):
		return refuse(fmt.Errorf("the block is for what comes from %s", p.Source)).Hint(otherwise)
	case p.Digest != "" && p.Digest != artifact.Digest:
		return refuse(fmt.Errorf("the block is for the digest %s, and this is %s", p.Digest, artifact.Digest)).
			Hint("to hand it the block and its grants: %s", problem.Command("allow", "--plugin", p.Name, "digest:"+string(artifact.Digest)))
	}
	evidence := where(artifact.Evidence, func(e manifest.Evidence) bool { return e.Kind != manifest.Registry })
	for i, e := range evidence {
		if e.Issuer != "" { // the builder in a keyless attestation is the signer's own claim
			evidence[i].Builder = e.Signer
		}
	}
	if len(p.Signers) > 0 {
		built := p.Demand
		built.Provenance = true // it is all that provgate build signs
		if err := p.Unmet(evidence); err != nil && built.Unmet(evidence) != nil {
			return refuse(err).Hint("only signatures by the block's signers count, as they were when it was added").Hint(otherwise)
		}
	}
	if p.Rebuilds.Met(evidence) {
		return nil
	}
	refusal := refuse(fmt.Errorf("the block requires %w", p.Rebuilds.shortfall(evidence)))
	if artifact.Source == "" || Identify(artifact.PURL).Ecosystem == ImageEcosystem {
		return refusal.Hint("put the rebuilders' links beside the archive, and add it again")
	}
	return refusal.Hint("each rebuilder, who needs an artifact key, runs: %s", p.Rebuilds.Command(artifact)).Hint("then add it again")
}

// BindPlugin returns the policy's text with the source or digest of a plugin's block set, and the block added if need be.
func BindPlugin(text []byte, name, key, value string) ([]byte, error) {
	top, err := syntax("sandbox.hcl", text)
	if err != nil {
		return nil, err
	}
	named := blockName{"plugin", name}
	line := key + " = " + quote(value)
	switch block := named.find(top.body); {
	case block == nil:
		return appendBlock(text, named, line), nil
	case block.Body.Attributes[key] != nil:
		return splice(text, block.Body.Attributes[key].Expr.Range(), quote(value)), nil
	default:
		return addLine(text, block, 0, line), nil
	}
}

func (p Plugin) describe(f facts, who string) {
	p.Profile.describe(f, who)
	if len(p.Signers) > 0 {
		p.Demand.describe(f, who)
	}
	for kind, value := range map[string]string{"source": p.Source, "digest": string(p.Digest)} {
		if value != "" {
			f.permit("%s may have the %s %s", who, kind, value)
			// With a second binding, this one is a further condition, so removing it lets more through.
			if len(p.Binding()) > 1 {
				f.restrict("%s is held to a %s", who, kind)
			}
		}
	}
	p.Rebuilds.describe(f, who)
	if len(p.Command) > 0 {
		f.permit("%s starts as %q", who, p.Command)
	}
}
