package gomod

import (
	"slices"
	"strings"

	"golang.org/x/mod/semver"

	"github.com/provgate/provgate/internal/ecosystem"
)

var stocking = ecosystem.Stocking{Divide: divide, Widen: widen}

// divide gives each module's name a plan of its own.
func divide(raw []byte) ([][]byte, error) {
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

func widen(ask ecosystem.Ask, approved, offered ecosystem.Document) (ecosystem.Document, error) {
	if ask.File != listFile {
		return offered, nil
	}
	versions := strings.Fields(string(approved.Body) + "\n" + string(offered.Body))
	semver.Sort(versions)
	return plainText(strings.Join(slices.Compact(versions), "\n")), nil
}
