//go:build !linux

package mirror

import (
	"errors"
	"net"
	"os"
)

func sendAhead(*net.TCPConn, []byte) int { return 0 }

func sealedFile([]byte) (*os.File, error) { return nil, errors.ErrUnsupported }

// sendTo is never called where there are no pages.
func (*inPages) sendTo(*net.TCPConn) (int64, error) { return 0, errors.ErrUnsupported }
