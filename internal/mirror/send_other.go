//go:build !linux

package mirror

import (
	"errors"
	"syscall"
)

func sendAhead(syscall.RawConn, []byte) int { return 0 }

// sendTo is never called where there are no pages.
func (*inPages) sendTo(syscall.RawConn) (int64, error) { return 0, errors.ErrUnsupported }
