package trust

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/manifest"
)

func (r *state) readMetadata(name string) ([]byte, error) {
	return r.readFile(metadataPath("", name), maxMetadata)
}

// readLatest reads a file that nothing signed names: the timestamp, or the next root.
func (r *state) readLatest(name string) ([]byte, error) {
	file := metadataPath("", name)
	if !r.fresh {
		return r.readFile(file, 0)
	}
	raw, tag, err := r.fetch(file, maxRoot)
	if file == timestampFile {
		r.tag = tag
	}
	return r.note(file, raw, true, err)
}

// readFile fetches a team's file of at most limit bytes if it is not here. With no limit, it fetches none.
func (r *state) readFile(file string, limit int64) ([]byte, error) {
	raw, err := os.ReadFile(filepath.Join(r.dir, file))
	if errors.Is(err, fs.ErrNotExist) && r.team != nil && limit > 0 {
		raw, _, err = r.fetch(file, limit)
		return r.note(file, raw, true, err)
	}
	if err != nil {
		err = r.damaged(problem.Fail("cannot read the trust file %s: %w", filepath.Base(file), err))
	}
	return r.note(file, raw, false, err)
}

// note keeps the digest of what was read, for receipts.
func (r *state) note(file string, raw []byte, fetched bool, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	r.readMu.Lock()
	defer r.readMu.Unlock()
	r.read[file] = manifest.Sum(raw)
	if fetched {
		r.fetched[file] = raw
	}
	return raw, nil
}

// keep stores a fetched file once it is verified. A false one would otherwise outlast whoever served it.
func (r *state) keep(file string) error {
	raw := r.forget(file)
	if raw == nil {
		return nil
	}
	return durable.WriteFile(filepath.Join(r.dir, file), raw, 0o644)
}

func (r *state) forget(file string) []byte {
	r.readMu.Lock()
	defer r.readMu.Unlock()
	defer delete(r.fetched, file)
	return r.fetched[file]
}
