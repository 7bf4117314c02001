package ecosystem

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
	// Widen makes one index of an Indexer's, which has no body if nothing is approved, and a Registry's offer.
	// Where both have a version, what was approved stands.
	Widen(ask Ask, approved, offered Document) (Document, error)
}
