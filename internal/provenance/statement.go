package provenance

import (
	"cmp"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/provgate/provgate/manifest"
)

// The predicate types whose content is looked at.
const (
	slsaV02             = "https://slsa.dev/provenance/v0.2"
	slsaV1              = "https://slsa.dev/provenance/v1"
	verificationSummary = "https://slsa.dev/verification_summary/"
)

// IsProvenance reports whether a predicate type is SLSA build provenance.
func IsProvenance(predicateType string) bool {
	return predicateType == slsaV02 || predicateType == slsaV1
}

var errOtherArtifacts = wrong("its statement is about other artifacts")

// A material is something that a build took in.
type material struct {
	URI    string            `json:"uri"`
	Digest map[string]string `json:"digest"`
}

func (m material) commit() string { return cmp.Or(m.Digest["gitCommit"], m.Digest["sha1"]) }

type builder struct {
	ID string `json:"id"`
}

// claims holds the fields of SLSA v0.2, SLSA v1 and a verification summary.
type claims struct {
	Builder    builder `json:"builder"`
	Invocation struct {
		ConfigSource struct {
			URI string `json:"uri"`
		} `json:"configSource"`
	} `json:"invocation"`

	Materials  []material `json:"materials"`
	RunDetails struct {
		Builder builder `json:"builder"`
	} `json:"runDetails"`
	BuildDefinition struct {
		ExternalParameters struct {
			Workflow any `json:"workflow"` // its shape is the build type's to choose
		} `json:"externalParameters"`
		ResolvedDependencies []material `json:"resolvedDependencies"`
	} `json:"buildDefinition"`

	VerificationResult string `json:"verificationResult"`
}

// readStatement fills in what a verified in-toto statement says about the artifact.
func (r *Result) readStatement(payload []byte, artifact Artifact) error {
	var statement struct {
		PredicateType string `json:"predicateType"`
		Subject       []struct {
			Name   string            `json:"name"`
			Digest map[string]string `json:"digest"`
		} `json:"subject"`
	}
	if err := json.Unmarshal(payload, &statement); err != nil {
		return wrong("what it signs is not an in-toto statement: %v", err)
	}
	digests, err := artifact.digests()
	if err != nil {
		return err
	}
	for _, subject := range statement.Subject {
		for algorithm, digest := range digests {
			if strings.EqualFold(subject.Digest[algorithm], digest) {
				r.Subjects = append(r.Subjects, subject.Name)
				break
			}
		}
	}
	if len(r.Subjects) == 0 {
		return errOtherArtifacts
	}
	r.PredicateType = statement.PredicateType
	isSummary := strings.HasPrefix(r.PredicateType, verificationSummary)
	if !isSummary && !IsProvenance(r.PredicateType) {
		return nil
	}

	var body struct {
		Predicate claims `json:"predicate"`
	}
	if err := json.Unmarshal(payload, &body); err != nil {
		return wrong("its predicate is not %s: %v", r.PredicateType, err)
	}
	c := body.Predicate
	if isSummary {
		if c.VerificationResult != "PASSED" {
			return wrong("it is a verification summary with the result %q", c.VerificationResult)
		}
		return nil
	}
	r.Kind = manifest.Attested
	r.Builder = cmp.Or(c.RunDetails.Builder.ID, c.Builder.ID)
	workflow, _ := c.BuildDefinition.ExternalParameters.Workflow.(map[string]any)
	claimed, _ := workflow["repository"].(string)
	r.claimedRepository = cmp.Or(claimed, c.Invocation.ConfigSource.URI)
	for _, m := range slices.Backward(slices.Concat(c.BuildDefinition.ResolvedDependencies, c.Materials)) {
		if m.commit() != "" && (r.claimedRepository == "" || bareRepository(m.URI) == bareRepository(r.claimedRepository)) {
			r.claimedSource = m // by convention the source comes first
		}
	}
	return nil
}

// CheckRepository refuses a result that is not tied to one source repository.
func (r *Result) CheckRepository() error {
	if r.Repository == "" {
		return wrong("its signer, %s, is tied to no source repository", r.Signer)
	}
	if r.claimedRepository != "" && bareRepository(r.claimedRepository) != bareRepository(r.Repository) {
		return wrong("its provenance names the repository %s, but its certificate %s", r.claimedRepository, r.Repository)
	}
	return nil
}

// bareRepository reduces git+https://host/a/b.git@ref to https://host/a/b.
func bareRepository(uri string) string {
	uri, _, _ = strings.Cut(strings.TrimPrefix(uri, "git+"), "#")
	// An @ in the host's part ends a user name.
	if parts := strings.SplitN(uri, "/", 4); len(parts) == 4 {
		parts[3], _, _ = strings.Cut(parts[3], "@")
		uri = strings.Join(parts, "/")
	}
	return strings.ToLower(strings.TrimSuffix(uri, ".git"))
}

func (a Artifact) digests() (map[string]string, error) {
	if a.Content == nil {
		return map[string]string{a.Algorithm: a.Digest}, nil
	}
	if _, err := a.Content.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	short := sha256.New()
	long := sha512.New()
	_, err := io.Copy(io.MultiWriter(short, long), a.Content)
	return map[string]string{"sha256": hex.EncodeToString(short.Sum(nil)), "sha512": hex.EncodeToString(long.Sum(nil))}, err
}

// DigestFile returns a file's SHA-256 and SHA-512.
func DigestFile(name string) ([]manifest.Digest, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	sums, err := Artifact{Content: file}.digests()
	return []manifest.Digest{manifest.Digest("sha256:" + sums["sha256"]), manifest.Digest("sha512:" + sums["sha512"])}, err
}
