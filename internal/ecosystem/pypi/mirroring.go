package pypi

import (
	"net/url"

	"github.com/go-json-experiment/json"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/upstream"
)

var stocking = ecosystem.Stocking{Divide: ecosystem.DivideConsulted, Widen: widen}

func widen(ask ecosystem.Ask, approvedIndex, offeredIndex ecosystem.Document) (ecosystem.Document, error) {
	if ask.File == releaseDocument {
		return ecosystem.Document{}, upstream.ErrNotFound // it has the source's addresses, and a mirror's clients use the page
	}
	var approved, offered page
	if err := json.Unmarshal(offeredIndex.Body, &offered, ecosystem.Lenient); err != nil {
		return ecosystem.Document{}, err
	}
	if len(approvedIndex.Body) > 0 {
		if err := json.Unmarshal(approvedIndex.Body, &approved, ecosystem.Lenient); err != nil {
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
		files = append(files, file)
	}
	return document(ask, files)
}
