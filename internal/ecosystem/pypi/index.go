package pypi

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/net/html"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

const simpleJSON = "application/vnd.pypi.simple.v1+json"

// A listedFile is one file on a project's page, as PEP 691 has it.
type listedFile struct {
	Name       string            `json:"filename"`
	URL        string            `json:"url"`
	Hashes     map[string]string `json:"hashes"`
	Python     string            `json:"requires-python,omitzero"`
	Size       int64             `json:"size,omitzero"`
	Uploaded   string            `json:"upload-time,omitzero"`
	Yanked     any               `json:"yanked,omitzero"`
	Metadata   any               `json:"core-metadata,omitzero"`
	Provenance string            `json:"provenance,omitzero"`
}

type page struct {
	Meta struct {
		Version string `json:"api-version"`
	} `json:"meta"`
	Name  string       `json:"name"`
	Files []listedFile `json:"files"`
}

// A registry implements ecosystem.Registry.
type registry struct {
	ecosystem.Remote
	// offered keeps the pages that a recorded command has seen, since it will come back for their files.
	offered sync.Map
}

// Registry implements ecosystem.Ecosystem.
func (Ecosystem) Registry(remote ecosystem.Remote) ecosystem.Registry {
	return &registry{Remote: remote}
}

func (r *registry) files(ctx context.Context, source, name string) ([]listedFile, error) {
	address := source + "/" + name + "/"
	if files, seen := r.offered.Load(address); seen {
		return files.([]listedFile), nil
	}
	var reply upstream.Reply
	body, err := r.Client.Bytes(ctx,
		upstream.Request{URL: address, Limit: r.Policy.Limits.Document, Accept: simpleJSON + ", text/html;q=0.1", Reply: &reply})
	if err != nil {
		return nil, err
	}
	var p page
	if !bytes.HasPrefix(bytes.TrimSpace(body), []byte("{")) {
		p.Files = linksOf(body)
	} else if err := json.Unmarshal(body, &p, ecosystem.Lenient); err != nil {
		return nil, fmt.Errorf("%s sent a page that is no simple index: %w", source, ecosystem.ExplainJSON(body, err))
	}
	absolute := func(reference string) string {
		resolved, err := reply.URL.Parse(reference)
		if err != nil || reference == "" || !strings.HasPrefix(resolved.Scheme, "http") {
			return ""
		}
		resolved.Fragment = ""
		resolved.User = nil
		return resolved.String()
	}
	for i := range p.Files {
		p.Files[i].URL = absolute(p.Files[i].URL)
		p.Files[i].Provenance = absolute(p.Files[i].Provenance)
	}
	return slices.DeleteFunc(p.Files, func(f listedFile) bool { return f.URL == "" || strings.Contains(f.Name, "/") }), nil
}

// linksOf reads PEP 503's form of a page.
func linksOf(body []byte) (files []listedFile) {
	for tokens := html.NewTokenizer(bytes.NewReader(body)); tokens.Next() != html.ErrorToken; {
		token := tokens.Token()
		if token.Type != html.StartTagToken || token.Data != "a" {
			continue
		}
		attributes := map[string]string{}
		for _, attribute := range token.Attr {
			attributes[attribute.Key] = attribute.Val
		}
		file := listedFile{
			Name: baseOf(attributes["href"]), URL: attributes["href"], Hashes: map[string]string{},
			Python: attributes["data-requires-python"], Uploaded: attributes["data-upload-time"], Provenance: attributes["data-provenance"],
		}
		if link, err := url.Parse(file.URL); err == nil {
			if algorithm, sum, found := strings.Cut(link.Fragment, "="); found {
				file.Hashes[algorithm] = sum
			}
		}
		if reason, yanked := attributes["data-yanked"]; yanked {
			file.Yanked = cmp.Or(reason, "yanked")
		}
		files = append(files, file)
	}
	return files
}

func (f listedFile) digest() manifest.Digest {
	digest, _ := manifest.ParseDigest("sha256:" + f.Hashes["sha256"]) // without one, the bytes are hashed
	return digest
}

