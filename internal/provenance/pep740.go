package provenance

import (
	"encoding/json"

	"github.com/provgate/provgate/internal/problem"
)

// A PythonProvenance is what a Python index keeps about one file, as PEP 740 has it.
type PythonProvenance struct {
	Bundles []struct {
		Publisher    struct{ Repository string }
		Attestations []PythonAttestation
	} `json:"attestation_bundles"`
}

// A PythonAttestation is PEP 740's form of a Sigstore bundle.
type PythonAttestation struct {
	Version  int `json:"version"`
	Material struct {
		Certificate string            `json:"certificate"`
		Entries     []json.RawMessage `json:"transparency_entries"`
	} `json:"verification_material"`
	Envelope struct{ Statement, Signature string }
}

// Bundle returns the same in Sigstore's own form.
func (a PythonAttestation) Bundle() ([]byte, error) {
	if a.Version != 1 {
		return nil, problem.Fail("cannot check an attestation of version %d", a.Version).Hint("upgrade provgate")
	}
	type object = map[string]any
	envelope := object{"payload": a.Envelope.Statement, "payloadType": payloadType, "signatures": []object{{"sig": a.Envelope.Signature}}}
	return json.Marshal(object{
		"mediaType":            BundleType,
		"verificationMaterial": object{"certificate": object{"rawBytes": a.Material.Certificate}, "tlogEntries": a.Material.Entries},
		"dsseEnvelope":         envelope,
	})
}

// pythonAttestations returns those in a provenance object, or the one that value is. Any other value has none.
func pythonAttestations(value []byte) (all []PythonAttestation) {
	var either struct {
		PythonProvenance
		PythonAttestation
	}
	if json.Unmarshal(value, &either) != nil {
		return nil
	}
	if either.Envelope.Statement != "" {
		return []PythonAttestation{either.PythonAttestation}
	}
	for _, bundle := range either.Bundles {
		all = append(all, bundle.Attestations...)
	}
	return all
}
