// Package team changes what a trust repository says, other than its manifests: who holds its keys, what the policy
// grants, and what is revoked. It is behind provgate trust, allow and revoke.
//
// Each function takes a session and signs one change. A personal repository is a team of one, so both take the same way.
// Where a change lacks a signature, it becomes a proposal.
package team
