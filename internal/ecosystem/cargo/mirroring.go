package cargo

import (
	"bytes"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/provgate/provgate/internal/ecosystem"
)

// Divide implements ecosystem.Divisible.
func (Ecosystem) Divide(plan []byte) ([][]byte, error) { return ecosystem.DivideConsulted(plan) }

// Widen marks a last resort as yanked. cargo takes such a version only if Cargo.lock has it, or it is given with --precise.
func (Ecosystem) Widen(_ ecosystem.Ask, w ecosystem.Widening) (ecosystem.Document, error) {
	document := ecosystem.Document{ContentType: ecosystem.PlainText}
	listed := map[string]bool{}
	add := func(index []byte, yank bool) error {
		for raw := range bytes.Lines(index) {
			var fields map[string]jsontext.Value
			if err := json.Unmarshal(raw, &fields, ecosystem.Lenient); err != nil {
				return err
			}
			version := string(fields["vers"])
			if listed[version] {
				continue
			}
			listed[version] = true
			if yank {
				fields["yanked"] = jsontext.Value("true")
				raw, _ = ecosystem.EncodePlan(fields) // they have just been read
			}
			document.Body = fmt.Appendf(document.Body, "%s\n", bytes.TrimSpace(raw))
		}
		return nil
	}
	if err := add(w.Approved.Body, false); err != nil {
		return document, err
	}
	if err := add(w.Offered.Body, w.LastResort); err != nil {
		return document, err
	}
	if len(listed) == 0 {
		return document, ecosystem.ErrNoVersion
	}
	return document, nil
}
