package policy

import (
	"crypto"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/keyring"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/manifest"
)

// A Signer holds a key, or a certificate whose identity and issuer match.
type Signer struct {
	Key              crypto.PublicKey
	Identity, Issuer string
	// Repository, if set, must be in the certificate too.
	Repository string
}

func (s Signer) String() string {
	if s.Key != nil {
		return keyring.ID(s.Key)
	}
	return strings.TrimSuffix(s.Identity+" of "+s.Issuer+" in "+s.Repository, " in ")
}

func (s Signer) made(e manifest.Evidence) bool {
	if s.Key != nil {
		return e.Issuer == "" && e.Signer == keyring.ID(s.Key)
	}
	return e.Issuer != "" && Glob(s.Issuer, e.Issuer) && Glob(s.Identity, e.Signer) &&
		(s.Repository == "" || (e.Repository != "" && Glob(strings.ToLower(s.Repository), strings.ToLower(e.Repository))))
}

// A Demand says who must vouch for an artifact, and for what.
type Demand struct {
	Signers             []Signer
	Threshold           int64
	Provenance, SBOM    bool
	Repository, Builder string
	Attestations        []string
}

var sbomTypes = []string{"https://spdx.dev/Document", "https://cyclonedx.org/bom", "https://cyclonedx.org/schema"}

func isSBOM(e manifest.Evidence) bool {
	return slices.ContainsFunc(sbomTypes, func(kind string) bool {
		return e.PredicateType == kind || strings.HasPrefix(e.PredicateType, kind+"/")
	})
}

// Trusts reports whether one of the signers made the evidence.
func (d Demand) Trusts(e manifest.Evidence) bool {
	return slices.ContainsFunc(d.Signers, func(s Signer) bool { return s.made(e) })
}

func (d Demand) wantsProvenance() bool { return d.Provenance || d.Repository != "" || d.Builder != "" }

// origin returns why provenance is not the demanded one.
func (d Demand) origin(e manifest.Evidence) error {
	switch {
	case d.Repository != "" && (e.Repository == "" || !Glob(strings.ToLower(d.Repository), strings.ToLower(e.Repository))):
		return fmt.Errorf("its provenance names the repository %q, not %s", e.Repository, d.Repository)
	case d.Builder != "" && !Glob(d.Builder, e.Builder) && !Glob(d.Builder+"@*", e.Builder):
		return fmt.Errorf("its provenance names the builder %q, not %s", e.Builder, d.Builder)
	}
	return nil
}

// vouches reports whether evidence counts as a signature. An attestation does only if its type is demanded:
// any other might be, say, a signed report that the artifact failed a scan.
func (d Demand) vouches(e manifest.Evidence) bool {
	return e.PredicateType == "" || slices.Contains(d.Attestations, e.PredicateType) || (d.SBOM && isSBOM(e)) ||
		(d.wantsProvenance() && e.Kind == manifest.Attested && d.origin(e) == nil)
}

// Unmet returns what verified evidence lacks, or nil.
func (d Demand) Unmet(evidence []manifest.Evidence) error {
	trusted := where(evidence, func(e manifest.Evidence) bool { return d.Trusts(e) && e.Kind != manifest.Rebuilt })
	switch {
	case len(evidence) == 0:
		return ErrNotSigned
	case len(trusted) == 0:
		signer := strings.TrimSuffix(evidence[0].Signer+" of "+evidence[0].Issuer, " of ")
		return fmt.Errorf("it is signed by %s, not by %s", signer, d.who())
	}
	if err := d.attested(trusted); err != nil {
		return err
	}
	switch signed := d.distinctSigners(where(trusted, d.vouches)); {
	case signed == 0:
		return problem.Fail("it is not signed: it has only an attestation of the type %s", trusted[0].PredicateType).
			Hint("an attestation counts as a signature where its type is demanded")
	case signed < d.Threshold:
		return fmt.Errorf("it has the signature of %s, and the threshold is %d", text.Count(int(signed), "signer"), d.Threshold)
	}
	return nil
}

func (d Demand) who() string {
	var names []string
	for _, s := range d.Signers {
		names = append(names, s.String())
	}
	return text.Few(names, 3)
}

func (d Demand) attested(trusted []manifest.Evidence) error {
	var types []string
	var wrongOrigin error
	built := false
	for _, e := range trusted {
		if e.PredicateType != "" && !slices.Contains(types, e.PredicateType) {
			types = append(types, e.PredicateType)
		}
		if e.Kind == manifest.Attested {
			wrongOrigin = d.origin(e)
			built = built || wrongOrigin == nil
		}
	}
	lacks := func(what string) error {
		if len(types) == 0 {
			return fmt.Errorf("it has no %s", what)
		}
		return fmt.Errorf("it has no %s, only the predicate type %s", what, text.Few(types, 3))
	}
	switch {
	case d.wantsProvenance() && !built && wrongOrigin != nil:
		return wrongOrigin
	case d.wantsProvenance() && !built:
		return lacks("SLSA provenance")
	case d.SBOM && !slices.ContainsFunc(trusted, isSBOM):
		return lacks("SBOM attestation")
	}
	for _, wanted := range d.Attestations {
		if !slices.Contains(types, wanted) {
			return lacks("attestation of the type " + wanted)
		}
	}
	return nil
}

