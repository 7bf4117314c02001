// Package queue keeps what waits for approvers, in a folder, in S3-compatible storage or at a mirror.
//
// Anybody may write to a queue, so it grants nothing, and this package knows no key. It only makes sure that an id
// names one content. A queue is a flat set of files, none of which is ever changed, so writers need no lock:
//
//	ID.proposal.v1   a proposal, whose SHA-256 starts with ID
//	ID.LINK.link.v1  one signature for it, whose SHA-256 starts with LINK
//	ID.request.v1    a release that a mirror's client asked for, where ID is made from its purl
//	rebuild.ARTIFACT.LINK.v1  the link of a build or rebuild, where ARTIFACT is made from one of the artifact's digests
//
// Files with other names are left alone. One that is too large, or that does not match its name, counts as garbage.
// The limits are [MaxProposal], [MaxLink], [MaxLinks], [MaxRebuild], [MaxRebuilds] and [MaxFiles].
package queue

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/provgate/provgate/internal/objects"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/text"
)

// What is read of a queue, at most.
const (
	MaxProposal = 32 << 20 // bytes
	MaxLink     = 4 << 10  // bytes, of a request too
	MaxLinks    = 1000     // of one proposal
	MaxFiles    = 100_000  // names in one listing
)

// IDLength is in hexadecimal digits. An author can search for two proposals with one id, to show one and have the other
// signed. That takes about 2^64 tries at this length, and would take seconds at the length of a short commit id.
const IDLength = 32

// TokenVariable names the variable with the token that a mirror is sent.
const TokenVariable = "PROVGATE_TOKEN"

// Path is where a mirror serves its queue.
const Path = "/queue/"

const (
	proposalSuffix = ".proposal.v1"
	linkSuffix     = ".link.v1"
	requestSuffix  = ".request.v1"
)

// ErrGarbage means that a file is missing, too large, or not what its name says.
var ErrGarbage = errors.New("the queue does not hold what the name stands for")

var (
	idPattern      = text.Pattern(`^[0-9a-f]{32}$`)
	namePattern    = text.Pattern(`^[0-9a-f]{32}\.(proposal|request|[0-9a-f]{32}\.link)\.v1$`)
	rebuildPattern = text.Pattern(`^rebuild\.[0-9a-f]{32}\.[0-9a-f]{32}\.v1$`)
)

// A Queue may be used by several goroutines.
type Queue struct {
	store    objects.Shared
	location string
}

// Open takes a folder, s3://BUCKET/PREFIX or a mirror's address. It contacts nobody.
func Open(location string) (*Queue, error) {
	address := location
	if AtMirror(location) {
		address = strings.TrimSuffix(strings.TrimSuffix(location, "/")+"/", Path)
		address = strings.TrimSuffix(address, "/") + Path
	}
	store, err := objects.OpenShared(address, strings.TrimSpace(os.Getenv(TokenVariable)))
	if err != nil {
		return nil, problem.Fail("the queue: %w", err)
	}
	return &Queue{store: store, location: location}, nil
}

// Removes reports whether entries can be removed from here. Only a mirror itself removes them from its queue.
func (q *Queue) Removes() bool { return !AtMirror(q.location) }

// AtMirror reports whether a location is a mirror's address.
func AtMirror(location string) bool {
	return strings.HasPrefix(location, "http://") || strings.HasPrefix(location, "https://")
}

// ID returns the id that a proposal has in any queue.
func ID(proposal []byte) string {
	sum := sha256.Sum256(proposal)
	return hex.EncodeToString(sum[:])[:IDLength]
}

// An Entry is what the names of a queue's files say of one id. Nothing of it has been read.
type Entry struct {
	ID string
	// IsRequest tells a request from a proposal.
	IsRequest bool
	// Added is the storage's time, and Size is in bytes. An entry of which only links are left has no Size.
	Added time.Time
	Size  int64
	// Links are the ids of a proposal's links, oldest first.
	Links []string
}

