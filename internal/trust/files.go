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

func (s *state) readMetadata(name string) ([]byte, error) {
	return s.readFile(metadataPath(name), maxMetadata)
}

// readLatest reads a file that nothing signed names: the timestamp, or the next root.
func (s *state) readLatest(name string) ([]byte, error) {
	file := metadataPath(name)
	if !s.fresh {
		return s.readFile(file, 0)
	}
	raw, tag, err := s.fetch(file, maxRoot)
	if file == timestampFile {
		s.tag = tag
	}
	return s.note(file, raw, true, err)
}

// readFile fetches a team's file of at most limit bytes if it is not here. With no limit, it fetches none.
func (s *state) readFile(file string, limit int64) ([]byte, error) {
	raw, err := os.ReadFile(filepath.Join(s.dir, file))
	if errors.Is(err, fs.ErrNotExist) && s.team != nil && limit > 0 {
		raw, _, err = s.fetch(file, limit)
		return s.note(file, raw, true, err)
	}
	if err != nil {
		err = s.damaged(problem.Fail("cannot read the trust file %s: %w", filepath.Base(file), err))
	}
	return s.note(file, raw, false, err)
}

// note keeps the digest of what was read, for receipts.
func (s *state) note(file string, raw []byte, fetched bool, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	s.readMu.Lock()
	defer s.readMu.Unlock()
	s.read[file] = manifest.Sum(raw)
	if fetched {
		s.fetched[file] = raw
	}
	return raw, nil
}

// keep stores a fetched file once it is verified. A false one would otherwise outlast whoever served it.
func (s *state) keep(file string) error {
	raw := s.forget(file)
	if raw == nil {
		return nil
	}
	return durable.WriteFile(filepath.Join(s.dir, file), raw, 0o644)
}

func (s *state) forget(file string) []byte {
	s.readMu.Lock()
	defer s.readMu.Unlock()
	defer delete(s.fetched, file)
	return s.fetched[file]
}
