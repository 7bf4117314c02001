package pypi

import (
	"fmt"
	"html"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

// releaseDocument is the file at which Poetry asks PyPI about one version.
const releaseDocument = "json"

// Route reads /NAME/, and /NAME/VERSION/json. Files lie at the addresses that a page gives, and any other is unapproved.
func (Ecosystem) Route(_, requestPath string) ecosystem.Ask {
	parts := strings.Split(strings.Trim(requestPath, "/"), "/")
	name := normalize(parts[0])
	switch file := parts[len(parts)-1]; {
	case !validName(parts[0]):
	case len(parts) == 1:
		return ecosystem.Ask{Kind: ecosystem.Index, Name: name}
	case len(parts) == 3 && file == releaseDocument && validVersion(parts[1]):
		return ecosystem.Ask{Kind: ecosystem.Index, Name: name, Version: parts[1], File: releaseDocument}
	case versionOf(name, file) != "" && ecosystem.Only(file, "-_.+!"):
		return ecosystem.Ask{Kind: ecosystem.Artifact, Name: name, Version: versionOf(name, file), File: file}
	}
	return ecosystem.Ask{}
}

// Path implements ecosystem.Ecosystem.
func (Ecosystem) Path(p manifest.Package) string {
	return "/" + p.Name + "/" + p.File
}

// Index lists the approved files.
func (Ecosystem) Index(plans [][]byte) (ecosystem.Indexer, error) {
	return ecosystem.IndexApproved(plans, func(ask ecosystem.Ask, approved []manifest.Package) (ecosystem.Document, error) {
		files := make([]listedFile, len(approved))
		for i, p := range approved {
			if err := json.Unmarshal([]byte(p.Listing), &files[i]); err != nil {
				return ecosystem.Document{}, err
			}
			if ask.Relocate {
				p.URL = ask.Base + "/" + p.Name + "/" + url.PathEscape(p.File)
			}
			files[i].Name = p.File
			files[i].URL = p.URL
			files[i].Hashes = map[string]string{p.Digest.Algorithm(): p.Digest.Hex()}
		}
		return document(ask, files)
	})
}

func document(ask ecosystem.Ask, files []listedFile) (ecosystem.Document, error) {
	if ask.File == releaseDocument {
		return describeRelease(ask, files)
	}
	p := page{Name: ask.Name, Files: files}
	p.Meta.Version = "1.0"
	var versions []string
	for _, file := range files {
		versions = ecosystem.AppendNew(versions, versionOf(ask.Name, file.Name))
	}
	body, err := json.Marshal(struct {
		page     `json:",inline"`
		Versions []string `json:"versions"`
	}{p, versions}, ecosystem.Lenient)
	return ecosystem.Document{ContentType: simpleJSON, Body: body}, err
}

// Negotiate gives a project's page as HTML to a client that asks for that and not for JSON, such as pip before 22.2.
func (Ecosystem) Negotiate(d ecosystem.Document, accept string) ecosystem.Document {
	var p page
	wantsHTML := strings.Contains(accept, "html") && !strings.Contains(accept, "json")
	if !wantsHTML || d.ContentType != simpleJSON || json.Unmarshal(d.Body, &p, ecosystem.Lenient) != nil {
		return d
	}
	body := []byte("<!DOCTYPE html>\n<html><body>\n")
	for _, file := range p.Files {
		if sum := file.Hashes["sha256"]; sum != "" {
			file.URL += "#sha256=" + sum
		}
		body = fmt.Appendf(body, `<a href="%s"`, html.EscapeString(file.URL))
		if file.Python != "" {
			body = fmt.Appendf(body, ` data-requires-python="%s"`, html.EscapeString(file.Python))
		}
		if file.Yanked != nil && file.Yanked != false {
			body = append(body, ` data-yanked=""`...)
		}
		body = fmt.Appendf(body, ">%s</a>\n", html.EscapeString(file.Name))
	}
	return ecosystem.Document{ContentType: "text/html; charset=utf-8", Body: append(body, "</body></html>\n"...)}
}

// describeRelease lists no requirements, so that Poetry reads them from the files themselves.
func describeRelease(ask ecosystem.Ask, files []listedFile) (ecosystem.Document, error) {
	type object = map[string]any
	var urls []object
	info := object{"name": ask.Name, "version": ask.Version, "summary": "", "requires_dist": nil, "requires_python": nil, "yanked": false}
	for _, file := range files {
		if !sameVersion(versionOf(ask.Name, file.Name), ask.Version) {
			continue
		}
		kind := "sdist"
		info["requires_python"] = file.Python
		if isWheel(file.Name) {
			kind = "bdist_wheel"
		}
		urls = append(urls, object{
			"filename": file.Name, "url": file.URL, "digests": file.Hashes, "packagetype": kind, "yanked": false, "size": file.Size,
			"upload_time_iso_8601": file.Uploaded,
		})
	}
	if len(urls) == 0 {
		return ecosystem.Document{}, upstream.ErrNotFound
	}
	body, err := json.Marshal(object{"info": info, "urls": urls}, ecosystem.Lenient)
	return ecosystem.Document{ContentType: upstream.JSON, Body: body}, err
}

// pathOfFile takes the name from a distribution's file. A wheel's has no hyphen in it, and an sdist's version has none.
func pathOfFile(file string) string {
	end := strings.LastIndex(file, "-")
	if strings.Contains(file, ".whl") {
		end = strings.Index(file, "-")
	}
	if end < 0 || (Ecosystem{}).Route("", "/"+file[:end]+"/"+file).Kind != ecosystem.Artifact {
		return ""
	}
	return "/" + file[:end] + "/" + file
}

var mirrorClients = map[string]ecosystem.Settings{
	"pip": {
		Text:     "# shell\nexport PIP_INDEX_URL=\"{login}/pypi/simple\" PIP_DISABLE_PIP_VERSION_CHECK=1{insecure}\n",
		Insecure: " PIP_TRUSTED_HOST={host}",
	},
	"uv": {Text: `# shell. For a uv.lock that names another index, see uv-proxy, or install it with: uv export --frozen | uv pip sync -
export UV_DEFAULT_INDEX="{login}/pypi/simple"
`},
	"uv-proxy": {
		Text:  "# uv.toml\n{token}http-proxy = \"{login}\"\nhttps-proxy = \"{login}\"\n",
		Token: "# uv reads no variable here, so write the token itself.\n",
	},
}
