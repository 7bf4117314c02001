package durable

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
)

// Stage makes a folder in parent for work in progress, and removes
// those with the same prefix that a crash has left there. It lasts until discard is called.
func Stage(parent, prefix string) (dir string, discard func(), err error) {
	name := prefix + rand.Text()
	entries, _ := os.ReadDir(parent) // what is missed now is removed next time
	for _, entry := range entries {
		// Only what Stage could have named: the parent may be the user's.
		random, marked := strings.CutPrefix(entry.Name(), prefix)
		if !marked || !entry.IsDir() || len(entry.Name()) != len(name) || random != strings.ToUpper(random) {
			continue
		}
		if lock, err := Lock(filepath.Join(parent, entry.Name()), Exclusive|NoWait); err == nil {
			_ = RemoveAll(lock.Name())
			_ = lock.Close()
		}
	}
	dir = filepath.Join(parent, name)
	lock, err := LockDir(dir, Shared)
	if err != nil {
		return "", nil, err
	}
	return dir, func() {
		_ = RemoveAll(dir)
		_ = lock.Close()
	}, nil
}
