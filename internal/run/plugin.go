package run

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/gate"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/project"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/manifest"
)

// PluginDir is where a plugin's files are in its sandbox.
const PluginDir = session.PluginDir

// A Plugin is a block with the approvals that it has accepted. It is an image, a package, or else a plain archive.
type Plugin struct {
	Block policy.Plugin
	// Image is a pinned reference.
	Image string
	// Packages has the package of the name Package, and its dependencies.
	Packages *session.Approval
	Package  string
	// Archive pins the one file that it was added as.
	Archive *manifest.Verified
}

// LeaveProject turns a session from the project that it was opened in to a plugin's own folder.
func LeaveProject(s *session.Session) (left project.Project) {
	left = s.Project
	// A folder on PATH would be shown, and would supply the interpreter.
	s.Path = slices.DeleteFunc(s.Path, left.Holds)
	s.Project.Root, s.Project.Dir = PluginDir, PluginDir
	return left
}

// A PreparedPlugin has its files rehashed and ready. It must be closed.
type PreparedPlugin struct {
	Plugin
	session *session.Session
	trees   Trees
	image   *image
	archive *treestore.Snapshot
}

// PreparePlugin takes a session that has left its project.
func PreparePlugin(ctx context.Context, s *session.Session, plugin Plugin) (p *PreparedPlugin, err error) {
	p = &PreparedPlugin{Plugin: plugin, session: s}
	stages := preparation{Session: s, profile: plugin.Block.Profile, rehash: true}
	switch {
	case plugin.Image != "":
		p.image, err = stages.image(ctx, plugin.Image, false)
	case plugin.Packages != nil:
		p.trees, err = stages.trees(ctx, []session.Approval{*plugin.Packages})
	default:
		p.archive, err = stages.archive(ctx, plugin.Archive)
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Close releases the snapshots.
func (p *PreparedPlugin) Close() {
	if p.trees.Close(); p.image != nil {
		_ = p.image.Close()
	}
	if p.archive != nil {
		_ = p.archive.Close()
	}
}

// archiveFolder holds an archive's files in its snapshot.
const archiveFolder = "files"

func (p preparation) archive(ctx context.Context, approval *manifest.Verified) (*treestore.Snapshot, error) {
	return p.derive(approval, session.PluginArchiveRules, func(tree *treestore.Tree) error {
		packages, err := approval.Packages()
		if err != nil {
			return err
		}
		files, err := p.UnpackPlugin(ctx, packages[0])
		if err != nil {
			return err
		}
		tree.Mount(archiveFolder)
		for name := range files.Names() {
			tree.Link(path.Join(archiveFolder, name), files, name)
		}
		return nil
	})
}

// Run runs the plugin on provgate's own standard streams. started is what ${project} means in its grants.
func (p *PreparedPlugin) Run(started project.Project, args []string) (*Outcome, error) {
	entry, err := p.entry(args)
	if err != nil {
		return nil, err
	}
	s := p.session
	if p.Block.UsesProject() {
		s.Project = started
	}
	j := &job{
		Session: s, box: newBox(sandbox.Stdio{os.Stdin, os.Stdout, os.Stderr}, p.Image), args: entry.args, dir: s.Project.Dir,
		profile: p.Block.Profile, plugin: p.Block.Name, owner: session.PluginHome(p.Block), trees: p.trees, image: p.image, adjust: p.adjust,
	}
	j.profile.Name, j.profile.Capabilities = "plugin "+p.Block.Name, slices.Clone(p.Block.Capabilities)
	// gVisor can let one program start and no other, but cannot tell two apart.
	if j.profile.Runtime != "" && j.firstProgramOnly() {
		j.args, entry.programs = slices.Concat(entry.interpreter, entry.args), nil
	}
	for _, program := range entry.programs {
		j.profile.Capabilities = append(j.profile.Capabilities, policy.Capability{Kind: policy.Command, Value: program})
	}
	if p.Archive != nil {
		j.approvals = append(j.approvals, session.Approval{Lockfile: ecosystem.Lockfile{Dir: PluginDir}, Manifest: p.Archive})
	}
	if p.Packages != nil {
		j.approvals = append(j.approvals, *p.Packages)
	}
	return j.execute()
}

func (p *PreparedPlugin) adjust(v *view) error {
	if p.archive != nil {
		v.mounts = append(v.mounts, sandbox.Mount{Source: filepath.Join(p.archive.Dir(), archiveFolder), Target: PluginDir})
	}
	// An image's command is often relative to its folder.
	if p.image != nil && strings.HasPrefix(p.image.WorkingDir, "/") && isFolder(p.onHost(p.image.WorkingDir)) {
		v.dir, v.variables["PWD"] = p.image.WorkingDir, p.image.WorkingDir
	}
	return nil
}

// grantor names the block that holds the job's grants, and the start of the command that adds one.
func (j *job) grantor() (rule string, command []string) {
	if j.plugin != "" {
		return fmt.Sprintf("plugin %q", j.plugin), []string{"allow", "--plugin", j.plugin}
	}
	if command = []string{"allow"}; j.profile.Name != policy.DefaultProfile {
		command = append(command, "--profile", j.profile.Name)
	}
	return fmt.Sprintf("profile %q", j.profile.Name), command
}

// withholdPackages keeps a plugin from the user's approved packages and images, which may be private.
// The sources stay known to the gate, so that no grant opens their hosts.
func (j *job) withholdPackages(config *gate.Config) {
	refusal := problem.Refuse("a download by plugin %q: a plugin has its snapshot, and gets no other package or image", j.plugin).
		Hint("use a release that declares all that it needs")
	config.Download = nil
	config.Images = func() (*gate.Images, error) { return gate.NewImages(nil, nil, j.stillAccepted()) }
	for i := range config.Registries {
		config.Registries[i].Catalog = func() (gate.Catalog, error) { return gate.Refusing{Reason: refusal}, nil }
		config.Registries[i].Relay = func(context.Context, ecosystem.Ask) (*os.File, error) { return nil, refusal }
	}
}
