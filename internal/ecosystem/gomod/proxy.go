package gomod

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"golang.org/x/mod/module"
	"golang.org/x/mod/semver"
	"golang.org/x/mod/sumdb/dirhash"
	modzip "golang.org/x/mod/zip"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

// The documents about a module.
const (
	listFile   = "list"
	infoFile   = "info"
	latestFile = "latest"
)

// Route reads the module proxy protocol.
func (Ecosystem) Route(_, requestPath string) ecosystem.Ask {
	escapedName, file, _ := strings.Cut(requestPath[1:], "/@")
	name, err := module.UnescapePath(escapedName)
	file = strings.TrimPrefix(file, "v/")
	if err != nil {
		return ecosystem.Ask{}
	}
	if file == listFile || file == latestFile {
		return ecosystem.Ask{Kind: ecosystem.Index, Name: name, File: file}
	}
	version, err := module.UnescapeVersion(strings.TrimSuffix(file, path.Ext(file)))
	switch ask := (ecosystem.Ask{Kind: ecosystem.Artifact, Name: name, Version: version}); {
	case err != nil:
	case path.Ext(file) == ".info":
		ask.Kind = ecosystem.Index
		ask.File = infoFile
		return ask
	case module.Check(name, version) != nil:
	case path.Ext(file) == ".mod":
		ask.File = modFile
		return ask
	case path.Ext(file) == ".zip":
		return ask
	}
	return ecosystem.Ask{}
}

// Path implements ecosystem.Ecosystem.
func (Ecosystem) Path(p manifest.Package) string {
	return "/" + proxyPath(p.Name, p.Version, cmp.Or(path.Ext(p.File), ".zip"))
}

// Index answers "not found" for the paths above and below an approved module. To find a
// package, go asks about every prefix of its path, and gives up if any of them is refused.
func (Ecosystem) Index(plans [][]byte) (ecosystem.Indexer, error) {
	var known plan
	for _, raw := range plans {
		p, err := ecosystem.DecodePlan[plan](raw)
		if err != nil {
			return nil, err
		}
		known.Modules = append(known.Modules, p.Modules...)
		known.Consulted = append(known.Consulted, p.Consulted...)
	}
	return func(ask ecosystem.Ask, approved []manifest.Package) (ecosystem.Document, error) {
		related := func(name string) bool {
			return strings.HasPrefix(name, ask.Name+"/") || strings.HasPrefix(ask.Name, name+"/")
		}
		switch {
		case len(approved) > 0:
			return describe(ask, approved)
		case !strings.Contains(ask.Name, "/") || slices.Contains(known.Consulted, ask.Name) || slices.ContainsFunc(known.Modules, related):
			return ecosystem.Document{}, upstream.ErrNotFound
		}
		return ecosystem.Document{}, ecosystem.ErrUnknownName
	}, nil
}

func describe(ask ecosystem.Ask, approved []manifest.Package) (ecosystem.Document, error) {
	approved = slices.SortedFunc(slices.Values(approved), func(a, b manifest.Package) int {
		return cmp.Or(semver.Compare(a.Version, b.Version), a.Published.Compare(b.Published))
	})
	var found info
	var versions []string
	for _, p := range approved {
		if ask.File == latestFile || p.Version == ask.Version {
			found = info{p.Version, p.Published}
		}
		if !module.IsPseudoVersion(p.Version) {
			versions = append(versions, p.Version)
		}
	}
	if ask.File == listFile {
		return plainText(strings.Join(slices.Compact(versions), "\n")), nil
	}
	if found.Version == "" {
		return ecosystem.Document{}, ecosystem.ErrUnknownName
	}
	body, err := json.Marshal(found)
	return plainText(string(body)), err
}

func plainText(body string) ecosystem.Document {
	return ecosystem.Document{ContentType: ecosystem.PlainText, Body: []byte(body)}
}

// A registry implements ecosystem.Registry.
type registry struct {
	ecosystem.Remote
	databases ecosystem.Memo[*database] // one for toolchains and one for the rest; the first pin's source decides it
}

// Registry implements ecosystem.Ecosystem.
func (Ecosystem) Registry(remote ecosystem.Remote) ecosystem.Registry {
	return &registry{Remote: remote}
}

func (*registry) Pin(ask ecosystem.Ask) *ecosystem.Pin {
	return newPin(ask.Name, ask.Version, ask.File)
}

func (r *registry) info(ctx context.Context, address string) (found info, body []byte, err error) {
	if body, err = r.Document(ctx, address); err == nil && json.Unmarshal(body, &found, ecosystem.Lenient) != nil {
		err = errors.New("its source sent no description of a version")
	}
	return found, body, err
}

