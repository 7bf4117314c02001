// Package manifest defines what an approval says and how it is verified.
//
// A manifest is an in-toto Statement that records facts about the packages of
// one lockfile or recorded command: for each its purl, source, digest, publish
// time, install scripts and evidence. It grants no capability.
//
// An approval is an in-toto link for the step "approve" whose only product,
// "manifest.json", is the Statement's exact bytes. The layout names the
// approvers and how many must sign. [Verify] accepts a Statement only if
//
//   - the layout is signed by every given policy key and has not expired;
//   - the layout has that one step, a threshold of at least 1 and no inspections;
//   - enough distinct approvers signed a link over these bytes;
//   - the Statement has a known format and has not expired.
//
// Only Verify and package tufrepo fill in a [Verified], and the store and the gate accept
// nothing else. tufrepo also checks each one against policy and revocations. Where the policy
// allows, it returns one for a lockfile whose every package stands in other verified manifests.
package manifest

import "errors"

// ErrRefused matches, through errors.Is, every provgate error that means
// "checked and found unacceptable". Any other error means "could not check".
// Both block.
var ErrRefused = errors.New("refused")
