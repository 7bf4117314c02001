package ecosystem

// Stocking says how a mirror keeps an ecosystem's approvals, and adds to them.
type Stocking struct {
	// Divide, if set, returns small plans, of which Index makes the same as of the whole one.
	// A mirror keeps each once, however many manifests have it.
	Divide func(plan []byte) ([][]byte, error)
	// Widen makes one index of an Indexer's, which has no body if nothing is approved, and a Registry's offer.
	// Where both have a version, what was approved stands. If it is nil, a mirror takes no requests.
	Widen func(ask Ask, approved, offered Document) (Document, error)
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
