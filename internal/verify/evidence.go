package verify

import (
	"bytes"
	"cmp"
	"context"
	"crypto"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/chain"
	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/keyring"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/provenance"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

// Evidence returns what the files beside an artifact prove: rebuilds, and signatures by the keys, of which nil stands for Sigstore.
// A signature that cannot be checked is an error only if the demand is unmet without it.
func Evidence(
	ctx context.Context, s *session.Session, file string, keys []crypto.PublicKey, demand policy.Demand,
) ([]manifest.Evidence, error) {
	var evidence []manifest.Evidence
	path := s.Project.Locate(file)
	digests, err := provenance.DigestFile(path)
	if err != nil {
		return nil, err
	}
	content, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	var unchecked error
	for _, ending := range signatureEndings {
		signatures, err := s.ReadDocument(file + ending)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		for _, key := range keys {
			found, err := verifier(s, "").All(ctx, signatures, provenance.Artifact{Content: content}, key)
			evidence = append(evidence, found...)
			unchecked = cmp.Or(unchecked, err)
		}
	}
	if unchecked != nil && demand.Unmet(evidence) != nil {
		return nil, unchecked
	}
	if _, err := Links(s, file, digests[0]); err != nil {
		return nil, err
	}
	rebuilds, err := Rebuilds(s, digests[0])
	return append(evidence, rebuilds...), err
}

// Links returns the artifact keys' links for a file, from beside it and from earlier. They are kept, as evidence for approvals.
func Links(s *session.Session, file string, digest manifest.Digest) ([]*chain.Link, error) {
	dir, name := filepath.Split(s.Project.Locate(file))
	beside, err := readLinks(s, dir, name+".", digest)
	for _, link := range beside {
		err = cmp.Or(err, KeepLink(s, link.File, link.Raw, link.Digests))
	}
	if err != nil {
		return nil, err
	}
	return KeptLinks(s, digest)
}

// KeepLink files a link under each of the artifact's digests that lacks it.
func KeepLink(s *session.Session, name string, link []byte, digests []manifest.Digest) (err error) {
	for _, digest := range digests {
		if _, malformed := manifest.ParseDigest(string(digest)); malformed != nil {
			continue
		}
		file := filepath.Join(s.Dirs.Links(), digest.Hex(), chain.KeptName(name, link))
		kept, _ := os.ReadFile(file) // it may be new
		if !bytes.Equal(kept, link) {
			err = cmp.Or(err, durable.WriteFile(file, link, 0o644))
		}
	}
	return err
}

// Receive keeps a link that anybody may have written, if one of today's artifact keys has signed it.
func Receive(s *session.Session, raw []byte) error {
	link, err := ReadLink(s.Repo, raw)
	if link == nil {
		return err
	}
	return KeepLink(s, link.File, link.Raw, link.Digests)
}

// ReadLink returns a link for whatever artifact, or nil unless one of today's artifact keys has signed it.
func ReadLink(repo *trust.Repository, raw []byte) (*chain.Link, error) {
	status, err := repo.Status()
	subject := chain.Subject(raw)
	if err != nil || subject == "" {
		return nil, err
	}
	return chain.ReadLink(raw, subject, status.Holders["artifact"].Keys), nil
}

// KeptLinks returns the links that this machine has for an artifact, and that one of today's artifact keys has signed.
func KeptLinks(s *session.Session, digest manifest.Digest) ([]*chain.Link, error) {
	return readLinks(s, filepath.Join(s.Dirs.Links(), digest.Hex()), "", digest)
}

func readLinks(s *session.Session, dir, prefix string, digest manifest.Digest) (links []*chain.Link, err error) {
	entries, _ := os.ReadDir(dir) // most artifacts have none
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), prefix) || !strings.HasSuffix(entry.Name(), ".link") {
			continue
		}
		status, err := s.Repo.Status()
		if err != nil {
			return nil, err
		}
		raw, _ := s.ReadDocument(filepath.Join(dir, entry.Name())) // then it proves nothing
		if link := chain.ReadLink(raw, digest, status.Holders["artifact"].Keys); link != nil {
			links = append(links, link)
		}
	}
	return links, nil
}

// Rebuilds returns the evidence of the artifact keys that have rebuilt an artifact, and are not known to have built it.
func Rebuilds(s *session.Session, digest manifest.Digest) (evidence []manifest.Evidence, err error) {
	links, err := KeptLinks(s, digest)
	for _, link := range links {
		built := func(other *chain.Link) bool {
			return other.Step == chain.Build && keyring.ID(other.Signer) == keyring.ID(link.Signer)
		}
		if !slices.ContainsFunc(links, built) {
			evidence = append(evidence, RebuildEvidence(link))
		}
	}
	return evidence, err
}

// RebuildEvidence is what a rebuild's link proves.
func RebuildEvidence(link *chain.Link) manifest.Evidence {
	e := manifest.Evidence{Kind: manifest.Rebuilt, Signer: keyring.ID(link.Signer), Repository: link.Repository, Commit: link.Commit}
	if link.Fetched {
		e.PredicateType = chain.FetchedRebuild
	}
	return e
}

// DescribeEvidence says in one line who signed what.
func DescribeEvidence(e manifest.Evidence) string {
	line := "signed by " + e.Signer
	if e.Kind == manifest.Rebuilt {
		line = "rebuilt by " + e.Signer
	} else if e.PredicateType != "" {
		line = fmt.Sprintf("attested as %s by %s", e.PredicateType, e.Signer)
	}
	for _, part := range [][2]string{{" of ", e.Issuer}, {", from ", e.Repository}, {" at ", e.Commit}, {", built by ", e.Builder}} {
		if part[1] != "" && part[1] != e.Signer {
			line += part[0] + part[1]
		}
	}
	return line
}
