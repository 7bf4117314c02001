package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/bundle"
	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/run"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/manifest"
)

type exportReport struct {
	Format string `json:"format"`
	Path   string `json:"path,omitzero"`
	Pinned string `json:"pinned,omitzero"`
	// Only a bundle has these.
	*bundle.Report `json:",inline"`
}

func storeExport(a *app) *cobra.Command {
	var format string
	var everything bool
	var names []string
	command := &cobra.Command{
		Use:   "export FILE|REFERENCE",
		Short: "Write approvals with their artifacts for another machine, or the project's snapshot as an image",
		Example: `  provgate store export approved.tar
  provgate store export --format erofs packages.erofs
  provgate store export --format oci oci.acme.test/acme/app-packages:main`,
		Args: cobra.ExactArgs(1),
		RunE: a.signing(func(cmd *cobra.Command, s *session.Session, args []string) error {
			if format != "bundle" && (!slices.Contains([]string{"tar", "erofs", "oci"}, format) || everything || len(names) > 0) {
				return usageError{errors.New("--format is bundle, tar, erofs or oci; the last three hold only the project's snapshot")}
			}
			if format == "oci" {
				return a.pushSnapshot(cmd.Context(), s, args[0])
			}
			file := a.path(args[0])
			staged, err := renameio.NewPendingFile(file, renameio.WithTempDir(filepath.Dir(file)), renameio.WithPermissions(0o666))
			if err != nil {
				return fmt.Errorf("writing %s: %w", args[0], err)
			}
			defer staged.Cleanup() //nolint:errcheck // nothing is left once it is renamed
			buffered := bufio.NewWriterSize(staged, 1<<20)
			var report bundle.Report
			if format != "bundle" {
				err = exportSnapshot(cmd.Context(), s, format, staged.Name(), buffered)
			} else if names, err = admit.Selected(cmd.Context(), s, everything, names); err == nil {
				report, err = bundle.Export(cmd.Context(), s, buffered, names)
			}
			if err = errors.Join(err, buffered.Flush()); err == nil {
				err = staged.CloseAtomicallyReplace()
			}
			if err != nil {
				return err
			}
			exported := exportReport{Format: format, Path: file}
			if format == "bundle" {
				exported.Report = &report
			}
			return a.report("exported", exported, func() {
				a.ui.Notice("wrote %s", args[0])
				if format == "bundle" {
					a.ui.Notice("it has %s and %s; to take it in: %s", text.Count(report.Manifests, "manifest"), text.Count(report.Artifacts, "artifact"),
						problem.Command("store", "import", filepath.Base(file), "--root", string(report.Root)))
					a.ui.Notice("its trust files expire on %s", report.Expires.UTC().Format("2006-01-02 15:04 UTC"))
				}
			})
		}),
	}
	command.Flags().StringVar(&format, "format", "bundle", "write a `FORMAT`: bundle, tar, erofs, or oci to push an image")
	selectionFlags(command, &everything, &names)
	return command
}

func selectionFlags(command *cobra.Command, everything *bool, names *[]string) {
	command.Flags().BoolVar(everything, "all", false, "take every approved manifest, not the project's")
	command.Flags().StringArrayVar(names, "manifest", nil, "take the manifest with this `NAME` or key, not the project's; repeatable")
	command.MarkFlagsMutuallyExclusive("all", "manifest")
}

func (a *app) pushSnapshot(ctx context.Context, s *session.Session, reference string) error {
	trees, err := run.Installed(ctx, s, true)
	if err != nil {
		return err
	}
	defer trees.Close()
	pinned, err := bundle.Push(ctx, s, reference, trees)
	if err != nil {
		return err
	}
	return a.report("exported", exportReport{Format: "oci", Pinned: pinned}, func() {
		a.ui.Notice("pushed and signed %s; for the key that verifies it: provgate trust status --pem artifact", reference)
		say("%s", pinned)
	})
}

func exportSnapshot(ctx context.Context, s *session.Session, format, file string, w io.Writer) error {
	trees, err := run.Installed(ctx, s, true)
	if err != nil {
		return err
	}
	defer trees.Close()
	folders, err := bundle.Folders(s, trees)
	if err != nil {
		return err
	}
	if format == "tar" {
		return bundle.Tar(w, folders)
	}
	work, err := os.MkdirTemp("", "provgate-image-")
	if err != nil {
		return err
	}
	defer durable.RemoveAll(work) //nolint:errcheck // the image is whole without that
	// The image's root is open to all, so it lies inside a folder that is not.
	return bundle.EROFS(ctx, file, filepath.Join(work, "root"), folders)
}

func storeImport(a *app) *cobra.Command {
	var root string
	command := &cobra.Command{
		Use:   "import FILE",
		Short: "Verify a bundle, and take in its approvals and artifacts",
		Long: "Verify a bundle, and take in its approvals and artifacts. As with trust follow, " +
			"its repository then takes the place of your personal one.",
		Example: "  provgate store import approved.tar --root sha256:HEX",
		Args:    cobra.ExactArgs(1),
		RunE: a.with(session.Bare, func(_ *cobra.Command, s *session.Session, args []string) error {
			digest, err := manifest.ParseDigest(root)
			if err != nil && root != "" {
				return usageError{err}
			}
			file, err := os.Open(a.path(args[0]))
			if err != nil {
				return err
			}
			defer file.Close()
			report, err := bundle.Import(s, bufio.NewReaderSize(file, 1<<20), digest)
			if err != nil {
				return err
			}
			return a.report("imported", report, func() {
				a.ui.Notice("took in %s and %s", text.Count(report.Manifests, "manifest"), text.Count(report.Artifacts, "artifact"))
			})
		}),
	}
	command.Flags().StringVar(&root, "root", "", "the `DIGEST` of the repository's first root; needed only the first time")
	return command
}
