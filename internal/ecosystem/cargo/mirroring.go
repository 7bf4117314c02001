package cargo

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/provgate/provgate/internal/ecosystem"
)

var stocking = ecosystem.Stocking{Divide: ecosystem.DivideConsulted, Widen: widen}

func widen(_ ecosystem.Ask, approved, offered ecosystem.Document) (ecosystem.Document, error) {
	document := ecosystem.Document{ContentType: ecosystem.PlainText}
	listed := map[string]bool{}
	for raw := range bytes.Lines(slices.Concat(approved.Body, offered.Body)) {
		var l line
		if err := json.Unmarshal(raw, &l, ecosystem.Lenient); err != nil {
			return document, err
		}
		if !listed[l.Version] {
			listed[l.Version] = true
			document.Body = append(document.Body, raw...)
		}
	}
	return document, nil
}
