package trust

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/manifest"
)

const (
	contentsDir     = "contents"
	contentsVersion = 1
	// An entry is the start of a package's SHA-256, and its offset and length in the manifest.
	markSize, entrySize = 8, 16
)

// The contents of a manifest tell which packages it shares with others, without it being read. They serve reports, and open nothing.
type contents struct {
	Version int           `json:"version"`
	Head    *approvalNote `json:"head"`
	Entries []byte        `json:"entries"`
}

func contentsPath(r *Repository, published manifest.Digest) string {
	return filepath.Join(r.dir, contentsDir, published.Hex())
}

// noteContents verifies what is published under a key, and leaves its contents for [Ended].
func noteContents(r *Repository, key string) (*contents, error) {
	verified, _, err := Signed(r, key)
	if err != nil {
		return nil, err
	}
	paid, err := approvalReceipt(r, key)
	if err != nil {
		return nil, err
	}
	raw, err := paid.readers[approvalTarget(key)]()
	if err != nil {
		return nil, err
	}
	c := &contents{Version: contentsVersion, Head: noteOf(verified)}
	if c.Entries, err = entriesOf(raw); err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(c)
	durable.Remember(contentsPath(r, paid.Files[paid.Targets[approvalTarget(key)]]), encoded)
	return c, err
}

func entriesOf(raw []byte) (entries []byte, err error) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(raw))
	for decoder.StackPointer() != "/predicate/packages" {
		if _, err := decoder.ReadToken(); err != nil {
			return nil, err
		}
	}
	if _, err := decoder.ReadToken(); err != nil {
		return nil, err
	}
	for decoder.PeekKind() == '{' {
		value, err := decoder.ReadValue()
		if err != nil {
			return nil, err
		}
		sum := sha256.Sum256(value)
		entries = append(entries, sum[:markSize]...)
		entries = binary.BigEndian.AppendUint32(entries, uint32(decoder.InputOffset())-uint32(len(value)))
		entries = binary.BigEndian.AppendUint32(entries, uint32(len(value)))
	}
	return entries, nil
}

func contentsOf(r *Repository, listing Listing) (*contents, error) {
	var c contents
	raw, _ := os.ReadFile(contentsPath(r, listing.Digest)) // an earlier release left none
	if json.Unmarshal(raw, &c) != nil || c.Version != contentsVersion || c.Head == nil || len(c.Entries)%entrySize != 0 {
		return noteContents(r, listing.Key)
	}
	return &c, nil
}

// A comparison judges each distinct package once, in two states of a repository.
type comparison struct {
	before, after *Repository
	verdicts      map[[markSize]byte]verdicts
}

type verdicts struct{ refusedBefore, refusedAfter bool }

// Ended names the manifests that one state of a personal repository accepts and the next refuses, in order.
func Ended(before, after *Repository) (names []string, err error) {
	listings, err := Listings(after)
	if err != nil {
		return nil, err
	}
	c := comparison{before, after, map[[markSize]byte]verdicts{}}
	for _, listing := range listings {
		// One that cannot be read or verified was not accepted before.
		if listed, err := contentsOf(after, listing); err == nil && c.ends(listing, listed) {
			names = append(names, listed.Head.Summary.Name)
		}
	}
	slices.Sort(names)
	return names, nil
}

func (c comparison) ends(listing Listing, listed *contents) bool {
	stub := &Stub{listed.Head.Summary, listed.Head.Digest, listed.Head.Approvers}
	if stub.Stands(c.before) != nil {
		return false
	}
	ended := problem.Refused(stub.Stands(c.after))
	for entry := range slices.Chunk(listed.Entries, entrySize) {
		v, known := c.verdicts[[markSize]byte(entry)]
		if !known {
			p, err := readPackage(c.after, listing, entry)
			if err != nil {
				return false
			}
			v = verdicts{c.before.Check(p) != nil, problem.Refused(c.after.Check(p))}
			c.verdicts[[markSize]byte(entry)] = v
		}
		if v.refusedBefore {
			return false
		}
		ended = ended || v.refusedAfter
	}
	return ended
}

func readPackage(r *Repository, listing Listing, entry []byte) (p manifest.Package, err error) {
	file, err := os.Open(filepath.Join(r.dir, hashedPath(approvalTarget(listing.Key), listing.Digest.Hex())))
	if err != nil {
		return p, err
	}
	defer file.Close()
	value := make([]byte, min(binary.BigEndian.Uint32(entry[markSize+4:]), maxMetadata))
	if _, err := file.ReadAt(value, int64(binary.BigEndian.Uint32(entry[markSize:]))); err != nil {
		return p, err
	}
	if sum := sha256.Sum256(value); !bytes.HasPrefix(entry, sum[:markSize]) {
		return p, errors.New("the manifest has changed")
	}
	err = json.Unmarshal(value, &p)
	return p, err
}
