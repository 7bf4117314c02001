// Package library answers the questions of package sigstore with sigstore-go and cosign. Importing it is all that a
// program has to do. No other package may import their verifiers, since that would slow every start of provgate.
package library

import (
	"bytes"
	"fmt"
	"sync"

	"github.com/sigstore/sigstore-go/pkg/fulcio/certificate"
	"github.com/sigstore/sigstore-go/pkg/root"

	"github.com/provgate/provgate/internal/sigstore"
	"github.com/provgate/provgate/manifest"
)

func init() { sigstore.Link(Answer) }

// Answer answers a question in this process.
func Answer(q sigstore.Question) sigstore.Answer {
	switch q.Task {
	case sigstore.ReadRoot:
		if _, err := parseRoot(q.Root); err != nil {
			return failed(err)
		}
		return sigstore.Answer{Verdict: sigstore.Passed}
	case sigstore.ReadBundle, sigstore.VerifyBundle:
		return aboutBundle(q)
	case sigstore.ReadLayer, sigstore.VerifyLayer:
		return aboutLayer(q)
	}
	return failed(fmt.Errorf("unknown task %q", q.Task))
}

func refused(format string, args ...any) sigstore.Answer {
	return sigstore.Answer{Verdict: sigstore.Refused, Reason: fmt.Sprintf(format, args...)}
}

func failed(err error) sigstore.Answer {
	return sigstore.Answer{Verdict: sigstore.Failed, Reason: err.Error()}
}

// lastRoot spares parsing, since nearly every question brings the root that the one before it did.
var lastRoot struct {
	sync.Mutex
	raw    []byte
	parsed *root.TrustedRoot
}

func parseRoot(raw []byte) (*root.TrustedRoot, error) {
	lastRoot.Lock()
	defer lastRoot.Unlock()
	if lastRoot.parsed != nil && bytes.Equal(raw, lastRoot.raw) {
		return lastRoot.parsed, nil
	}
	parsed, err := root.NewTrustedRootFromJSON(raw)
	if err != nil {
		return nil, err
	}
	lastRoot.raw = bytes.Clone(raw)
	lastRoot.parsed = parsed
	return parsed, nil
}

// evidenceOf reads the certificate, whose fields the identity provider vouches for, unlike a statement's.
func evidenceOf(c *certificate.Summary) manifest.Evidence {
	e := manifest.Evidence{
		Signer: c.SubjectAlternativeName, Issuer: c.Issuer,
		Repository: c.SourceRepositoryURI, Commit: c.SourceRepositoryDigest, Workflow: c.BuildConfigURI,
	}
	// Certificates from before spring 2023 have only GitHub's own fields.
	if e.Repository == "" && c.GithubWorkflowRepository != "" {
		e.Repository = "https://github.com/" + c.GithubWorkflowRepository
		e.Commit = c.GithubWorkflowSHA
		e.Workflow = c.SubjectAlternativeName
	}
	return e
}
