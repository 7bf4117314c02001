package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	statementType = "https://in-toto.io/Statement/v1"
	predicateType = "https://github.com/provgate/provgate/manifest/v1"
)

var keySyntax = regexp.MustCompile(`^[a-z]+-[0-9a-f]+$`)

type statement struct {
	Type          string    `json:"_type"`
	Subject       []subject `json:"subject"`
	PredicateType string    `json:"predicateType"`
	Predicate     predicate `json:"predicate"`
}

type subject struct {
	Name   string            `json:"name"`
	Digest map[string]string `json:"digest"`
}

// The summary comes first so that readSummary can stop early.
type predicate struct {
	Summary  Summary        `json:"summary"`
	Packages []Package      `json:"packages"`
	Plan     jsontext.Value `json:"plan,omitzero"`
}

// Encode returns m as an in-toto Statement: one line of JSON and a newline.
func (m *Manifest) Encode() ([]byte, error) {
	if !keySyntax.MatchString(m.Key) {
		return nil, fmt.Errorf("%q is not a manifest key", m.Key)
	}
	summary := Summary{
		Key: m.Key, Name: m.Name, Ecosystem: m.Ecosystem,
		Created: m.Created.UTC(), Expires: m.Expires.UTC(),
	}
	releases := map[string]bool{}
	for _, p := range m.Packages {
		if _, err := ParseDigest(string(p.Digest)); err != nil {
			return nil, fmt.Errorf("%s: %w", p, err)
		}
		if !p.Metadata {
			releases[p.Release()] = true
		}
		if len(p.Scripts) > 0 {
			summary.Scripted = append(summary.Scripted, p.PURL)
		}
		for _, address := range append([]string{p.Source, p.URL}, p.Aliases...) {
			if u, err := url.Parse(address); err == nil && (u.Scheme == "https" || u.Scheme == "http") {
				summary.Origins = append(summary.Origins, u.Scheme+"://"+u.Host)
			}
		}
	}
	summary.Count = len(releases)
	slices.Sort(summary.Origins)
	summary.Origins = slices.Compact(summary.Origins)

	_, pins, _ := strings.Cut(m.Key, "-")
	raw, err := json.Marshal(statement{
		Type:          statementType,
		Subject:       []subject{{Name: m.Name, Digest: map[string]string{"sha256": pins}}},
		PredicateType: predicateType,
		Predicate:     predicate{Summary: summary, Packages: m.Packages, Plan: m.Plan},
	})
	return append(raw, '\n'), err
}

// Decode reads what Encode wrote, and nothing else: a summary cannot disagree with its packages. It verifies no signature.
func Decode(encoded []byte) (*Manifest, error) {
	var s statement
	if err := json.Unmarshal(encoded, &s); err != nil {
		return nil, fmt.Errorf("reading the manifest: %w", err)
	}
	head := s.Predicate.Summary
	m := &Manifest{
		Key: head.Key, Name: head.Name, Ecosystem: head.Ecosystem, Created: head.Created, Expires: head.Expires,
		Packages: s.Predicate.Packages, Plan: s.Predicate.Plan,
	}
	if again, err := m.Encode(); err != nil || !bytes.Equal(again, encoded) {
		return nil, fmt.Errorf("%w the manifest: it is not as this provgate would write it", ErrRefused)
	}
	return m, nil
}

// readSummary decodes raw only as far as the summary.
func readSummary(raw []byte) (summary Summary, err error) {
	dec := jsontext.NewDecoder(bytes.NewBuffer(raw))
	var format string
	for {
		if _, err := dec.ReadToken(); err != nil {
			return summary, errors.Join(errors.New("the manifest has no summary"), err)
		}
		switch dec.StackPointer() {
		case "/predicateType":
			err = json.UnmarshalDecode(dec, &format)
		case "/predicate/summary":
			if format != predicateType {
				return summary, fmt.Errorf("the manifest has format %q, which this provgate does not know: upgrade it", format)
			}
			return summary, json.UnmarshalDecode(dec, &summary)
		}
		if err != nil {
			return summary, err
		}
	}
}
