package maven

import (
	"context"
	"encoding/xml"
	"errors"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/provenance"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

// A registry implements ecosystem.Registry.
type registry struct {
	ecosystem.Remote
	// demanded has the digests in Gradle's verification metadata.
	demanded  func() map[string]string
	described ecosystem.Memo[metadata] // by address
}

// Registry implements ecosystem.Ecosystem.
func (Ecosystem) Registry(remote ecosystem.Remote) ecosystem.Registry {
	return &registry{Remote: remote, demanded: sync.OnceValue(func() map[string]string {
		data, _ := ecosystem.ReadProjectFile(remote.Dir, verificationFile, remote.Policy.Limits.Document)
		digests, _ := parseVerification(data) // Read reports a file that is wrong
		return digests
	})}
}

func pinOf(ask ecosystem.Ask) *ecosystem.Pin {
	pin := ecosystem.RegistryPin("maven", ask.Name, ask.Version, ask.File, "file_name", ask.File)
	if rest, regular := strings.CutPrefix(ask.File, path.Base(ask.Name)+"-"+ask.Version); regular {
		classifier, kind, _ := strings.Cut(rest, ".")
		pin.PURL = ecosystem.PURL("maven", ask.Name, ask.Version, "classifier", strings.TrimPrefix(classifier, "-"), "type", kind)
	}
	return pin
}

func (r *registry) Pin(ask ecosystem.Ask) *ecosystem.Pin {
	pin := pinOf(ask)
	pin.Foreign = true
	pin.Digest, _ = manifest.ParseDigest(r.demanded()[ask.Key()]) // most files have none
	return pin
}

// unpublishable keeps the name of a snapshot, which is somebody's own, from the public repository.
func (r *registry) unpublishable(source, version string) bool {
	return source == r.Config.Public && strings.HasSuffix(version, "-SNAPSHOT")
}

// Resolve asks at once for all that lies beside a file: Maven fetches one POM after another.
func (r *registry) Resolve(ctx context.Context, pins []*ecosystem.Pin) error {
	for _, pin := range pins {
		if r.unpublishable(pin.Source, pin.Version) {
			continue
		}
		if err := r.checkClaims(pin.Name, pin.Source); err != nil {
			return err
		}
		listing := &ecosystem.Listing{Package: manifest.Package{URL: pin.Source + "/" + pathOf(pin.Name, pin.Version, pin.File)}}
		var reply upstream.Reply
		var sum, bundle []byte
		var beside errgroup.Group
		for ending, into := range map[string]*[]byte{".sha1": &sum, ".sigstore.json": &bundle} {
			beside.Go(func() (err error) {
				*into, err = r.Document(ctx, listing.URL+ending)
				return ecosystem.IgnoreMissing(err)
			})
		}
		_, err := r.Client.Bytes(ctx, upstream.Request{URL: listing.URL, Limit: r.Policy.Limits.Artifact, Head: true, Reply: &reply})
		besideErr := beside.Wait()
		if errors.Is(err, upstream.ErrNotFound) {
			continue
		} else if err != nil || besideErr != nil {
			return errors.Join(err, besideErr)
		}
		// A file with a Last-Modified is dated when it is downloaded.
		if reply.Modified.IsZero() || r.Policy.Approval.IgnoresLastModified {
			listing.Published = r.lastUpdated(ctx, pin)
		}
		if fields := strings.Fields(strings.ToLower(string(sum))); len(fields) > 0 && len(fields[0]) == 40 {
			listing.SHA1 = fields[0]
		}
		isPOM := strings.HasSuffix(pin.File, ".pom")
		if len(bundle) > 0 || isPOM {
			listing.Examine = func(blob *os.File) (err error) {
				if isPOM {
					listing.About = aboutIn(blob)
				}
				if len(bundle) == 0 {
					return nil
				}
				if listing.Claims, err = r.Verifier.Attestation(ctx, bundle, provenance.Artifact{Content: blob}); err != nil {
					return problem.Fail("%s: %w", pin, err)
				}
				return nil
			}
		}
		pin.Listed = listing
	}
	return nil
}

// metadata is a repository's document on one name.
type metadata struct {
	XMLName  xml.Name `xml:"metadata"`
	Group    string   `xml:"groupId,omitempty"`
	Artifact string   `xml:"artifactId,omitempty"`
	Latest   string   `xml:"versioning>latest,omitempty"`
	Release  string   `xml:"versioning>release,omitempty"`
	Versions []string `xml:"versioning>versions>version"`
	Updated  string   `xml:"versioning>lastUpdated,omitempty"`
}

func parseMetadata(body []byte) (listed metadata, err error) {
	err = decodeXML(body, &listed)
	listed.Latest = strings.TrimSpace(listed.Latest)
	listed.Release = strings.TrimSpace(listed.Release)
	for i, version := range listed.Versions {
		listed.Versions[i] = strings.TrimSpace(version)
	}
	return listed, err
}

// without writes the document anew, since XML has too many spellings of a version to cut it out of the text.
func (m metadata) without(withheld map[string]error) ([]byte, error) {
	m.Versions = slices.DeleteFunc(slices.Clone(m.Versions), func(version string) bool { return withheld[version] != nil })
	for _, version := range []*string{&m.Latest, &m.Release} {
		if withheld[*version] != nil {
			*version = ""
		}
	}
	return xml.Marshal(m)
}

// lastUpdated is when a name last had a release, which is the latest that any of its files can date from. It is zero if that is not known.
func (r *registry) lastUpdated(ctx context.Context, pin *ecosystem.Pin) time.Time {
	address := pin.Source + "/" + pathOf(pin.Name, "", metadataFile)
	listed, err := r.described.Do(address, func() (metadata, error) {
		body, err := r.Document(context.WithoutCancel(ctx), address)
		if err != nil {
			return metadata{}, err
		}
		return parseMetadata(body)
	})
	if err != nil || !slices.Contains(listed.Versions, pin.Version) {
		return time.Time{}
	}
	updated, _ := time.Parse("20060102150405", listed.Updated)
	return updated
}

// Attest reports the Sigstore bundle that was checked against the bytes. One from a person's account ties a file to no source.
func (*registry) Attest(_ context.Context, pin *ecosystem.Pin) ([]manifest.Evidence, error) {
	result, signed := pin.Listed.Claims.(*provenance.Result)
	if !signed || result.Repository == "" {
		return nil, nil
	}
	result.Kind = manifest.Attested
	return []manifest.Evidence{result.Evidence}, result.CheckRepository()
}

// Offer hides revoked versions. Metadata dates none, so one that is too young is refused when it is fetched.
func (r *registry) Offer(ctx context.Context, source string, ask ecosystem.Ask, judge ecosystem.Judge) (*ecosystem.Offer, error) {
	if r.unpublishable(source, ask.Version) {
		return nil, upstream.ErrNotFound
	}
	if err := r.checkClaims(ask.Name, source); err != nil {
		return nil, err
	}
	body, err := r.Document(ctx, source+"/"+pathOf(ask.Name, ask.Version, metadataFile))
	if err != nil {
		return nil, err
	}
	listed, err := parseMetadata(body)
	if err != nil {
		return nil, problem.Fail("%s sent no metadata for %s: %w", source, ask.Name, err)
	}
	offer := &ecosystem.Offer{Withheld: map[string]error{}}
	for _, version := range listed.Versions {
		if offer.Latest == "" || policy.CompareVersions("maven", version, offer.Latest) > 0 {
			offer.Latest = version
		}
		if err := judge(manifest.Package{PURL: ecosystem.PURL("maven", ask.Name, version), Name: ask.Name, Version: version,
			Source: source}); err != nil {
			offer.Withheld[version] = err
		}
	}
	if len(offer.Withheld) > 0 {
		body, err = listed.without(offer.Withheld)
	}
	offer.Document = xmlDocument(body)
	return offer, err
}

func (*registry) Recorded(pins []*ecosystem.Pin, transcript ecosystem.Transcript) ([]byte, error) {
	p := plan{Transcript: transcript, Paths: map[string]string{}}
	for _, pin := range pins {
		p.Paths[pin.PURL] = pathOf(pin.Name, pin.Version, pin.File)
	}
	return ecosystem.EncodePlan(p)
}

// Cites implements ecosystem.Citing. It passes over a POM that it cannot read, and names that depend on other properties than the group.
func (*registry) Cites(pin *ecosystem.Pin, content io.Reader) (names []string) {
	if path.Ext(pin.File) != ".pom" {
		return nil
	}
	var p pom
	data, err := io.ReadAll(content)
	if err != nil || decodeXML(data, &p) != nil {
		return nil
	}
	for _, d := range slices.Concat(p.Dependencies, p.Managed) {
		group := strings.ReplaceAll(strings.TrimSpace(d.Group), "${project.groupId}", path.Dir(pin.Name))
		names = append(names, group+"/"+strings.TrimSpace(d.Artifact))
	}
	return names
}

// AskFor implements ecosystem.Transcribed.
func (*registry) AskFor(key string) ecosystem.Ask {
	group, rest, _ := strings.Cut(key, "/")
	return Ecosystem{}.Route("", "/"+strings.ReplaceAll(group, ".", "/")+"/"+rest)
}
