// Package unsigned lets package trust make a verified manifest for a lockfile that other manifests cover.
//
// Such a manifest has no signature of its own, and package manifest is public. A function there would let any program
// skip verification, so it is handed over here, where only provgate can reach it.
package unsigned

// Verified returns the *manifest.Verified of an encoded manifest, all of whose packages the caller has found in approvals.
// approvers are the key IDs of those who signed these. Package manifest sets it.
var Verified func(encoded []byte, approvers []string) (any, error)
