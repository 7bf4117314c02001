// Package trust opens and publishes a trust repository: a TUF repository that
// carries the signed policy, the in-toto layout, revocations, and manifests
// with their approvals.
//
// Each role has its own key, and [Open] refuses a repository that shares one:
//
//	root      root.json
//	policy    targets.json: policy, layouts, artifact keys, evidence roots
//	approver  in-toto links, and the "revocations" section, which the policy key may sign too
//	online    timestamp, snapshot, and the hash bins that list manifests
//	artifact  nothing here: it signs builds, rebuilds and images
//
// TUF calls each of its signed metadata files a role too. Here such a file is a
// section, and a role is always what a key is for.
//
// The online key can publish, but it cannot approve or undo a revocation.
//
// Renaming timestamp.json commits a change, so readers take no lock and a crash
// leaves the previous state. The newest root, timestamp and snapshot ever seen
// are kept beside the repository, and anything older is refused. A repository
// whose keys are at hand renews itself.
//
// A team's repository lies in a folder, on a web server or in S3. [Follow] keeps a
// copy of the files that are needed. A publisher creates each versioned file only if
// it is absent, and replaces the timestamp only if it is unchanged, or starts again.
// Those who lack a key get a [Pending] proposal to pass on.
package trust
