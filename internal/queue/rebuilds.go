package queue

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/provgate/provgate/manifest"
)

// The names of rebuilds sort after all ids, so that a listing which is cut short loses these first.
const (
	rebuildPrefix = "rebuild."
	rebuildSuffix = ".v1"
)

// What is read of rebuilds, at most. Such a link lists all that its build has fetched.
const (
	MaxRebuild  = 1 << 20 // bytes
	MaxRebuilds = 100     // of one artifact
)

// fullRebuildBytes is how much of them a mirror takes.
const fullRebuildBytes = 4 << 30

func rebuildsOf(artifact manifest.Digest) string { return rebuildPrefix + ID([]byte(artifact)) + "." }

func rebuildName(artifact manifest.Digest, link []byte) string {
	return rebuildsOf(artifact) + ID(link) + rebuildSuffix
}

// AddRebuild stores a link under each of its artifact's digests, since lockfiles differ in which they pin.
func (q *Queue) AddRebuild(ctx context.Context, link []byte, digests []manifest.Digest) error {
	for _, digest := range digests {
		if err := q.put(ctx, rebuildName(digest, link), link); err != nil {
			return err
		}
	}
	return nil
}

// Rebuilds returns the oldest links that are filed under an artifact. Nobody has verified them.
func (q *Queue) Rebuilds(ctx context.Context, artifact manifest.Digest) (links [][]byte, err error) {
	files, err := q.files(ctx, rebuildsOf(artifact))
	if err != nil {
		return nil, err
	}
	for _, file := range files[:min(len(files), MaxRebuilds)] {
		link, err := q.read(ctx, file.Name)
		if errors.Is(err, ErrGarbage) {
			continue
		} else if err != nil {
			return nil, err
		}
		links = append(links, link)
	}
	return links, nil
}

// keepRebuild takes only an artifact key's work. Rebuilds have room of their own, since they stay while proposals come and go.
func (in *intake) keepRebuild(ctx context.Context, name string, link []byte) (status int, reason string) {
	isItsName := func(digest manifest.Digest) bool { return name == rebuildName(digest, link) }
	if !slices.ContainsFunc(in.vetRebuild(link), isItsName) {
		return http.StatusBadRequest, "it is no artifact key's link for that artifact"
	}
	files, err := in.files(ctx, rebuildPrefix)
	size := int64(len(link))
	for _, file := range files {
		size += file.Size
	}
	switch {
	case err != nil:
		return http.StatusBadGateway, "the queue cannot be read"
	case len(files) >= 2*fullFiles || size > fullRebuildBytes:
		return http.StatusRequestEntityTooLarge, "the queue is full"
	case in.put(ctx, name, link) != nil:
		return http.StatusBadGateway, "the queue cannot be written"
	}
	return http.StatusOK, ""
}
