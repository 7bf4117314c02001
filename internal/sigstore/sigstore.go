// Package sigstore puts questions about signatures to sigstore-go and cosign, without importing them.
//
// Those libraries take longer to initialise than the rest of provgate together, and a warm run never needs them. So a
// program chooses where they are. It imports package library, and [Ask] is a function call. Or it hands [Carry] an
// executable that was built from package program, and Ask starts that when the first question comes. The same
// function answers either way. In a program that does neither, every question fails.
package sigstore

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/provgate/provgate/manifest"
)

// A Task is what a Question asks for.
type Task string

// Reading checks only that something is well formed, and needs no root. A layer must also be about the artifact.
const (
	ReadRoot     Task = "read root"
	ReadBundle   Task = "read bundle"
	ReadLayer    Task = "read layer"
	VerifyBundle Task = "verify bundle"
	VerifyLayer  Task = "verify layer"
)

// A Question holds all that its answer depends on. Whoever answers reads no file and asks no server.
type Question struct {
	Task Task
	// Signed is a bundle, or the content of a layer of a .sig or .att tag.
	Signed []byte
	// FromNpm lets a bundle carry a root certificate, as npm's early ones do. Only the leaf is ever used.
	FromNpm bool
	// These two are a layer's.
	MediaType   string
	Annotations map[string]string

	// Key, in PKIX form, must have signed. Without one, anybody's certificate will do.
	Key []byte
	// Root is a trusted root. Without one, the key is trusted for itself, and no log entry is looked at.
	Root []byte

	// The artifact is given by its content, or else by a digest.
	Content           io.Reader `json:"-"`
	Algorithm, Digest string
}

// A Verdict says how a Question came out.
type Verdict string

// Only Passed means that what was asked about holds.
const (
	Passed      Verdict = "passed"
	Refused     Verdict = "refused"
	OtherSigner Verdict = "other signer"
	OtherImage  Verdict = "other image"
	Failed      Verdict = "failed"
)

// An Answer is a verdict, with what was found if that is Passed.
type Answer struct {
	Verdict Verdict
	Reason  string

	// Logged and Keyed say whether a bundle has a log entry, and whether it names a key in place of a certificate.
	Logged, Keyed bool
	Envelope      *Envelope
	// Certified is what a verified certificate says.
	Certified manifest.Evidence
}

// An Envelope is the DSSE envelope of a bundle.
type Envelope struct {
	PayloadType string
	Payload     []byte
	Signatures  []Signature
}

// A Signature is one of an Envelope's.
type Signature struct {
	KeyID string
	Bytes []byte
}

// ErrUnanswered matches the error of a question that got no verdict, which says nothing about the signature.
var ErrUnanswered = errors.New("cannot check Sigstore's signatures")

// answerer is set while the program is initialised, and never again.
var answerer = func(context.Context, Question) (Answer, error) {
	return Answer{}, errors.New("this program was built without the libraries for that")
}

// Link has a function of this program answer. Call it from init.
func Link(answer func(Question) Answer) {
	answerer = func(_ context.Context, q Question) (Answer, error) { return answer(q), nil }
}

// Ask returns the answer to a question. It may be called concurrently.
func Ask(ctx context.Context, q Question) (Answer, error) {
	answer, err := answerer(ctx, q)
	if err != nil {
		return Answer{}, fmt.Errorf("%w: %w", ErrUnanswered, err)
	}
	return answer, nil
}