// Add stores a proposal with its links, and returns its id.
func (q *Queue) Add(ctx context.Context, proposal []byte, links ...[]byte) (string, error) {
	id := ID(proposal)
	if err := q.put(ctx, id+proposalSuffix, proposal); err != nil {
		return "", err
	}
	return id, q.AddLinks(ctx, id, links...)
}

// AddLinks stores signatures for a proposal.
func (q *Queue) AddLinks(ctx context.Context, id string, links ...[]byte) error {
	for _, link := range links {
		if err := q.put(ctx, linkName(id, ID(link)), link); err != nil {
			return err
		}
	}
	return nil
}

func linkName(id, link string) string { return id + "." + link + linkSuffix }

// List returns the entries, oldest first. It reads only names.
func (q *Queue) List(ctx context.Context) ([]Entry, error) { return q.list(ctx, "") }

// Find returns one entry, however many others there are.
func (q *Queue) Find(ctx context.Context, id string) (Entry, error) {
	id = strings.ToLower(strings.TrimSpace(id))
	if !idPattern().MatchString(id) {
		return Entry{}, problem.Fail("%q is no id: an id has %d hexadecimal digits, and a part of one could stand for another proposal",
			id, IDLength).Hint("to list them: provgate trust pending")
	}
	entries, err := q.list(ctx, id)
	if err != nil {
		return Entry{}, err
	}
	if len(entries) == 0 || entries[0].ID != id || entries[0].Size == 0 {
		return Entry{}, problem.Fail("the queue has no %s; it may have been published", id).Hint("to list what waits: provgate trust pending")
	}
	return entries[0], nil
}

func (q *Queue) list(ctx context.Context, prefix string) ([]Entry, error) {
	files, err := q.files(ctx, prefix)
	if err != nil {
		return nil, err
	}
	found := map[string]Entry{}
	for _, file := range files {
		id := file.Name[:IDLength]
		entry, seen := found[id]
		if !seen {
			entry = Entry{ID: id, Added: file.Modified}
		}
		isRequest := strings.HasSuffix(file.Name, requestSuffix)
		switch {
		case strings.HasSuffix(file.Name, linkSuffix):
			entry.Links = append(entry.Links, file.Name[IDLength+1:2*IDLength+1])
		case isRequest == isRequestID(id):
			entry.IsRequest = isRequest
			entry.Added = file.Modified
			entry.Size = file.Size
		}
		found[id] = entry
	}
	return slices.SortedFunc(maps.Values(found), func(a, b Entry) int {
		return cmp.Or(a.Added.Compare(b.Added), strings.Compare(a.ID, b.ID))
	}), nil
}

// files returns the files that have a queue's names, oldest first. It leaves rebuilds out, unless the prefix asks for them.
func (q *Queue) files(ctx context.Context, prefix string) ([]objects.Listed, error) {
	files, err := q.store.List(ctx, prefix, MaxFiles)
	if err != nil {
		return nil, q.failed(err)
	}
	wanted := namePattern()
	if strings.HasPrefix(prefix, rebuildPrefix) {
		wanted = rebuildPattern()
	}
	files = slices.DeleteFunc(files, func(file objects.Listed) bool { return !wanted.MatchString(file.Name) })
	slices.SortFunc(files, func(a, b objects.Listed) int {
		return cmp.Or(a.Modified.Compare(b.Modified), strings.Compare(a.Name, b.Name))
	})
	return files, nil
}

// Proposal returns the bytes that an id stands for.
func (q *Queue) Proposal(ctx context.Context, id string) ([]byte, error) {
	return q.read(ctx, id+proposalSuffix)
}

// Begins reports whether a proposal starts with the given text, and reads no more of it.
func (q *Queue) Begins(ctx context.Context, id, start string) (bool, error) {
	content, _, err := q.store.Get(ctx, id+proposalSuffix)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, q.failed(err)
	}
	defer content.Close()
	found, err := io.ReadAll(io.LimitReader(content, int64(len(start))))
	return string(found) == start, err
}

