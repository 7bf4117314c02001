// Package chain is in-toto for artifacts: the layout and links of builds and
// rebuilds, and the verification of anybody's layout without running its inspections on the host.
package chain

import (
	"crypto"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	intoto "github.com/in-toto/in-toto-golang/in_toto"

	"github.com/provgate/provgate/internal/metablock"
	"github.com/provgate/provgate/manifest"
)

// The steps of the layout for builds.
const (
	Build   = "build"
	Rebuild = "rebuild"
)

// FetchedRebuild is the predicate type of the evidence for a link that is Fetched.
// The repository in any other rebuild's evidence is the word of a checkout, or of whoever gave the commit's ID.
const FetchedRebuild = "https://github.com/provgate/provgate/rebuild/v1"

// source is the one material of a build.
const source = "source"

// SignLayout returns the layout in which any of the keys builds, and a number of them get the same from the same source.
func SignLayout(artifactKeys []crypto.PublicKey, rebuilds int, expires time.Time, policy crypto.Signer) ([]byte, error) {
	keys, ids, err := metablock.Keys(artifactKeys)
	if err != nil {
		return nil, err
	}
	ids = append([]string{}, ids...) // a list, even if it is empty
	step := func(name string, threshold int, materials, products []string) intoto.Step {
		rules := intoto.SupplyChainItem{
			Name:              name,
			ExpectedMaterials: [][]string{{"REQUIRE", source}, materials, {"DISALLOW", "*"}},
			ExpectedProducts:  [][]string{products, {"DISALLOW", "*"}},
		}
		return intoto.Step{Type: "step", Threshold: threshold, PubKeys: ids, ExpectedCommand: []string{}, SupplyChainItem: rules}
	}
	steps := []intoto.Step{step(Build, 1, []string{"ALLOW", source}, []string{"ALLOW", "*"})}
	if rebuilds > 0 {
		steps = append(steps,
			step(Rebuild, rebuilds, []string{"MATCH", source, "WITH", "MATERIALS", "FROM", Build},
				[]string{"MATCH", "*", "WITH", "PRODUCTS", "FROM", Build}))
	}
	return metablock.Sign(intoto.Layout{
		Type: "layout", Steps: steps, Inspect: []intoto.Inspection{}, Keys: keys, Expires: expires.UTC().Format(intoto.ISO8601DateSchema),
		Readme: "An artifact counts once an artifact key has built it, and enough others have rebuilt it.",
	}, policy)
}

// A Product is an artifact with the source that it came from.
type Product struct {
	Name    string
	Digests []manifest.Digest
	Source  manifest.Digest
	// No rule of a layout looks at the rest.
	Repository, Commit, Verdict string
	// Fetched says that the signer's provgate got the commit from the repository's branches or tags.
	Fetched bool
	// Command and Dependencies are how a published package was rebuilt, and with what.
	Command      []string
	Dependencies []Dependency
}

// A Dependency is a package that a build has fetched.
type Dependency struct {
	PURL   string          `json:"purl"`
	Digest manifest.Digest `json:"digest"`
}

// SignLink returns a link for one step, and the name that in-toto gives its file.
func SignLink(step string, p Product, key crypto.Signer) (name string, link []byte, err error) {
	hashes := intoto.HashObj{}
	for _, digest := range p.Digests {
		hashes[digest.Algorithm()] = digest.Hex()
	}
	signer, err := metablock.Key(key.Public())
	if err != nil {
		return "", nil, err
	}
	byProducts := map[string]any{"repository": p.Repository, "commit": p.Commit, "verdict": p.Verdict}
	if p.Fetched {
		byProducts["fetched"] = true
	}
	if len(p.Dependencies) > 0 {
		fetched := map[string]any{}
		for _, dependency := range p.Dependencies {
			fetched[dependency.PURL] = string(dependency.Digest)
		}
		byProducts["dependencies"] = fetched
	}
	// Quoted, since in-toto's implementations do not agree on how a line end is signed.
	if len(p.Command) > 0 {
		byProducts["recipe"] = fmt.Sprintf("%+q", p.Command)
	}
	link, err = metablock.Sign(intoto.Link{
		Type: "link", Name: step, Command: []string{}, Environment: map[string]any{},
		Materials:  map[string]intoto.HashObj{source: {p.Source.Algorithm(): p.Source.Hex()}},
		Products:   map[string]intoto.HashObj{p.Name: hashes},
		ByProducts: byProducts,
	}, key)
	return fmt.Sprintf(intoto.LinkNameFormat, step, signer.KeyID), link, err
}

