//go:build !linux

package prepare

import "errors"

// startIdle is never needed where there is no sandbox.
func startIdle(...string) error { return errors.ErrUnsupported }