// Resolve dates a version by its commit, which is all that a proxy knows.
func (r *registry) Resolve(ctx context.Context, pins []*ecosystem.Pin) error {
	absent := map[string]bool{}
	for _, pin := range pins {
		base := pin.Source + "/" + proxyPath(pin.Name, pin.Version, "")
		listing := &ecosystem.Listing{
			Package: manifest.Package{URL: base + ".mod"}, Examine: func(blob *os.File) error { return examine(pin, blob) },
		}
		if !pin.Metadata {
			found, _, err := r.info(ctx, base+".info")
			if err != nil && pin.Source == upstream.Direct {
				return problem.Fail("%v", err) // its repository's own words say more than "not found"
			}
			if errors.Is(err, upstream.ErrNotFound) && isVendored(r.Dir, pin) {
				return onlyVendored(pin)
			}
			absent[pin.Version] = err != nil
			if ecosystem.IgnoreMissing(err) != nil {
				return err
			}
			listing.URL = base + ".zip"
			listing.Published = found.Time.UTC()
		}
		pin.Listed = listing
	}
	// A go.mod is not asked about, so it shares the answer for its zip.
	for _, pin := range pins {
		if absent[pin.Version] {
			pin.Listed = nil
		}
	}
	return nil
}

// examine holds an artifact to go.sum's hash, which is over its files.
func examine(pin *ecosystem.Pin, blob *os.File) (err error) {
	var sum string
	if pin.Metadata {
		sum, err = dirhash.Hash1([]string{modFile}, func(string) (io.ReadCloser, error) { return io.NopCloser(blob), nil })
	} else if _, err = modzip.CheckZip(module.Version{Path: pin.Name, Version: pin.Version}, blob.Name()); err == nil {
		sum, err = dirhash.HashZip(blob.Name(), dirhash.Hash1)
	}
	if err != nil {
		return problem.Refuse("%s: its archive is no module's (%.300v)", pin, err)
	}
	if pin.Checksum = cmp.Or(pin.Checksum, sum); pin.Checksum != sum {
		return problem.Refuse("%s: go.sum pins %s, but its source, %s, has %s", pin, pin.Checksum, pin.Source, sum).
			Hint("find out who changed go.sum, or why the source changed")
	}
	return nil
}

// Offer takes a denial for "not found": some proxies answer so for the prefixes of a path, which are no modules.
func (r *registry) Offer(ctx context.Context, source string, ask ecosystem.Ask, judge ecosystem.Judge) (*ecosystem.Offer, error) {
	offer, err := r.offer(ctx, source, ask, judge)
	if errors.Is(err, upstream.ErrDenied) {
		return nil, fmt.Errorf("%w: %w", upstream.ErrNotFound, err)
	}
	return offer, err
}

// offer dates only the newest versions, down to the first that is acceptable: each takes a request.
func (r *registry) offer(ctx context.Context, source string, ask ecosystem.Ask, judge ecosystem.Judge) (*ecosystem.Offer, error) {
	name, _ := escaped(ask.Name, "")
	if ask.File != listFile {
		address := source + "/" + name + "/@latest"
		if ask.File == infoFile {
			address = source + "/" + proxyPath(ask.Name, ask.Version, ".info")
		}
		// What may not be used is refused at its zip: go also asks about versions that it only reads the go.mod of.
		_, body, err := r.info(ctx, address)
		return &ecosystem.Offer{Document: plainText(string(body))}, err
	}
	body, err := r.Document(ctx, source+"/"+name+"/@v/list")
	if err != nil {
		return nil, err
	}
	versions := slices.DeleteFunc(strings.Fields(string(body)), func(version string) bool { return !semver.IsValid(version) })
	semver.Sort(versions)
	offer := &ecosystem.Offer{Withheld: map[string]error{}}
	dating := source != upstream.Direct
	var kept []string
	for _, version := range slices.Backward(versions) {
		var found info
		offer.Latest = cmp.Or(offer.Latest, version)
		if dating {
			if found, _, err = r.info(ctx, source+"/"+proxyPath(ask.Name, version, ".info")); ecosystem.IgnoreMissing(err) != nil {
				return nil, err
			}
		}
		pin := newPin(ask.Name, version, "")
		pin.Source = source
		pin.Published = found.Time
		if err := judge(pin.Package); err != nil {
			offer.Withheld[version] = err
			continue
		}
		kept = append(kept, version)
		dating = dating && semver.Prerelease(version) != ""
	}
	offer.Document = plainText(strings.Join(kept, "\n"))
	return offer, nil
}

func (*registry) Recorded(pins []*ecosystem.Pin, transcript ecosystem.Transcript) ([]byte, error) {
	return ecosystem.EncodePlan(planOf(pins, transcript.Consulted))
}
