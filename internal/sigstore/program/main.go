//go:build linux

// Command program is provgate-sigstore, which answers the questions of package sigstore in a process of its own.
// It is never installed: release/compile.sh builds it and puts it inside provgate, which starts it from memory.
package main

import (
	"fmt"
	"os"

	_ "github.com/provgate/provgate/internal/heap"
	"github.com/provgate/provgate/internal/sigstore"
	_ "github.com/provgate/provgate/internal/sigstore/library"
)

func main() {
	if err := sigstore.Serve(); err != nil {
		fmt.Fprintln(os.Stderr, "provgate-sigstore:", err)
		os.Exit(1)
	}
}