func (f listedFile) published() time.Time {
	published, _ := time.Parse(time.RFC3339, f.Uploaded) // without one, the clock starts when it is first seen
	return published.UTC()
}

// claims are a file's entry and, for a pin that stands for a whole release, the release's other files.
type claims struct {
	listedFile
	others []listedFile
}

func (*registry) Pin(ask ecosystem.Ask) *ecosystem.Pin {
	return filePin(ask.Name, ask.Version, ask.File, "")
}

// Resolve finds each pin's file by its name or, failing one, by its digest.
func (r *registry) Resolve(ctx context.Context, pins []*ecosystem.Pin) error {
	files, err := r.files(ctx, pins[0].Source, pins[0].Name)
	if err != nil {
		return err
	}
	byVersion := map[string][]listedFile{}
	for _, pin := range pins {
		release, known := byVersion[pin.Version]
		if !known {
			release = slices.DeleteFunc(slices.Clone(files), func(f listedFile) bool {
				version := versionOf(pin.Name, f.Name)
				return !sameVersion(publicPart(version), publicPart(pin.Version)) && !strings.HasPrefix(version, pin.Version+".win")
			})
			byVersion[pin.Version] = release
		}
		at := slices.IndexFunc(release, func(f listedFile) bool {
			return f.Name == pin.File || (pin.File == "" && (pin.Digest == "" || pin.Digest == f.digest()))
		})
		if at < 0 {
			continue
		}
		found := claims{listedFile: release[at]}
		if pin.File == "" && pin.Digest == "" {
			found.others = release[at+1:]
		}
		for _, alias := range pin.Aliases {
			if baseOf(alias) != found.Name {
				return problem.Refuse("the lockfile's address for %s: %s is not that file's", pin, alias).Hint("find out who changed the lockfile")
			}
		}
		nameFile(pin, found.Name)
		kept, _ := json.Marshal(listedFile{Python: found.Python, Size: found.Size, Uploaded: found.Uploaded}) // plain values
		pin.Listed = &ecosystem.Listing{
			Claims: found, Package: manifest.Package{URL: found.URL, Digest: found.digest(), Published: found.published(), Listing: string(kept)},
		}
	}
	return nil
}

func (r *registry) Offer(ctx context.Context, source string, ask ecosystem.Ask, judge ecosystem.Judge) (*ecosystem.Offer, error) {
	files, err := r.files(ctx, source, ask.Name)
	if err != nil {
		return nil, err
	}
	r.offered.Store(source+"/"+ask.Name+"/", files)
	if at := slices.IndexFunc(files, func(f listedFile) bool { return f.Name+".metadata" == ask.File }); at >= 0 {
		body, err := r.Document(ctx, files[at].URL+".metadata")
		return &ecosystem.Offer{Document: ecosystem.Document{ContentType: ecosystem.PlainText, Body: body}}, err
	}
	offer := &ecosystem.Offer{Withheld: map[string]error{}, Addresses: map[string]ecosystem.Ask{}}
	var kept []listedFile
	for _, file := range files {
		version := versionOf(ask.Name, file.Name)
		if version == "" {
			continue
		}
		pin := filePin(ask.Name, version, file.Name, file.digest())
		pin.Source = source
		pin.Published = file.published()
		if offer.Latest == "" || policy.CompareVersions("pypi", version, offer.Latest) > 0 {
			offer.Latest = version
		}
		if err := judge(pin.Package); err != nil {
			entry, _ := json.Marshal(file, ecosystem.Lenient) // it was read from JSON or from text
			pin.Listing = string(entry)
			pin.URL = file.URL
			offer.Omit(pin.Package, err)
			continue
		}
		kept = append(kept, file)
		offer.Addresses[file.URL] = ecosystem.Ask{Kind: ecosystem.Artifact, Name: ask.Name, Version: version, File: file.Name}
		offer.Addresses[file.URL+".metadata"] = ecosystem.Ask{Kind: ecosystem.Index, Name: ask.Name, File: file.Name + ".metadata"}
	}
	index, err := document(ask, kept)
	offer.ContentType = index.ContentType
	offer.Body = index.Body
	return offer, err
}
