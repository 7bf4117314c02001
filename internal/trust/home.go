package trust

import (
	"crypto"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/keyring"
	"github.com/provgate/provgate/internal/objects"
	"github.com/provgate/provgate/manifest"
)

// Options are the circumstances in which a repository is used. The zero value works.
type Options struct {
	// Keys returns the keys at hand, beside those in the repository's own folder. It is called only in order to sign.
	Keys func() ([]crypto.Signer, error)
	// Offline forbids all connections.
	Offline bool
	// Notice, if set, hears that a team's repository could not be refreshed.
	Notice func(format string, args ...any)
}

const followedFile = "followed.json"

// followed says which team's repository a folder is a copy of.
type followed struct {
	// Location is empty if the copy is only ever brought in by hand.
	Location string          `json:"location"`
	Root     manifest.Digest `json:"root"`
}

// A home is a repository's folder. For a team's, that holds the files which have been needed so far.
type home struct {
	Options
	dir string
	// team is nil for a personal repository, and remote where there is nobody to ask.
	team   *followed
	remote objects.Store
	keys   func() ([]crypto.Signer, error)
}

func newHome(dir string, o Options) (*home, error) {
	if err := durable.CheckFormat(dir, formatVersion); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	h := &home{Options: o, dir: dir}
	h.keys = sync.OnceValues(func() (signers []crypto.Signer, err error) {
		if o.Keys != nil {
			if signers, err = o.Keys(); err != nil {
				return nil, err
			}
		}
		own, err := keyring.Ring{Dir: filepath.Join(dir, "keys")}.Signers()
		return append(signers, own...), err
	})
	raw, err := os.ReadFile(filepath.Join(dir, followedFile))
	if errors.Is(err, fs.ErrNotExist) {
		return h, nil
	}
	if err == nil {
		err = json.Unmarshal(raw, &h.team)
	}
	if err != nil || h.team == nil {
		return nil, fmt.Errorf("reading %s: %w", filepath.Join(dir, followedFile), err)
	}
	if h.team.Location != "" {
		h.remote, err = objects.Open(h.team.Location)
	}
	return h, err
}

var errOffline = errors.New("this command works offline")

// reachable returns why the team's files cannot be fetched, if that is known without trying.
func (h *home) reachable() error {
	switch {
	case h.remote == nil:
		return errors.New("this copy was imported, and follows no location")
	case h.Offline && strings.Contains(h.team.Location, "://"):
		return errOffline
	}
	return nil
}

// shown names the repository in a message.
func (h *home) shown() string {
	if h.team == nil || h.team.Location == "" {
		return h.dir
	}
	return objects.Shown(h.team.Location)
}

func (h *home) notice(format string, args ...any) {
	if h.Notice != nil {
		h.Notice(format, args...)
	}
}
