package run

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/ecosystem/oci"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/manifest"
)

// An image takes the place of the host's system folders and toolchains.
type image struct {
	*oci.Root
	approval *manifest.Verified
}

// image returns the root of an approved image, which must be closed.
func (p preparation) image(ctx context.Context, reference string, consent bool) (*image, error) {
	approval, err := admit.ApprovedImage(ctx, p.Session, reference, consent)
	if err != nil {
		return nil, err
	}
	snapshot, err := p.derive(approval, oci.RootVariant, func(tree *treestore.Tree) error {
		report, finish := p.UI.Progress("pulling")
		defer finish()
		return oci.ComposeRoot(ctx, p.ImageFetcher(), approval, tree, report)
	})
	if err != nil {
		return nil, err
	}
	root, err := oci.OpenRoot(snapshot)
	if err != nil {
		return nil, errors.Join(err, snapshot.Close())
	}
	return &image{root, approval}, nil
}

// command is what runs if the user names none.
func (i *image) command() []string {
	if len(i.Command) == 0 {
		return []string{"/bin/sh"}
	}
	return i.Command
}

func newBox(stdio sandbox.Stdio, image string) *sandbox.Sandbox {
	if image != "" {
		return sandbox.NewEmpty(stdio)
	}
	return sandbox.New(stdio)
}

// isSystem reports whether every sandbox like this one has a host path.
func (v *view) isSystem(path string) bool { return v.image == nil && sandbox.IsSystem(path) }

func (v *view) useImage() {
	v.set([]string{"USER=" + v.image.User, "LOGNAME=" + v.image.User, "SHELL=/bin/sh"})
	v.path = filepath.SplitList("/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
	for _, variable := range v.image.Env {
		if path, is := strings.CutPrefix(variable, "PATH="); is {
			v.path = filepath.SplitList(path)
		}
	}
	v.mounts = slices.DeleteFunc(v.mounts, func(m sandbox.Mount) bool { return m.Target == "/etc/passwd" || m.Target == "/etc/group" })
}

// lendInterpreter puts the image's program of the same name, such as python3.12, where a tree expects the host's.
func (v *view) lendInterpreter(wanted string) {
	if wanted == "" || exists(v.image.Folder()+wanted) || slices.ContainsFunc(v.mounts, func(m sandbox.Mount) bool { return m.Target == wanted }) {
		return
	}
	for _, dir := range v.path {
		if own := filepath.Join(dir, filepath.Base(wanted)); exists(v.image.Folder() + own) {
			v.mounts = append(v.mounts, sandbox.Mount{Kind: sandbox.Symlink, Target: wanted, Source: own})
			return
		}
	}
	v.UI.Notice("the project's packages are for %s, which the image lacks", filepath.Base(wanted))
}

// addImage mounts the image around all the other mounts. An overlay would slow every read, so
// where it lacks a mount point, the folders on the way there are mounted entry by entry.
func (v *view) addImage() error {
	if v.image == nil {
		return nil
	}
	root, err := filepath.EvalSymlinks(v.image.Folder())
	if err != nil {
		return err
	}
	taken, opened := map[string]bool{"/proc": true, "/sys": true, "/dev": true, "/run": true}, map[string]bool{}
	for i, m := range v.mounts {
		if strings.HasPrefix(m.Target, "/run/") || slices.ContainsFunc(v.mounts, func(outer sandbox.Mount) bool { return strings.HasPrefix(m.Target, outer.Target+"/") }) {
			continue
		}
		real, _ := filepath.EvalSymlinks(root + m.Target)
		info, err := os.Lstat(real)
		switch present := err == nil && real == root+m.Target; {
		case present && m.Kind == sandbox.File && info.Mode().IsRegular():
			v.mounts[i].Kind = sandbox.Cover
		case present && info.IsDir() && (m.Kind == sandbox.Memory || (m.Kind == sandbox.Bind && isFolder(m.Source))):
		default:
			taken[m.Target] = true
			for dir := filepath.Dir(m.Target); dir != "/"; dir = filepath.Dir(dir) {
				opened[dir] = true
			}
		}
	}
	var around []sandbox.Mount
	err = filepath.WalkDir(root, func(source string, entry fs.DirEntry, err error) error {
		switch target := source[len(root):]; {
		case err != nil || target == "" || (opened[target] && !taken[target]):
			return err
		case taken[target]:
		case entry.Type() == fs.ModeSymlink:
			source, err = os.Readlink(source)
			around = append(around, sandbox.Mount{Kind: sandbox.Symlink, Target: target, Source: source})
		default:
			around = append(around, sandbox.Mount{Target: target, Source: source})
		}
		if entry.IsDir() {
			return fs.SkipDir
		}
		return err
	})
	v.mounts = append(around, v.mounts...)
	return err
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
