package npm

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/provenance"
	"github.com/provgate/provgate/internal/upstream"
)

// A registry implements ecosystem.Registry.
type registry struct {
	ecosystem.Remote
	// offered holds the listings of each document that Offer has read, by source and name, so that Resolve need not fetch it again.
	offered *sync.Map
}

// listings are those of one name, by version.
type listings map[string]*ecosystem.Listing

// Registry implements ecosystem.Ecosystem.
func (Ecosystem) Registry(remote ecosystem.Remote) ecosystem.Registry {
	return registry{remote, &sync.Map{}}
}

func (registry) Pin(ask ecosystem.Ask) *ecosystem.Pin { return registryPin(ask.Name, ask.Version) }

func registryPin(name, version string) *ecosystem.Pin {
	return ecosystem.RegistryPin("npm", name, version, "")
}

// A release is one version in a packument.
type release struct {
	Scripts specs `json:"scripts"`
	Dist    dist  `json:"dist"`
	credits
	origin
}

type dist struct {
	Tarball      string                         `json:"tarball"`
	Integrity    string                         `json:"integrity"`
	Shasum       string                         `json:"shasum"`
	Signatures   []provenance.RegistrySignature `json:"signatures"`
	Attestations *struct{}                      `json:"attestations"`
	// origin is the release's, and is kept here for a rebuild.
	origin origin
}

// A packument is a registry's document on one name, cut down to some versions.
type packument struct {
	versions []member
	times    map[string]time.Time
	tags     specs
	// When only a withheld version fits, npm shows the reason.
	withheld []member
	reason   string
}

// fetchPackument streams the full document, the only one with publish times,
// and keeps just the wanted versions: it can run to tens of megabytes.
func (r registry) fetchPackument(ctx context.Context, source, name string, wanted func(version string) bool) (p packument, err error) {
	request := upstream.Request{
		URL: source + "/" + strings.Replace(name, "/", "%2f", 1), Limit: r.Policy.Limits.Document, Accept: upstream.JSON,
	}
	err = r.Client.Get(ctx, request, func(body io.Reader) error {
		p = packument{times: map[string]time.Time{}}
		dec := jsontext.NewDecoder(body, ecosystem.Lenient)
		byVersion := func(keep func(version string, value jsontext.Value)) error {
			return eachMember(dec, func(version string) error {
				value, err := dec.ReadValue()
				if err == nil && wanted(version) {
					keep(version, value)
				}
				return err
			})
		}
		err := eachMember(dec, func(key string) error {
			switch {
			case dec.PeekKind() != '{':
			case key == "versions":
				return byVersion(func(version string, value jsontext.Value) {
					p.versions = append(p.versions, member{version, value.Clone()})
				})
			case key == "time":
				return byVersion(func(version string, value jsontext.Value) {
					if when, err := time.Parse(`"`+time.RFC3339+`"`, string(value)); err == nil {
						p.times[version] = when.UTC()
					}
				})
			case key == "dist-tags":
				return json.UnmarshalDecode(dec, &p.tags)
			}
			return dec.SkipValue()
		})
		if err != nil {
			return fmt.Errorf("%s sent metadata that is not a packument: %w", source, err)
		}
		return nil
	})
	return p, err
}

// Resolve reads one packument for all the locked versions of a name.
func (r registry) Resolve(ctx context.Context, pins []*ecosystem.Pin) error {
	listed, err := r.listingsFor(ctx, pins)
	if err != nil {
		return err
	}
	for _, pin := range pins {
		if listed[pin.Version] == nil {
			continue
		}
		own := *listed[pin.Version]
		own.Aliases = slices.Clone(own.Aliases)
		own.Earlier = map[string]ecosystem.About{}
		for _, version := range pin.Earlier {
			if earlier := listed[version]; earlier != nil {
				own.Earlier[version] = earlier.About
			}
		}
		pin.Listed = &own
		if isCorepackHash(pin.Checksum) {
			own.Examine = func(tarball *os.File) error { return checkPinnedHash(pin, tarball) }
		}
		for _, alias := range pin.Aliases {
			if alias != pin.Listed.URL && !namesPackage(alias, pin.Name, pin.Version) {
				return problem.Refuse("the lockfile's address for %s: %s is not that package's", pin, alias).
					Hint("find out who changed the lockfile; %s has it at %s", pin.Source, pin.Listed.URL)
			}
		}
	}
	return nil
}

func (r registry) listingsFor(ctx context.Context, pins []*ecosystem.Pin) (listings, error) {
	stored, _ := r.offered.Load(pins[0].Source + " " + pins[0].Name)
	listed, _ := stored.(listings)
	if !slices.ContainsFunc(pins, func(pin *ecosystem.Pin) bool { return listed[pin.Version] == nil }) {
		return listed, nil
	}
	find := func(version string) int {
		return slices.IndexFunc(pins, func(pin *ecosystem.Pin) bool { return pin.Version == version })
	}
	wanted := func(version string) bool { return find(version) >= 0 || slices.Contains(pins[0].Earlier, version) }
	p, err := r.fetchPackument(ctx, pins[0].Source, pins[0].Name, wanted)
	if err != nil {
		return nil, err
	}
	listed = listings{}
	for _, version := range p.versions {
		if find(version.name) < 0 {
			listed[version.name] = &ecosystem.Listing{About: aboutIn(version.value)}
		} else if listed[version.name], err = p.listing(pins[find(version.name)], version.value); err != nil {
			return nil, err
		}
	}
	return listed, nil
}

func (p packument) listing(pin *ecosystem.Pin, raw jsontext.Value) (listing *ecosystem.Listing, err error) {
	var r release
	if err := json.Unmarshal(raw, &r, ecosystem.Lenient); err != nil {
		return nil, fmt.Errorf("%s describes %s in a form that npm does not: %w", pin.Source, pin, ecosystem.ExplainJSON(raw, err))
	}
	r.Dist.origin = r.origin
	listing = &ecosystem.Listing{Claims: r.Dist, About: r.about()}
	if listing.Digest, listing.SHA1, err = parseIntegrity(r.Dist.Integrity); err != nil {
		return nil, fmt.Errorf("%s lists %s, but %w", pin.Source, pin, err)
	}
	listing.SHA1 = cmp.Or(listing.SHA1, strings.ToLower(r.Dist.Shasum))
	listing.Published = p.times[pin.Version]
	listing.Scripts = (&packageJSON{Scripts: r.Scripts}).installScripts(false)

	// A mirror often repeats its upstream's addresses. Following them would leave the name's one source.
	listing.URL = ecosystem.WithoutCredentials(r.Dist.Tarball)
	onAnotherHost := ecosystem.Origin(listing.URL) != ecosystem.Origin(pin.Source)
	if listing.URL == "" || (onAnotherHost && namesPackage(listing.URL, pin.Name, pin.Version)) {
		listing.Aliases = []string{listing.URL}
		listing.Elsewhere = listing.URL
		listing.URL = tarballURL(pin.Source, pin.Name, pin.Version)
	}
	if !ecosystem.IsWeb(listing.URL) {
		return nil, problem.Refuse("%s: %s lists it at %s, which is no web address", pin, pin.Source, listing.URL)
	}
	return listing, nil
}

func tarballURL(source, name, version string) string {
	return source + "/" + name + "/-/" + name[strings.LastIndex(name, "/")+1:] + "-" + version + ".tgz"
}
