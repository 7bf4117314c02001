package oci

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"

	"github.com/provgate/provgate/internal/archive"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/fetch"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/manifest"
)

const (
	// rules changes when unpacking or stacking does, so that old units and snapshots are not reused.
	rules = "oci1"
	// RootVariant is what the store files an image's snapshot under.
	RootVariant = rules + ".2 " + runtime.GOARCH

	rootFolder, runtimeFile = "rootfs", "runtime.json"
)

// A Runtime is how an image wants its commands started.
type Runtime struct {
	// Image is the approved digest.
	Image   manifest.Digest `json:"image"`
	Env     []string        `json:"env"`
	Command []string        `json:"command"`
	User    string          `json:"user"`
	UID     uint32          `json:"uid"`
	GID     uint32          `json:"gid"`
	// Entrypoint is the start of Command that arguments do not replace.
	Entrypoint []string `json:"entrypoint"`
	WorkingDir string   `json:"workingDir"`
}

// A Root is an image's snapshot.
type Root struct {
	*treestore.Snapshot
	Runtime
}

// OpenRoot reads a snapshot that ComposeRoot described.
func OpenRoot(snapshot *treestore.Snapshot) (*Root, error) {
	settings, err := ecosystem.ReadNote[Runtime](snapshot.Dir(), runtimeFile)
	return &Root{snapshot, settings}, err
}

// Folder returns the one that stands for /.
func (r *Root) Folder() string { return filepath.Join(r.Dir(), rootFolder) }

// A puller reads the files that an approval pins.
type puller struct {
	*fetch.Fetcher
	approval *manifest.Verified
	name     string // the approval's, for messages
	files    map[manifest.Digest]manifest.Package
}

func (p puller) pinned(digest manifest.Digest) (manifest.Package, error) {
	pkg, pinned := p.files[digest]
	if !pinned {
		return pkg, problem.Refuse("%s: the approval of %s does not pin it", digest.Short(), p.name)
	}
	return pkg, nil
}

func (p puller) read(ctx context.Context, digest manifest.Digest) ([]byte, error) {
	pkg, err := p.pinned(digest)
	if err != nil {
		return nil, err
	}
	blob, err := p.Open(ctx, p.approval, pkg)
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	return io.ReadAll(io.LimitReader(blob, 4*maxManifest))
}

// forThisMachine descends from an index to the image for this processor.
func (p puller) forThisMachine(ctx context.Context, digest manifest.Digest) (*document, error) {
	raw, err := p.read(ctx, digest)
	if err != nil {
		return nil, err
	}
	d, err := parseManifest(raw, digest)
	if err != nil || d.Config != nil {
		return d, err
	}
	at := slices.IndexFunc(d.Manifests, func(child v1.Descriptor) bool {
		return child.Platform == nil || (child.Platform.OS == "linux" && child.Platform.Architecture == runtime.GOARCH)
	})
	if at < 0 {
		return nil, problem.Fail("%s has no image for linux/%s", p.name, runtime.GOARCH)
	}
	return p.forThisMachine(ctx, digestOf(d.Manifests[at]))
}

func (p puller) unpack(ctx context.Context, digest manifest.Digest) (*treestore.Unit, error) {
	pkg, err := p.pinned(digest)
	if err != nil {
		return nil, err
	}
	return p.UnpackWith(ctx, pkg, rules, func(packed *io.SectionReader, add archive.AddFile) error {
		return unpackLayer(packed, archive.NewBudget(p.Limits, packed.Size()), add)
	})
}

// ComposeRoot describes the file system of an approved image for this machine, fetching the layers that the store lacks.
func ComposeRoot(
	ctx context.Context, fetcher *fetch.Fetcher, m *manifest.Verified, draft *treestore.Draft, progress func(done, total int),
) error {
	files, plan, err := Contents(m)
	if err != nil {
		return err
	}
	p := puller{fetcher, m, m.Summary().Name, files}
	image, err := p.forThisMachine(ctx, plan.Image)
	if err != nil {
		return err
	}
	raw, err := p.read(ctx, digestOf(*image.Config))
	if err != nil {
		return err
	}
	var config v1.ConfigFile
	if err := json.Unmarshal(raw, &config); err != nil {
		return problem.Refuse("%s: its configuration is malformed (%.200v)", p.name, err)
	}
	if config.Architecture != "" && (config.OS != "linux" || config.Architecture != runtime.GOARCH) {
		return problem.Fail("%s is for %s/%s, not linux/%s", p.name, config.OS, config.Architecture, runtime.GOARCH)
	}
	root, err := p.stack(ctx, image.Layers, progress)
	if err != nil {
		return err
	}
	wanted := config.Config
	settings := Runtime{
		Image: plan.Image, Env: wanted.Env, Command: slices.Concat(wanted.Entrypoint, wanted.Cmd),
		Entrypoint: wanted.Entrypoint, WorkingDir: wanted.WorkingDir,
	}
	if strings.Contains(strings.Join(slices.Concat(settings.Env, settings.Command), "")+settings.WorkingDir, "\x00") {
		return problem.Refuse("%s: its environment or command has a NUL byte in it", p.name)
	}
	passwd, err := settings.become(root, wanted.User)
	if err != nil {
		return err
	}
	root.addMountPoints(passwd)
	return errors.Join(root.describe(draft, rootFolder), ecosystem.WriteNote(draft, runtimeFile, settings))
}

func (p puller) stack(ctx context.Context, layers []v1.Descriptor, progress func(done, total int)) (*node, error) {
	units := make([]*treestore.Unit, len(layers))
	var done atomic.Int32
	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(parallel)
	for i, layer := range layers {
		workers.Go(func() (err error) {
			units[i], err = p.unpack(ctx, digestOf(layer))
			progress(int(done.Add(1)), len(layers))
			return err
		})
	}
	if err := workers.Wait(); err != nil {
		return nil, err
	}
	root := newFolder()
	for _, unit := range units {
		if err := root.stack(unit); err != nil {
			return nil, fmt.Errorf("%s: %w", p.name, err)
		}
	}
	return root, nil
}

// addMountPoints adds what every sandbox covers, so that /etc and /var are one mount each.
func (root *node) addMountPoints(passwd []byte) {
	_, _ = root.find("/var/tmp", true, nil) // without it, a run takes more mounts
	etc, err := root.find("/etc", true, nil)
	if err != nil {
		return
	}
	etc.children["passwd"] = &node{content: passwd}
	for _, name := range []string{"hostname", "hosts", "resolv.conf", "nsswitch.conf", "yarnrc"} {
		etc.children[name] = &node{}
	}
}

// Path returns the folders on the image's PATH.
func (r *Root) Path() []string {
	for _, variable := range slices.Backward(r.Env) {
		if folders, is := strings.CutPrefix(variable, "PATH="); is {
			return filepath.SplitList(folders)
		}
	}
	return filepath.SplitList("/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
}