// distinctSigners pairs signers with those who signed, so that one identity never stands for two patterns.
func (d Demand) distinctSigners(evidence []manifest.Evidence) (count int64) {
	standsFor := map[[2]string]Signer{}
	var pair func(s Signer, tried map[[2]string]bool) bool
	pair = func(s Signer, tried map[[2]string]bool) bool {
		for _, e := range evidence {
			who := [2]string{e.Signer, e.Issuer}
			if tried[who] || !s.made(e) {
				continue
			}
			tried[who] = true
			if other, taken := standsFor[who]; !taken || pair(other, tried) {
				standsFor[who] = s
				return true
			}
		}
		return false
	}
	for _, s := range d.Signers {
		if pair(s, map[[2]string]bool{}) {
			count++
		}
	}
	return count
}

func readDemand(b *block) Demand {
	d := Demand{Threshold: 1, Provenance: b.flag("provenance"), SBOM: b.flag("sbom")}
	d.readSigner(b, false)
	b.unique("signer", []string{"NAME"}, func(inner *block) { d.readSigner(inner, true) })
	b.count("threshold", &d.Threshold)
	if len(d.Signers) > 0 && d.Threshold > int64(len(d.Signers)) {
		b.fail(b.at, fmt.Errorf("the threshold is %d, and there is only %s", d.Threshold, text.Count(len(d.Signers), "signer")))
	}
	b.text("repository", set(&d.Repository))
	b.text("builder", set(&d.Builder))
	b.list("attestations", collect(&d.Attestations))
	return d
}

var errNoSigner = problem.Fail("this block needs a key, or an identity with its issuer").Hint(`write key = file("cosign.pub")`)

func (d *Demand) readSigner(b *block, required bool) {
	var s Signer
	keyed := false
	b.text("key", func(written string) (err error) {
		keyed = true
		s.Key, err = keyring.DecodePublic([]byte(written))
		return err
	})
	b.text("identity", set(&s.Identity))
	b.text("issuer", set(&s.Issuer))
	switch {
	case !required && !keyed && s.Identity == "" && s.Issuer == "":
	case keyed == (s.Identity != "") || keyed == (s.Issuer != ""):
		b.fail(b.at, errNoSigner)
	case slices.ContainsFunc(d.Signers, func(other Signer) bool { return other.String() == s.String() }):
		b.fail(b.at, errors.New("this signer is listed twice"))
	default:
		d.Signers = append(d.Signers, s)
	}
}

func (d Demand) describe(f facts, what string) {
	f.restrict("%s has signers of its own", what)
	for _, s := range d.Signers {
		f.permit("%s may be signed by %s", what, s)
	}
	if d.Threshold > 1 {
		f.atLeast(what, d.Threshold, "signer")
	}
	needs := map[string]bool{
		"SLSA provenance": d.wantsProvenance(), "an SBOM": d.SBOM, "to be built from " + d.Repository: d.Repository != "",
		"to be built by " + d.Builder: d.Builder != "",
	}
	for _, kind := range d.Attestations {
		needs["an attestation of the type "+kind] = true
	}
	for need, needed := range needs {
		if needed {
			f.restrict("%s needs %s", what, need)
		}
	}
}

// ArtifactKeys returns the keys that the policy lets sign artifacts. Package trust refuses one that has another role too.
func (p *Policy) ArtifactKeys() (keys []crypto.PublicKey) {
	for _, image := range p.Images {
		keys = append(keys, image.Keys()...)
	}
	for _, plugin := range p.plugins {
		keys = append(keys, plugin.Keys()...)
	}
	return keys
}

// Keys returns those of the signers that have one.
func (d Demand) Keys() (keys []crypto.PublicKey) {
	for _, s := range d.Signers {
		if s.Key != nil {
			keys = append(keys, s.Key)
		}
	}
	return keys
}

// Checks returns the keys to verify signatures with, and nil for a certificate if a signer has one.
func (d Demand) Checks() []crypto.PublicKey {
	if keys := d.Keys(); len(keys) < len(d.Signers) {
		return append(keys, nil)
	}
	return d.Keys()
}

// where returns the evidence that passes a test.
func where(all []manifest.Evidence, passes func(manifest.Evidence) bool) []manifest.Evidence {
	return slices.DeleteFunc(slices.Clone(all), func(e manifest.Evidence) bool { return !passes(e) })
}
