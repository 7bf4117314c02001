//go:build linux

package pid1

import (
	"go/build"
	"slices"
	"testing"
)

// Any other import would put this package's init behind those of the whole binary.
func TestImportsStayEarly(t *testing.T) {
	p, err := build.ImportDir(".", 0)
	if err != nil || !slices.Equal(p.Imports, []string{"errors", "syscall", "unsafe"}) {
		t.Fatalf("imports %v: %v", p.Imports, err)
	}
}
