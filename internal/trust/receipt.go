package trust

import (
	"bytes"
	"crypto"
	"crypto/ed25519"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sys/unix"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/stamp"
	"github.com/provgate/provgate/manifest"
)

const (
	receiptsDir      = "receipts"
	authorityReceipt = "authority"
)

// A receipt remembers that TUF's checks passed for exactly these bytes. Hashing
// them again proves as much as the checks would, in a fraction of the time. It
// lies beside the trusted root, so forging one is no easier than replacing that.
type receipt struct {
	Version int       `json:"version"`
	Expires time.Time `json:"expires"` // the earliest of the sections that were read
	// Files maps each file that was read, relative to the repository's folder, to its digest.
	Files map[string]manifest.Digest `json:"files"`
	// Targets says which of those files each target is.
	Targets map[string]string `json:"targets"`
	// NextRoot is the file whose appearance would rotate the keys.
	NextRoot   string   `json:"nextRoot,omitzero"`
	PolicyKeys [][]byte `json:"policyKeys,omitempty"`

	// The rest is only for [Options.Hurried]. Stamps has those that the files had when they were last hashed.
	Stamps map[string]string `json:"stamps,omitempty"`
	// Layout and Approval are what in-toto's checks found in the target of that kind.
	Layout   *layoutNote   `json:"layout,omitzero"`
	Approval *approvalNote `json:"approval,omitzero"`

	file string
	// readers return the verified bytes of each target. unsaved says that it has learned something since it was read.
	readers map[string]reader
	unsaved bool
}

// A reader returns a file's verified bytes.
type reader func() ([]byte, error)

func readerOf(content []byte) reader { return func() ([]byte, error) { return content, nil } }

type layoutNote struct {
	Approvers [][]byte  `json:"approvers"`
	Threshold int       `json:"threshold"`
	Expires   time.Time `json:"expires"`
}

type approvalNote struct {
	Summary   manifest.Summary `json:"summary"`
	Digest    manifest.Digest  `json:"digest"`
	Approvers []string         `json:"approvers"`
}

func noteOf(verified *manifest.Verified) *approvalNote {
	return &approvalNote{verified.Summary(), verified.Digest(), verified.Approvers()}
}

func asPublicKeys(raw [][]byte) (keys []crypto.PublicKey) {
	for _, key := range raw {
		keys = append(keys, ed25519.PublicKey(key))
	}
	return keys
}

func receiptPath(f *folder, name string) string {
	return filepath.Join(f.dir, receiptsDir, filepath.Base(name))
}

// newReceipt holds until the first of the sections that were read expires.
func newReceipt(f *folder, name string, expiries ...time.Time) *receipt {
	return &receipt{
		Version: rulesVersion, Expires: slices.MinFunc(expiries, time.Time.Compare), file: receiptPath(f, name), unsaved: true,
		Files: map[string]manifest.Digest{}, Targets: map[string]string{}, readers: map[string]reader{},
	}
}

// save writes the receipt, if it has changed.
func (r *receipt) save() {
	if !r.unsaved {
		return
	}
	r.unsaved = false
	if raw, err := json.Marshal(r); err == nil {
		durable.Remember(r.file, raw)
	}
}

// redeem returns a receipt if all that it rests on is unchanged, and else nil.
func redeem(f *folder, name string, now time.Time) *receipt {
	r := &receipt{file: receiptPath(f, name), Stamps: map[string]string{}, readers: map[string]reader{}}
	raw, err := os.ReadFile(r.file)
	if err != nil || json.Unmarshal(raw, r) != nil || r.Version != rulesVersion || !now.Before(r.Expires) || r.Stamps == nil {
		return nil
	}
	if r.NextRoot != "" && filetree.Exists(filepath.Join(f.dir, r.NextRoot)) {
		return nil
	}
	targets := map[string]string{}
	for target, file := range r.Targets {
		if r.Files[file] == "" {
			return nil
		}
		targets[file] = target
	}
	for file := range r.Files {
		target, wanted := targets[file]
		read, unchanged := r.check(f, file, wanted)
		if !unchanged {
			return nil
		}
		r.readers[target] = read
	}
	return r
}

// check reports whether a file is as the receipt has it. If its content is wanted, the reader gives that.
func (r *receipt) check(f *folder, file string, wanted bool) (_ reader, unchanged bool) {
	path := filepath.Join(f.dir, file)
	started := time.Now()
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return nil, false
	}
	stamped := f.Hurried && r.Stamps[file] == stamp.Of(&stat)
	if stamped && !wanted {
		return nil, true
	}
	opened, err := os.Open(path)
	if err != nil {
		return nil, false
	}
	read := pinnedReader(f, opened, stat.Size, r.Files[file])
	if stamped {
		return read, true // it stays open, since a long run may need it after it has been pruned
	}
	defer opened.Close()
	content, err := read()
	if err == nil && f.Hurried && stamp.Settled(&stat, started) {
		r.Stamps[file] = stamp.Of(&stat)
		r.unsaved = true
	}
	return readerOf(content), err == nil
}

// pinnedReader hashes what it reads, so no byte is ever used on the word of a stamp.
func pinnedReader(f *folder, file *os.File, size int64, digest manifest.Digest) reader {
	return func() ([]byte, error) {
		content := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
		if _, err := content.ReadFrom(io.NewSectionReader(file, 0, size+1)); err != nil {
			return nil, f.damaged(problem.Fail("cannot read the trust file %s: %w", filepath.Base(file.Name()), err))
		}
		if manifest.Sum(content.Bytes()) != digest {
			return nil, f.damaged(problem.Refuse("the trust file %s: it is not what was signed", filepath.Base(file.Name())))
		}
		return content.Bytes(), nil
	}
}
