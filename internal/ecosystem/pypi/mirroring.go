package pypi

import (
	"net/url"

	"github.com/go-json-experiment/json"

	"github.com/provgate/provgate/internal/ecosystem"
)

// Divide implements ecosystem.Divisible.
func (Ecosystem) Divide(plan []byte) ([][]byte, error) { return ecosystem.DivideConsulted(plan) }

// Widen marks a last resort as yanked. pip and uv take such a file only for a requirement that pins its version.
func (Ecosystem) Widen(ask ecosystem.Ask, w ecosystem.Widening) (ecosystem.Document, error) {
	if ask.File == releaseDocument {
		return ecosystem.Document{}, ecosystem.ErrNoVersion // it has the source's addresses, and a mirror's clients use the page
	}
	var approved, offered page
	if err := json.Unmarshal(w.Offered.Body, &offered, ecosystem.Lenient); err != nil {
		return ecosystem.Document{}, err
	}
	if len(w.Approved.Body) > 0 {
		if err := json.Unmarshal(w.Approved.Body, &approved, ecosystem.Lenient); err != nil {
			return ecosystem.Document{}, err
		}
	}
	isApproved := map[string]bool{}
	for _, file := range approved.Files {
		isApproved[file.Name] = true
	}
	files := approved.Files
	for _, file := range offered.Files {
		if isApproved[file.Name] {
			continue
		}
		if ask.Relocate {
			file.URL = ask.Base + "/" + ask.Name + "/" + url.PathEscape(file.Name)
		}
		// A mirror hands out neither, since no approval pins them.
		file.Metadata = nil
		file.Provenance = ""
		if w.LastResort {
			file.Yanked = "provgate: this file is not approved yet"
		}
		files = append(files, file)
	}
	if len(files) == 0 {
		return ecosystem.Document{}, ecosystem.ErrNoVersion
	}
	return document(ask, files)
}
