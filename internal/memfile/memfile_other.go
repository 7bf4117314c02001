//go:build !linux

package memfile

import (
	"errors"
	"io"
	"os"
)

// Data fails on this system.
func Data(string, io.Reader) (*os.File, error) { return nil, errors.ErrUnsupported }
