// Package report answers questions about what is approved and what has run. It is behind provgate status, why, sbom and log.
//
// Each function takes a session and returns plain values, which the caller prints as text or as JSON. Nothing here
// signs, creates state or runs a package, so that it is safe to ask about a project that one does not trust.
package report
