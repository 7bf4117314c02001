//go:build !linux

package analyze

import (
	"errors"
	"io/fs"
)

// A readWatch cannot be made on this system, so no analysis starts and nothing else here is called.
type readWatch struct{}

func watchReads(map[string]string) (*readWatch, error) { return nil, errors.ErrUnsupported }
func (*readWatch) drain() ([]string, error)            { return nil, errors.ErrUnsupported }
func (*readWatch) close()                              {}
func stateOf(fs.FileInfo) fileState                    { return fileState{} }
