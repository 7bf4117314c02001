// Package unsigned lets package trust make a verified manifest without checking signatures.
//
// A lockfile that other manifests cover has none of its own, and a warm run has checked them before. Package manifest is
// public. A function there would let any program skip verification, so it is handed over here, where only provgate can reach it.
package unsigned

// Verified returns the *manifest.Verified of an encoded manifest, all of whose packages the caller has found in approvals.
// approvers are the key IDs of those who signed these. Package manifest sets it.
var Verified func(encoded []byte, approvers []string) (any, error)

// Remembered returns the *manifest.Verified that an earlier run found to have that manifest.Summary, digest and approvers.
// read returns the encoded manifest, which is hashed again once its packages are needed. Package manifest sets it.
var Remembered func(summary any, digest string, approvers []string, read func() ([]byte, error)) any
