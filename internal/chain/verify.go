package chain

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	intoto "github.com/in-toto/in-toto-golang/in_toto"

	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/manifest"
)

// Steps is a layout whose signatures, thresholds and rules for steps hold. Its inspections have not run.
type Steps struct {
	layout intoto.Layout
	links  map[string]intoto.Metadata
}

// VerifySteps takes in-toto's steps one by one: InTotoVerify would run the layout's inspections on the host.
// Every key must have signed the layout.
func VerifySteps(layoutFile string, keys [][]byte, linkDir string) (*Steps, error) {
	owners := map[string]intoto.Key{}
	for _, encoded := range keys {
		var key intoto.Key
		if err := key.LoadKeyReaderDefaults(bytes.NewReader(encoded)); err != nil {
			return nil, problem.Fail("cannot check the layout with that key: %w", err).
				Hint("give a public key in PEM; OpenPGP keys are not supported")
		}
		owners[key.KeyID] = key
	}
	signed, payload, err := loadLayout(layoutFile)
	if err != nil {
		return nil, problem.Refuse("the layout: it is malformed (%w)", err)
	}
	if err := intoto.VerifyLayoutSignatures(signed, owners); err != nil {
		return nil, problem.Refuse("the layout: that key did not sign it (%w)", err)
	}
	layout, isLayout := payload.(intoto.Layout)
	// A threshold of 0 accepts anything.
	if !isLayout || len(layout.Steps) == 0 || slices.ContainsFunc(layout.Steps, func(step intoto.Step) bool { return step.Threshold < 1 }) {
		return nil, problem.Refuse("the layout: it must have steps, each with a threshold")
	}
	links, err := verifyLinks(layout, linkDir)
	if err != nil {
		return nil, problem.Refuse("the supply chain: %w", err)
	}
	return &Steps{layout, links}, nil
}

// loadLayout returns what a file's signatures cover, and what it says.
// The library would check them over its own struct, which drops fields that others sign, such as an empty "private".
func loadLayout(file string) (signed intoto.Metadata, payload any, err error) {
	if signed, err = intoto.LoadMetadata(file); err != nil {
		return nil, nil, err
	}
	classic, isClassic := signed.(*intoto.Metablock)
	if _, isLayout := signed.GetPayload().(intoto.Layout); !isClassic || !isLayout {
		return signed, signed.GetPayload(), nil
	}
	raw, err := os.ReadFile(file)
	if err != nil {
		return nil, nil, err
	}
	// This decoder refuses a repeated key, and matches names exactly. So it reads nothing that the signatures miss.
	var written struct {
		Signed jsontext.Value `json:"signed"`
	}
	if err := json.Unmarshal(raw, &written); err != nil {
		return nil, nil, err
	}
	var layout intoto.Layout
	err = json.Unmarshal(written.Signed, &layout)
	return &intoto.Metablock{Signed: written.Signed, Signatures: classic.Signatures}, layout, err
}

func verifyLinks(layout intoto.Layout, dir string) (map[string]intoto.Metadata, error) {
	roots, intermediates, err := intoto.LoadLayoutCertificates(layout, nil)
	if err := errors.Join(err, intoto.VerifyLayoutExpiration(layout)); err != nil {
		return nil, err
	}
	found, err := intoto.LoadLinksForLayout(layout, dir)
	if err != nil {
		return nil, err
	}
	if found, err = intoto.VerifyLinkSignatureThesholds(layout, found, roots, intermediates); err != nil {
		return nil, err
	}
	var steps []any
	for _, step := range layout.Steps {
		for _, signed := range found[step.Name] {
			// The library goes by the file's name, so another step's link would do.
			if link, isLink := signed.GetPayload().(intoto.Link); !isLink || link.Name != step.Name {
				return nil, fmt.Errorf("the step %s has a sublayout, or another step's link", step.Name)
			}
		}
		steps = append(steps, step)
	}
	links, err := intoto.ReduceStepsMetadata(layout, found)
	if err != nil {
		return nil, err
	}
	return links, intoto.VerifyArtifacts(steps, links)
}

// Names lists the steps.
func (s *Steps) Names() (names []string) {
	for _, step := range s.layout.Steps {
		names = append(names, step.Name)
	}
	return names
}

// Product returns the name under which the last step made an artifact.
func (s *Steps) Product(digest manifest.Digest) (string, error) {
	last := s.layout.Steps[len(s.layout.Steps)-1].Name
	for name, hashes := range s.links[last].GetPayload().(intoto.Link).Products {
		if hashes[digest.Algorithm()] == digest.Hex() {
			return name, nil
		}
	}
	return "", problem.Refuse("%s: it is no product of the layout's last step, %s", digest.Short(), last)
}

// An Inspector runs a command, confined, and returns the SHA-256 of each file in its folder before and after.
type Inspector func(command []string) (before, after map[string]string, err error)

// Inspect holds what each inspection did against its rules, and returns their names.
func (s *Steps) Inspect(run Inspector) (names []string, err error) {
	hashed := func(sums map[string]string) map[string]intoto.HashObj {
		artifacts := map[string]intoto.HashObj{}
		for name, sum := range sums {
			artifacts[name] = intoto.HashObj{"sha256": sum}
		}
		return artifacts
	}
	var inspections []any
	for _, inspection := range s.layout.Inspect {
		before, after, err := run(inspection.Run)
		if err != nil {
			return nil, fmt.Errorf("the inspection %s: %w", inspection.Name, err)
		}
		s.links[inspection.Name] = &intoto.Metablock{
			Signed: intoto.Link{Name: inspection.Name, Materials: hashed(before), Products: hashed(after)},
		}
		names = append(names, inspection.Name)
		inspections = append(inspections, inspection)
	}
	if err := intoto.VerifyArtifacts(inspections, s.links); err != nil {
		return nil, problem.Refuse("the supply chain: %w", err)
	}
	return names, nil
}
