package ecosystem

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/provenance"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

// A Remote is what a Registry works with.
type Remote struct {
	Defaults
	Client   *upstream.Client
	Config   *Config
	Policy   *policy.Policy
	Verifier *provenance.Verifier
	// Dir is the lockfile's folder, and Cache one that the ecosystem may keep things in.
	Dir, Cache string
}

// Document fetches metadata whole.
func (r Remote) Document(ctx context.Context, address string) ([]byte, error) {
	return r.Client.Bytes(ctx, upstream.Request{URL: address, Limit: r.Policy.Limits.Document, Accept: "*/*"})
}

// A Registry asks sources about packages. It may be used concurrently.
type Registry interface {
	// Pin returns the artifact that a client asked for, of which nothing is known yet.
	Pin(Ask) *Pin
	// Resolve asks the source about pins that share a name, and sets their Listed.
	Resolve(ctx context.Context, pins []*Pin) error
	// Attest verifies what a pin's listing claims. Absent evidence is no error; wrong evidence is.
	Attest(ctx context.Context, pin *Pin) ([]manifest.Evidence, error)
	// Offer returns the source's answer to a question about a name, without the versions that judge refuses.
	Offer(ctx context.Context, source string, ask Ask, judge Judge) (*Offer, error)
	// Recorded returns the plan for what a command fetched.
	Recorded(pins []*Pin, transcript Transcript) ([]byte, error)
}

// A Relay is a Registry whose signed indexes cannot be rewritten, and are passed on as they are.
type Relay interface {
	Relay(ctx context.Context, ask Ask) (*os.File, error)
}

// A Transcribed is a Registry whose plans keep a transcript's Absent and Documents.
type Transcribed interface {
	// AskFor returns the Ask that has this Key.
	AskFor(key string) Ask
}

// A Judge returns why a release may not be offered.
type Judge func(manifest.Package) error

// An Offer is an index while a command is recorded.
type Offer struct {
	Document
	// Latest is the source's newest version, and Withheld says why a version is left out.
	Latest   string
	Withheld map[string]error
	// Addresses says what is at each URL in the index that Route would not recognise.
	Addresses map[string]Ask
}

// A Transcript is what a recorded command learnt, beside the artifacts that it fetched.
type Transcript struct {
	Commands [][]string `json:"commands,omitempty"`
	// Consulted lists the names that it looked up and did not fetch, such as other platforms' binaries.
	Consulted []string `json:"consulted,omitempty"`
	// Absent and Documents go by Ask.Key, and are kept only for an ecosystem that is Recorded.
	Absent    []string          `json:"absent,omitempty"`
	Documents map[string]string `json:"documents,omitempty"`
}

// Ran reports whether the command has been recorded.
func (t Transcript) Ran(args []string) bool {
	return slices.ContainsFunc(t.Commands, func(recorded []string) bool { return slices.Equal(recorded, args) })
}

// Since returns the keys of which t says something else than an earlier transcript does.
func (t Transcript) Since(earlier Transcript) (keys []string) {
	for _, key := range t.Absent {
		if !slices.Contains(earlier.Absent, key) {
			keys = append(keys, key)
		}
	}
	for key, document := range t.Documents {
		if earlier.Documents[key] != document {
			keys = append(keys, key)
		}
	}
	return keys
}

// TranscriptOf returns what a manifest's plan keeps of its recordings.
func TranscriptOf(verified *manifest.Verified) (Transcript, error) {
	plan, err := verified.Plan()
	if err != nil {
		return Transcript{}, err
	}
	return DecodePlan[Transcript](plan)
}

// DecodePlan reads a manifest's plan.
func DecodePlan[Plan any](raw []byte) (plan Plan, err error) {
	if err := json.Unmarshal(raw, &plan, Lenient); err != nil {
		return plan, fmt.Errorf("reading the manifest's plan: %w", err)
	}
	return plan, nil
}

// EncodePlan writes a manifest's plan.
func EncodePlan(plan any) ([]byte, error) {
	return json.Marshal(plan, json.Deterministic(true), Lenient)
}

// IndexApproved returns an Indexer that answers for a name of which no version is approved, and leaves the others to write.
func IndexApproved(plans [][]byte, write Indexer) (Indexer, error) {
	var consulted []string
	for _, raw := range plans {
		transcript, err := DecodePlan[Transcript](raw)
		if err != nil {
			return nil, err
		}
		consulted = append(consulted, transcript.Consulted...)
	}
	return func(ask Ask, approved []manifest.Package) (Document, error) {
		if len(approved) > 0 {
			return write(ask, approved)
		}
		if slices.Contains(consulted, ask.Name) {
			return Document{}, upstream.ErrNotFound
		}
		return Document{}, ErrUnknownName
	}, nil
}

// IgnoreMissing takes a source's "not found" for an answer.
func IgnoreMissing(err error) error {
	if errors.Is(err, upstream.ErrNotFound) {
		return nil
	}
	return err
}

// WithoutAttestations takes a source's refusal to hand out a pin's attestations for absent evidence, and notes the gap.
// Many proxies copy the claim and not the attestations. The policy and the downgrade check still miss what is absent.
func (p *Pin) WithoutAttestations(err error) error {
	if !errors.Is(err, upstream.ErrNotFound) && !errors.Is(err, upstream.ErrDenied) && !errors.Is(err, upstream.ErrRejected) {
		return err
	}
	p.Gap = "approved without the attestations that " + p.Source + " lists and does not hand out"
	return nil
}
