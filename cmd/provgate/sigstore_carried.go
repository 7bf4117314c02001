//go:build carry

package main

import (
	_ "embed"

	"github.com/provgate/provgate/internal/sigstore"
)

// The file is in no checkout. release/compile.sh builds it from the same source, and shows it to the compiler.
//
//go:embed provgate-sigstore
var sigstoreProgram string

func init() { sigstore.Carry(sigstoreProgram) }
