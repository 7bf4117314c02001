package upgrade

import (
	"io"
	"io/fs"
	"slices"

	"github.com/provgate/provgate/internal/treestore"
)

// mostRead bounds what is read of one file. A larger one counts as binary data.
const mostRead = 32 << 20

// A file is one of a release's.
type file struct {
	unit *treestore.Unit
	// name is the one under which it is compared and shown.
	name, inUnit string
	sum          string
	mode         fs.FileMode
	// size is set by measure.
	size int64
}

// filesOf returns a unit's files by the names under which they are compared. rename may be nil.
func filesOf(unit *treestore.Unit, rename func(string) string) map[string]*file {
	files := map[string]*file{}
	for _, inUnit := range slices.Sorted(unit.Names()) {
		name := inUnit
		if rename != nil {
			name = rename(inUnit)
		}
		// No file may hide another by coming to the same name. None in a unit starts with "./".
		if files[name] != nil {
			name = "./" + inUnit
		}
		if name != "" {
			sum, mode := unit.Indexed(inUnit)
			files[name] = &file{unit: unit, name: name, inUnit: inUnit, sum: sum, mode: mode}
		}
	}
	return files
}

// measure sets the sizes of files, and returns their sum.
func measure(files []*file) (total int64, err error) {
	for _, f := range files {
		info, err := fs.Stat(f.unit, f.inUnit)
		if err != nil {
			return 0, err
		}
		f.size = info.Size()
		total += f.size
	}
	return total, nil
}

// read returns at most the first bytes of a measured file. One that is absent is empty.
func (f *file) read(most int64) ([]byte, error) {
	if f == nil {
		return nil, nil
	}
	opened, err := f.unit.Open(f.inUnit)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	content := make([]byte, min(f.size, most))
	_, err = io.ReadFull(opened, content)
	return content, err
}

func (f *file) bytes() int64 {
	if f == nil {
		return 0
	}
	return f.size
}
