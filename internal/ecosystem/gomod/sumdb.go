package gomod

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/mod/module"
	"golang.org/x/mod/sumdb"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/statedir"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

// publicKey is the public checksum database's key, as the go command has it. Its hash covers the database's name.
const publicKey = "+033de0ae+Ac4zctda0e5eza+HJyk9SxEdh+s3Ux18htTTAD8OuAn8"

// Attest proves that everybody sees these bytes for this version. A module that
// has a source of its own is private, and the database never hears its name.
// A toolchain is in no go.sum, so go takes none without a proof, and neither does this.
func (r *registry) Attest(ctx context.Context, pin *ecosystem.Pin) ([]manifest.Evidence, error) {
	_, pattern, owned := r.Policy.Owner("golang", pin.Name)
	private := (owned && pattern != ecosystem.EveryName) || pin.Source == upstream.Direct ||
		module.MatchPrefixPatterns(r.Config.Settings["GONOSUMDB"], pin.Name)
	required := pin.Name == toolchainModule
	if private && !required {
		return nil, nil
	}
	db, err := r.databases.Do(strconv.FormatBool(required), func() (*database, error) {
		return r.open(context.WithoutCancel(ctx), pin.Source, required)
	})
	if db == nil && err == nil && required {
		return nil, problem.Fail("only the checksum database can vouch for a toolchain, and GOSUMDB names none").
			Hint("set GOSUMDB, or install that version of Go yourself")
	}
	if db == nil {
		return nil, err
	}
	version := strings.TrimSuffix(pin.Version+"/"+pin.File, "/")
	lines, err := db.Lookup(pin.Name, version)
	switch {
	case err != nil && strings.Contains(err.Error(), sumdb.ErrSecurity.Error()):
		return nil, problem.Refuse("the checksum database %s: it has shown two histories that cannot both be true", db.name)
	case err != nil && required:
		return nil, problem.Fail("the checksum database %s gave no proof: %w", db.name, err)
	case err != nil:
		return nil, problem.Fail("the checksum database %s gave no proof: %w", db.name, err).
			Hint("if the module is private, add it to GONOSUMDB")
	case !slices.Contains(lines, pin.Name+" "+version+" "+pin.Checksum):
		return nil, problem.Refuse("its hash %s: the checksum database %s has %q", pin.Checksum, db.name, lines).
			Hint("its source, %s, gives you other bytes than everybody else gets", pin.Source)
	}
	return []manifest.Evidence{{Kind: manifest.Registry, Signer: db.name}}, nil
}

// A database is the client of a checksum database, and its sumdb.ClientOps.
type database struct {
	*sumdb.Client
	name, key string
	fetch     func(path string) ([]byte, error)
	// latest is the file that holds the newest tree seen, which every later one must extend.
	latest string
	mu     sync.Mutex
}

// open returns nil if there is no database to ask. It is reached through the proxy, or at an address that the
// user has given. Behind a proxy that does not relay it, go.sum may list private names that nothing marks as such.
func (r *registry) open(ctx context.Context, proxy string, required bool) (*database, error) {
	fields := strings.Fields(r.Config.Settings["GOSUMDB"])
	if len(fields) == 0 || fields[0] == "off" {
		return nil, nil
	}
	d := &database{key: fields[0]}
	if d.name, _, _ = strings.Cut(d.key, "+"); d.name == d.key {
		d.key += publicKey
	}
	base := proxy + "/sumdb/" + d.name
	if len(fields) > 1 {
		base = strings.TrimSuffix(fields[1], "/")
	} else if _, err := r.Document(ctx, base+"/supported"); ecosystem.IgnoreMissing(err) != nil {
		return nil, err
	} else if err != nil && proxy != r.Config.Public && !required {
		return nil, nil
	} else if err != nil {
		base = "https://" + d.name
	}
	d.fetch = func(path string) ([]byte, error) { return r.Document(ctx, base+path) }
	d.latest = filepath.Join(r.Cache, statedir.Name(d.key))
	d.Client = sumdb.NewClient(d)
	return d, nil
}

func (d *database) ReadRemote(path string) ([]byte, error) { return d.fetch(path) }

func (d *database) ReadConfig(file string) ([]byte, error) {
	if file == "key" {
		return []byte(d.key), nil
	}
	tree, err := os.ReadFile(d.latest)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return tree, err
}

func (d *database) WriteConfig(file string, old, latest []byte) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if current, _ := d.ReadConfig(file); !bytes.Equal(current, old) {
		return sumdb.ErrWriteConflict
	}
	return durable.WriteFile(d.latest, latest, 0o600)
}

// The manifest keeps what was proved, so nothing else is cached.
func (*database) ReadCache(string) ([]byte, error) { return nil, fs.ErrNotExist }
func (*database) WriteCache(string, []byte)        {}
func (*database) Log(string)                       {}
func (*database) SecurityError(string)             {}
