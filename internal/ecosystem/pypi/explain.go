package pypi

import (
	"mime"
	"net/http" //nolint:depguard // only for the names of statuses
	"net/url"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/provgate/provgate/internal/ecosystem"
)

var told = []string{"pip", "uv"}

// explain lists each omitted file as yanked (PEP 592). pip and uv take such a file only for an exact pin, and then ask for it.
func explain(ask ecosystem.Ask, index ecosystem.Document) (ecosystem.Document, error) {
	if ask.File != "" || !slices.Contains(told, ask.Tool) {
		return index, nil
	}
	var p page
	if err := json.Unmarshal(index.Body, &p, ecosystem.Lenient); err != nil {
		return index, err
	}
	if len(p.Files) == 0 {
		return index, ecosystem.Newest(index.Omitted, 1)[0].Reason
	}
	listed := map[string]bool{}
	for _, file := range p.Files {
		listed[versionOf(ask.Name, file.Name)] = true
	}
	// For an exact pin, uv would prefer a yanked wheel to an approved sdist of the same version.
	omitted := slices.DeleteFunc(slices.Clone(index.Omitted), func(o ecosystem.Omission) bool { return listed[o.Version] })
	for _, o := range omitted {
		file, err := yank(ask, o)
		if err != nil {
			return index, err
		}
		p.Files = append(p.Files, file)
	}
	if ask.Tool == "pip" && len(omitted) > 0 {
		p.Files = append(p.Files, noteForPip(ask, ecosystem.Newest(omitted, 1)[0]))
	}
	return document(ask, p.Files)
}

func yank(ask ecosystem.Ask, omitted ecosystem.Omission) (file listedFile, err error) {
	err = json.Unmarshal([]byte(omitted.Listing), &file, ecosystem.Lenient)
	if ask.Relocate {
		file.URL = ask.Base + "/" + ask.Name + "/" + url.PathEscape(file.Name)
	}
	file.Yanked = ecosystem.Telling(omitted.Reason)
	file.Metadata = nil // the request for the file itself is the one that counts
	file.Provenance = ""
	return file, err
}

// noteForPip returns a file that no Python can install. When a range fails, pip prints no reason for a yank,
// but it does print the Python that each skipped file requires.
func noteForPip(ask ecosystem.Ask, omitted ecosystem.Omission) listedFile {
	name := ask.Name + "-" + omitted.Version + ".zip"
	return listedFile{
		Name: name, URL: ask.Base + "/" + ask.Name + "/" + url.PathEscape(name), Hashes: map[string]string{},
		Python: "===" + omitted.Hyphenated(), Yanked: true,
	}
}

// refusal gets round two tools' silence on a page with status 403. uv blames the credentials, and shows a problem's
// details (RFC 9457) only for other statuses. pip says nothing of any failure, and does warn of a type that it cannot read.
func refusal(ask ecosystem.Ask, reason string) ecosystem.Refusal {
	switch {
	case ask.Kind == ecosystem.Index && ask.Tool == "uv":
		return ecosystem.Refusal{Status: http.StatusConflict, ContentType: ecosystem.ProblemJSON}
	case ask.Kind == ecosystem.Index && ask.Tool == "pip":
		return ecosystem.Refusal{Status: http.StatusOK, ContentType: mime.FormatMediaType("text/plain", map[string]string{"reason": reason})}
	}
	return ecosystem.Refusal{Status: http.StatusForbidden, ContentType: ecosystem.ProblemJSON}
}