// A Link is one of this layout's, with its signature checked.
type Link struct {
	Step string
	// File is the name that in-toto gives it.
	File   string
	Signer crypto.PublicKey
	Product
	// Raw is the link as [SignLink] spells it. Anybody can make other spellings that verify too, of any size.
	Raw []byte
}

// ReadLink returns a link that one of the keys has signed for an artifact, or nil.
func ReadLink(raw []byte, artifact manifest.Digest, keys []crypto.PublicKey) *Link {
	block, signed, err := metablock.Read[intoto.Link](raw)
	if err != nil || len(signed.Products) != 1 || (signed.Name != Build && signed.Name != Rebuild) {
		return nil
	}
	link := &Link{Step: signed.Name}
	for name, hashes := range signed.Products {
		link.Name = name
		if hashes[artifact.Algorithm()] != artifact.Hex() {
			return nil
		}
		for algorithm, sum := range hashes {
			link.Digests = append(link.Digests, manifest.Digest(algorithm+":"+sum))
		}
	}
	link.Source = manifest.Digest("sha256:" + signed.Materials[source]["sha256"])
	for key, into := range map[string]*string{"repository": &link.Repository, "commit": &link.Commit, "verdict": &link.Verdict} {
		*into, _ = signed.ByProducts[key].(string)
	}
	link.Fetched, _ = signed.ByProducts["fetched"].(bool)
	for _, link.Signer = range keys {
		if key, err := metablock.Key(link.Signer); err == nil && block.VerifySignature(key) == nil {
			link.File = fmt.Sprintf(intoto.LinkNameFormat, link.Step, key.KeyID)
			if link.Raw, err = asSigned(block, key.KeyID); err == nil {
				return link
			}
		}
	}
	return nil
}

// Subject returns the SHA-256 of the artifact that a link claims to be about, or "". It verifies nothing.
func Subject(raw []byte) manifest.Digest {
	_, signed, _ := metablock.Read[intoto.Link](raw) // what is no link has no products
	for _, hashes := range signed.Products {
		if digest, err := manifest.ParseDigest("sha256:" + hashes["sha256"]); err == nil {
			return digest
		}
	}
	return ""
}

// asSigned encodes a block with nothing but what one key has signed, and that signature.
func asSigned(block *intoto.Metablock, keyID string) ([]byte, error) {
	found, err := block.GetSignatureForKeyID(keyID)
	if err != nil {
		return nil, err
	}
	signature := intoto.Signature{KeyID: keyID, Sig: strings.ToLower(found.Sig)}
	return json.Marshal(intoto.Metablock{Signed: block.Signed, Signatures: []intoto.Signature{signature}})
}

// KeptName returns the name to keep a link under, given in-toto's. That has only the step and the key,
// so a rebuild from a fork would replace the one that counts for a repository.
func KeptName(name string, raw []byte) string {
	_, signed, _ := metablock.Read[intoto.Link](raw) // what is no link has no by-products
	if signed.ByProducts["fetched"] != true {
		return name
	}
	origin := manifest.Sum(fmt.Appendf(nil, "%q %q", signed.ByProducts["repository"], signed.ByProducts["commit"]))
	return fmt.Sprintf("%s.%.16s.link", strings.TrimSuffix(name, ".link"), origin.Hex())
}
