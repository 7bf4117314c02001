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
	"sync/atomic"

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
	// Hurried takes a file that has been verified for unchanged while its stamp is, and reads it only if it is needed.
	Hurried bool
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

// A folder is where a repository lies on this machine. For a team's, it holds the files which have been needed so far.
type folder struct {
	Options
	dir string
	// team is nil for a personal repository, and remote where there is nobody to ask.
	team   *followed
	remote objects.Store
	keys   func() ([]crypto.Signer, error)
	// revoked is the list that was last read. Most states have that of the one before, and it can be long.
	revoked atomic.Pointer[revocationList]
	recent  recent
}

func openFolder(dir string, o Options) (*folder, error) {
	if err := durable.CheckFormat(dir, formatVersion); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	f := &folder{Options: o, dir: dir}
	f.keys = sync.OnceValues(func() (signers []crypto.Signer, err error) {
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
		return f, nil
	}
	if err == nil {
		err = json.Unmarshal(raw, &f.team)
	}
	if err != nil || f.team == nil {
		return nil, fmt.Errorf("reading %s: %w", filepath.Join(dir, followedFile), err)
	}
	if f.team.Location != "" {
		f.remote, err = objects.Open(f.team.Location)
	}
	return f, err
}

var errOffline = errors.New("this command works offline")

// reachable returns why the team's files cannot be fetched, if that is known without trying.
func (f *folder) reachable() error {
	switch {
	case f.remote == nil:
		return errors.New("this copy was imported, and follows no location")
	case f.Offline && strings.Contains(f.team.Location, "://"):
		return errOffline
	}
	return nil
}

// shown names the repository in a message.
func (f *folder) shown() string {
	if f.team == nil || f.team.Location == "" {
		return f.dir
	}
	return objects.Shown(f.team.Location)
}
