package view

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/compose"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/sandbox"
)

// withImage mounts the image around all the other mounts. An overlay would slow every read, so
// where it lacks a mount point, the folders on the way there are mounted entry by entry.
func withImage(image *compose.Image, mounts []sandbox.Mount) ([]sandbox.Mount, error) {
	root, err := filepath.EvalSymlinks(image.Folder())
	if err != nil {
		return nil, err
	}
	taken := map[string]bool{"/proc": true, "/sys": true, "/dev": true, "/run": true}
	opened := map[string]bool{}
	for i, m := range mounts {
		nested := slices.ContainsFunc(mounts, func(outer sandbox.Mount) bool { return strings.HasPrefix(m.Target, outer.Target+"/") })
		if nested || strings.HasPrefix(m.Target, "/run/") {
			continue
		}
		real, _ := filepath.EvalSymlinks(root + m.Target)
		info, err := os.Lstat(real)
		switch present := err == nil && real == root+m.Target; {
		case present && m.Kind == sandbox.File && info.Mode().IsRegular():
			mounts[i].Kind = sandbox.Cover
		case present && info.IsDir() && (m.Kind == sandbox.Memory || (m.Kind == sandbox.Bind && filetree.IsFolder(m.Source))):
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
	return append(around, mounts...), err
}
