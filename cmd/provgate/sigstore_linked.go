//go:build !carry

package main

// A plain go build links Sigstore's libraries in. That provgate does all the same, and takes longer to start.
import _ "github.com/provgate/provgate/internal/sigstore/library"