// Links returns an entry's links, by their ids. Nobody has verified them. Garbage is returned as nil.
func (q *Queue) Links(ctx context.Context, entry Entry) (map[string][]byte, error) {
	links := map[string][]byte{}
	for _, id := range entry.Links[:min(len(entry.Links), MaxLinks)] {
		link, err := q.read(ctx, linkName(entry.ID, id))
		if err != nil && !errors.Is(err, ErrGarbage) {
			return nil, err
		}
		links[id] = link
	}
	return links, nil
}

// Remove takes an entry away, with the links that it was listed with.
func (q *Queue) Remove(ctx context.Context, entry Entry) error {
	for _, suffix := range []string{proposalSuffix, requestSuffix} {
		if err := q.store.Delete(ctx, entry.ID+suffix); err != nil {
			return q.failed(err)
		}
	}
	return q.RemoveLinks(ctx, entry.ID, entry.Links[:min(len(entry.Links), MaxLinks)]...)
}

// RemoveLinks takes some of a proposal's links away.
func (q *Queue) RemoveLinks(ctx context.Context, id string, links ...string) error {
	for _, link := range links {
		if err := q.store.Delete(ctx, linkName(id, link)); err != nil {
			return q.failed(err)
		}
	}
	return nil
}

func limitOf(name string) int64 {
	if strings.HasSuffix(name, proposalSuffix) {
		return MaxProposal
	}
	if strings.HasPrefix(name, rebuildPrefix) {
		return MaxRebuild
	}
	return MaxLink
}

// matches reports whether content is what a file of that name must hold.
func matches(name string, content []byte) bool {
	switch {
	case rebuildPattern().MatchString(name):
		return strings.HasSuffix(name, "."+ID(content)+rebuildSuffix)
	case !namePattern().MatchString(name):
		return false
	case strings.HasSuffix(name, requestSuffix):
		request, err := parseRequest(content)
		return err == nil && name == request.ID()+requestSuffix
	case strings.HasSuffix(name, linkSuffix):
		return name == linkName(name[:IDLength], ID(content))
	}
	return name == ID(content)+proposalSuffix
}

func (q *Queue) read(ctx context.Context, name string) ([]byte, error) {
	content, _, err := objects.Read(ctx, q.store, name, limitOf(name))
	switch {
	case errors.Is(err, fs.ErrNotExist), problem.Refused(err), err == nil && !matches(name, content):
		return nil, fmt.Errorf("%s: %w", name, ErrGarbage)
	case err != nil:
		return nil, q.failed(err)
	}
	return content, nil
}

// put leaves a sound file as it is, because it may belong to another user.
func (q *Queue) put(ctx context.Context, name string, content []byte) error {
	if int64(len(content)) > limitOf(name) {
		return problem.Fail("it has %d bytes, and the queue takes at most %d", len(content), limitOf(name))
	}
	if _, err := q.read(ctx, name); !errors.Is(err, ErrGarbage) {
		return err
	}
	if err := objects.Write(ctx, q.store, name, content, objects.Any); err != nil {
		return q.failed(err)
	}
	return nil
}

func (q *Queue) failed(err error) error {
	failure := problem.Fail("the queue at %s: %w", objects.Shown(q.location), err)
	switch {
	case errors.Is(err, objects.ErrDenied) && AtMirror(q.location):
		return failure.Hint("put a token of that mirror in $%s", TokenVariable)
	case errors.Is(err, fs.ErrNotExist) && AtMirror(q.location):
		return failure.Hint("a mirror keeps a queue if it is started with: provgate serve --queue LOCATION")
	case errors.Is(err, objects.ErrNoRoom) && AtMirror(q.location):
		return failure.Hint("a mirror's queue is full at %d MiB or %d files of proposals; to see what waits: provgate trust pending",
			fullBytes>>20, fullFiles)
	case errors.Is(err, fs.ErrPermission):
		return failure.Hint("every member must be able to write that folder; give it their group, and mode 2770")
	}
	return failure
}
