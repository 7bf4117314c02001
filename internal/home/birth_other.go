//go:build !linux

package home

import "errors"

// birth is never needed where there is no sandbox.
func birth(string) (string, error) { return "", errors.ErrUnsupported }
