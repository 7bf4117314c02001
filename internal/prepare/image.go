package prepare

import (
	"context"
	"errors"
	"path"

	"github.com/provgate/provgate/internal/compose"
	"github.com/provgate/provgate/internal/fetch"
	"github.com/provgate/provgate/internal/oci"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/manifest"
)

// Image returns the root of an approved image, which must be closed.
func Image(ctx context.Context, s *session.Session, approved *manifest.Verified, o Options) (*compose.Image, error) {
	snapshot, err := newPreparation(s, o).composer.Derive(approved, oci.RootVariant, func(tree *treestore.Draft) error {
		report, finish := s.UI.Progress("pulling")
		defer finish()
		return oci.ComposeRoot(ctx, s.Sources.Images(), approved, tree, report)
	})
	if err != nil {
		return nil, err
	}
	root, err := oci.OpenRoot(snapshot)
	if err != nil {
		return nil, errors.Join(err, snapshot.Close())
	}
	return &compose.Image{Root: root, Manifest: approved}, nil
}

// ArchiveFolder holds an archive's files in its snapshot.
const ArchiveFolder = "files"

// Archive returns the files of a plugin's approved archive, which must be closed.
func Archive(ctx context.Context, s *session.Session, approval *manifest.Verified, o Options) (*treestore.Snapshot, error) {
	return newPreparation(s, o).composer.Derive(approval, fetch.PluginRules, func(tree *treestore.Draft) error {
		packages, err := approval.Packages()
		if err != nil {
			return err
		}
		files, err := s.Sources.Downloads().UnpackPlugin(ctx, packages[0])
		if err != nil {
			return err
		}
		tree.Mount(ArchiveFolder)
		for name := range files.Names() {
			tree.Link(path.Join(ArchiveFolder, name), files, name)
		}
		return nil
	})
}
