package plugin

import (
	"cmp"
	"context"
	"path"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/oci"
	"github.com/provgate/provgate/internal/policy"
)

// examineImage approves an image as any other, under its image block. The plugin is its digest, wherever the tag moves.
func (a *addition) examineImage(ctx context.Context, reference string) error {
	approval, err := admit.ApprovedImage(ctx, a.session, reference, a.consent)
	if err != nil {
		return err
	}
	if _, a.artifact, err = firstOf(a.session, approval.Summary().Key); err != nil {
		return err
	}
	a.Source = oci.Reference{Repository: a.artifact.Name, Digest: a.artifact.Digest}.String()
	a.bindKey = "source"
	a.bindValue = a.artifact.Name
	prepared, err := unpack(ctx, a.session, accepted{Image: approval})
	if err != nil {
		return err
	}
	defer prepared.Close()
	for _, dir := range []string{"/", cmp.Or(prepared.image.WorkingDir, "/")} {
		if text := prepared.Read(path.Join(dir, wishFile), policy.MaxSize+1); len(text) > 0 {
			a.Wishes = policy.Wishes(text)
		}
	}
	return nil
}
