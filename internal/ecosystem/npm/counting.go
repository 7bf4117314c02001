package npm

import (
	"bytes"

	"github.com/provgate/provgate/internal/decode"
	"github.com/provgate/provgate/internal/ecosystem"
)

// checkEntries refuses a lockfile that lists too much, before it is decoded. It leaves mistakes to the parser.
func checkEntries(file *ecosystem.Lockfile) error {
	switch file.File {
	case pnpmLock:
		return file.Bound().CheckEntries(pnpmEntries(file.Data))
	case yarnLock:
		return file.Bound().CheckEntries(yarnEntries(file.Data))
	case bunLock:
		data, _ := decode.JSONC(file.Data)
		return file.Bound().CheckMembers(data, "packages")
	}
	// Version 2 lists each package in both ways.
	if err := file.Bound().CheckMembers(file.Data, "packages"); err != nil {
		return err
	}
	return file.Bound().CheckMembers(file.Data, "dependencies")
}

// startsKey reports whether a line starts with something that is no space and no comment.
func startsKey(line []byte) bool { return len(line) > 0 && line[0] > ' ' && line[0] != '#' }

func pnpmEntries(data []byte) (count int) {
	inPackages := false
	for line := range bytes.Lines(data) {
		if startsKey(line) {
			inPackages = bytes.HasPrefix(line, []byte("packages:"))
		} else if inPackages && bytes.HasPrefix(line, []byte("  ")) && startsKey(line[2:]) {
			count++
		}
	}
	return count
}

func yarnEntries(data []byte) (count int) {
	for line := range bytes.Lines(data) {
		if startsKey(line) && !bytes.HasPrefix(line, []byte("__metadata:")) {
			count++
		}
	}
	return count
}

// readLockfile parses npm's own, within the limits.
func readLockfile(file *ecosystem.Lockfile) (*lockfile, error) {
	if err := checkEntries(file); err != nil {
		return nil, err
	}
	lock, err := parseLockfile(file.Data)
	if err != nil {
		return nil, err
	}
	paths := make([]string, len(lock.entries))
	for i, e := range lock.entries {
		paths[i] = e.Path
	}
	return lock, file.Bound().CheckPlaces(paths)
}
