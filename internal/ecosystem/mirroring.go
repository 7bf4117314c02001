package ecosystem

import "errors"

// A Divisible is an Ecosystem whose plans grow with their manifests. A mirror keeps each part once, however many plans have it.
type Divisible interface {
	// Divide returns small plans, of which Index makes the same as of the whole one.
	Divide(plan []byte) ([][]byte, error)
}

// DivideConsulted is Divide for an Index that reads nothing of a plan but the names that were looked up and not fetched.
func DivideConsulted(plan []byte) (parts [][]byte, err error) {
	transcript, err := DecodePlan[Transcript](plan)
	if err != nil {
		return nil, err
	}
	for _, name := range transcript.Consulted {
		part, err := EncodePlan(Transcript{Consulted: []string{name}})
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	return parts, nil
}

// A Widener is an Ecosystem for whose packages a mirror takes requests.
type Widener interface {
	// Widen returns one index of both kinds of version. Where both have a version, what was approved stands.
	Widen(Ask, Widening) (Document, error)
}

// A Widening is two answers to one ask.
type Widening struct {
	// Approved is the Indexer's, and has no body if nothing is approved. Offered is the Registry's.
	Approved, Offered Document
	// LastResort says that the client would have to wait for an offered version. So it should take an approved one if any fits.
	LastResort bool
}

// ErrNoVersion is a Widener's answer if neither has a version.
var ErrNoVersion = errors.New("no version of it can be had")
