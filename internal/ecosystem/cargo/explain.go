package cargo

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/provgate/provgate/internal/ecosystem"
)

var told = []string{"cargo"}

// explain lists each omitted version as yanked, so cargo asks for it only if a lockfile or --precise names it.
// The index has no field for a reason. But cargo prints the yanked versions that would have fitted, so a
// second line has the reason as its build metadata.
func explain(ask ecosystem.Ask, index ecosystem.Document) (ecosystem.Document, error) {
	if !slices.Contains(told, ask.Tool) {
		return index, nil
	}
	if len(index.Body) == 0 {
		return index, ecosystem.Newest(index.Omitted, 1)[0].Reason
	}
	index.Body = slices.Clone(index.Body)
	for _, omitted := range index.Omitted {
		var entry map[string]any
		if err := json.Unmarshal([]byte(omitted.Listing), &entry, ecosystem.Lenient); err != nil {
			return index, err
		}
		entry["yanked"] = true
		release, _, _ := strings.Cut(omitted.Version, "+")
		note := map[string]any{
			"name": entry["name"], "vers": release + "+" + omitted.Hyphenated(), "cksum": entry["cksum"], "yanked": true,
			"deps": []any{}, "features": map[string]any{},
		}
		for _, fields := range []map[string]any{entry, note} {
			line, err := ecosystem.EncodePlan(fields)
			if err != nil {
				return index, err
			}
			index.Body = fmt.Appendf(index.Body, "%s\n", line)
		}
	}
	return index, nil
}
