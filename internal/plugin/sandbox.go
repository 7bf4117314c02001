package plugin

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/compose"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/job"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/prepare"
	"github.com/provgate/provgate/internal/project"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/internal/view"
	"github.com/provgate/provgate/manifest"
)

// An accepted plugin is a block with the approvals that it has accepted. It is an image, a package, or else a plain archive.
type accepted struct {
	Block policy.Plugin
	Image *manifest.Verified
	// Packages has the package of the name Package, and its dependencies.
	Packages *session.Approval
	Package  string
	// Archive pins the one file that it was added as.
	Archive *manifest.Verified
}

// A prepared plugin has its files rehashed and ready. It must be closed.
type prepared struct {
	accepted
	session *session.Session
	trees   compose.Trees
	image   *compose.Image
	archive *treestore.Snapshot
}

// unpack takes a session that has left its project.
func unpack(ctx context.Context, s *session.Session, plugin accepted) (p *prepared, err error) {
	p = &prepared{accepted: plugin, session: s}
	how := prepare.Options{Profile: plugin.Block.Profile, Rehash: true}
	switch {
	case plugin.Image != nil:
		p.image, err = prepare.Image(ctx, s, plugin.Image, how)
	case plugin.Packages != nil:
		p.trees, err = prepare.Trees(ctx, s, []session.Approval{*plugin.Packages}, how)
	default:
		p.archive, err = prepare.Archive(ctx, s, plugin.Archive, how)
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Close releases the snapshots.
func (p *prepared) Close() {
	p.trees.Close()
	if p.image != nil {
		_ = p.image.Close()
	}
	if p.archive != nil {
		_ = p.archive.Close()
	}
}

// run runs the plugin on provgate's own standard streams. started is what ${project} means in its grants.
func (p *prepared) run(started project.Project, args []string) (*job.Outcome, error) {
	entry, err := p.entry(args)
	if err != nil {
		return nil, err
	}
	if p.Block.UsesProject() {
		p.session.Project = started
	}
	profile := p.Block.Profile
	profile.Name = "plugin " + p.Block.Name
	// gVisor can let one program start and no other, but cannot tell two apart.
	firstOnly := profile.Runtime != "" && len(profile.Values(policy.Command)) == 0
	if firstOnly {
		entry.args = slices.Concat(entry.interpreter, entry.args)
		entry.programs = nil
	}
	for _, program := range entry.programs {
		profile.Capabilities = append(slices.Clip(profile.Capabilities), policy.Capability{Kind: policy.Command, Value: program})
	}
	return job.Run(p.session, job.Spec{
		Args:             entry.args,
		Stdio:            job.Terminal(),
		Profile:          profile,
		Plugin:           p.Block.Name,
		FirstProgramOnly: firstOnly,
		Sees:             p.contents(),
		Home:             job.Home{Owner: homeOwner(p.Block)},
		Gate:             job.Gate{Approved: p.approvals(), Serves: job.NoPackages},
		Scripts:          job.AllowedScripts,
	})
}

func (p *prepared) approvals() (approvals []session.Approval) {
	if p.Archive != nil {
		approvals = append(approvals, session.Approval{Lockfile: ecosystem.Lockfile{Dir: ecosystem.PluginDir}, Manifest: p.Archive})
	}
	if p.Packages != nil {
		approvals = append(approvals, *p.Packages)
	}
	return approvals
}

func (p *prepared) contents() view.Contents {
	contents := view.Contents{Trees: p.trees, Image: p.image, Locale: true}
	if p.archive != nil {
		contents.Mounts = []sandbox.Mount{{Source: filepath.Join(p.archive.Dir(), prepare.ArchiveFolder), Target: ecosystem.PluginDir}}
	}
	// An image's command is often relative to its folder.
	if p.image != nil && strings.HasPrefix(p.image.WorkingDir, "/") && filetree.IsFolder(p.onHost(p.image.WorkingDir)) {
		contents.Dir = p.image.WorkingDir
	}
	return contents
}
