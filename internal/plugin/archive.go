package plugin

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/provgate/provgate/internal/admit"
)

func (a *addition) examineArchive(ctx context.Context, file string) error {
	archive, err := admit.OpenArchive(ctx, a.session, file, a.work)
	if err != nil {
		return err
	}
	archive.Demand = a.block.Demand
	a.staged = archive.Staged
	a.Source = string(archive.Pin.Digest)
	a.Wishes = wishesOf(archive.Files)
	a.bindKey = "digest"
	a.bindValue = a.Source
	// What the block will refuse is not worth resolving.
	if err := a.weighArchive(ctx, archive); err != nil || archive.Plan.Ecosystem == "" || !satisfies(a.session, a.block, a.artifact) {
		return err
	}
	_, err = lookUpPackages(a.session, a.Source, new(accepted))
	if buried := a.buried(admit.PluginPackagesKey(a.Source), err); err == nil || buried != nil {
		return buried
	}
	candidate, err := a.resolve(ctx, admit.PluginPackages{Archive: archive})
	if err == nil {
		a.propose(candidate)
	}
	return err
}

// weighArchive takes the evidence from the archive's manifest if that will do, and else from the files beside it.
func (a *addition) weighArchive(ctx context.Context, archive *admit.Archive) error {
	key := admit.ArchiveKey(archive.Pin.Digest)
	_, approved, lookup := firstOf(a.session, key)
	if err := a.buried(key, lookup); err != nil {
		return err
	}
	a.artifact = archive.Pin
	if lookup == nil && satisfies(a.session, a.block, approved) {
		a.artifact.Evidence = approved.Evidence
		return nil
	}
	candidate, err := admit.Build(ctx, a.session, archive, a.consent)
	if err != nil {
		return err
	}
	a.artifact = candidate.Manifest().Packages[0]
	a.unsigned = append(a.unsigned, candidate)
	return nil
}

// keep replaces a file with a copy of another, whole or not at all.
func keep(to, from string) error {
	original, err := os.Open(from)
	if err != nil {
		return err
	}
	defer original.Close()
	copied, err := os.OpenFile(to+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(copied, original)
	if err := errors.Join(err, copied.Sync(), copied.Close()); err != nil {
		return err
	}
	return os.Rename(copied.Name(), to)
}
