package gomod

import (
	"slices"
	"strings"

	"golang.org/x/mod/semver"

	"github.com/provgate/provgate/internal/ecosystem"
)

// Divide gives each module's name a plan of its own.
func (Ecosystem) Divide(raw []byte) ([][]byte, error) {
	whole, err := ecosystem.DecodePlan[plan](raw)
	if err != nil {
		return nil, err
	}
	parts, err := ecosystem.DivideConsulted(raw)
	if err != nil {
		return nil, err
	}
	for _, name := range whole.Modules {
		part, err := ecosystem.EncodePlan(plan{Modules: []string{name}})
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	return parts, nil
}

// Widen leaves a last resort out of the list. go asks for a version that it is told to use, whether or not that is listed.
func (Ecosystem) Widen(ask ecosystem.Ask, w ecosystem.Widening) (ecosystem.Document, error) {
	if w.LastResort {
		return w.Approved, nil
	}
	if ask.File != listFile {
		return w.Offered, nil
	}
	versions := strings.Fields(string(w.Approved.Body) + "\n" + string(w.Offered.Body))
	if len(versions) == 0 {
		return ecosystem.Document{}, ecosystem.ErrNoVersion
	}
	semver.Sort(versions)
	return plainText(strings.Join(slices.Compact(versions), "\n")), nil
}
