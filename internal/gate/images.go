package gate

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/provgate/provgate/internal/oci"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

// Images is the pull side of a registry that has only the approved images.
type Images struct {
	repositories map[string]*repository // by full name
	withdrawn    map[string]error       // by reference
	check        func(*manifest.Verified, manifest.Package) error
}

type repository struct {
	files     map[manifest.Digest]imageFile
	tags      map[string]imageFile
	referrers map[manifest.Digest][]oci.Referrer
}

type imageFile struct {
	approvedPackage
	listed oci.File
}

// NewImages indexes the manifests of images, and why others that were approved are refused. check is asked again at each request.
func NewImages(approvals []Stock, withdrawn map[string]error, check func(*manifest.Verified, manifest.Package) error) (*Images, error) {
	images := &Images{map[string]*repository{}, withdrawn, check}
	for reference := range withdrawn {
		parsed, _ := oci.ParseReference(reference) // a malformed one matches nothing
		images.repository(parsed.Repository)
	}
	// The latest approval has the most signatures.
	slices.SortFunc(approvals, func(a, b Stock) int { return a.Manifest.Summary().Created.Compare(b.Manifest.Summary().Created) })
	for _, approval := range approvals {
		reference, referenceErr := oci.ParseReference(approval.Manifest.Summary().Name)
		files, plan, err := oci.Contents(approval.Manifest)
		if err := errors.Join(referenceErr, err); err != nil {
			return nil, err
		}
		r := images.repository(reference.Repository)
		for digest, p := range files {
			r.files[digest] = imageFile{approvedPackage{p, approval}, plan.Files[digest]}
		}
		for tag, digest := range plan.Signatures {
			r.tags[tag] = r.files[digest]
		}
		r.referrers[plan.Signed] = plan.Referrers
		if reference.Tag != "" {
			r.tags[reference.Tag] = r.files[plan.Image]
		}
	}
	return images, nil
}

func (i *Images) repository(name string) *repository {
	if i.repositories[name] == nil {
		i.repositories[name] = &repository{map[manifest.Digest]imageFile{}, map[string]imageFile{}, map[manifest.Digest][]oci.Referrer{}}
	}
	return i.repositories[name]
}

// IsImagePath reports whether a path belongs to the distribution API.
func IsImagePath(path string) bool { return path == "/v2" || strings.HasPrefix(path, "/v2/") }

// usualHost knows the further name at which Docker's and Podman's clients reach the default registry.
func usualHost(host string) string {
	if host == strings.Replace(name.DefaultRegistry, "index", "registry-1", 1) {
		return name.DefaultRegistry
	}
	return host
}

var imageKinds = []string{"manifests", "blobs", "referrers", "tags"}

// fullName spells a repository as approvals do.
func fullName(host, path string) string {
	parsed, _ := name.NewRepository(usualHost(host) + "/" + path) // a malformed one matches nothing
	return parsed.Name()
}

// Mirrored returns the full name of the repository that a mirror's client means, or what it asked for if there is not exactly one.
func (i *Images) Mirrored(r *http.Request) string {
	path, _, _, _ := upstream.SplitImagePath(r.URL.Path)
	if host := r.URL.Query().Get("ns"); host != "" {
		return fullName(host, path)
	}
	host, rest, _ := strings.Cut(path, "/")
	if whole := fullName(strings.Replace(host, "_", ":", 1), rest); strings.ContainsAny(host, "._") && i.repositories[whole] != nil {
		return whole
	}
	var matches []string
	for whole := range i.repositories {
		if _, known, _ := strings.Cut(whole, "/"); known == path {
			matches = append(matches, whole)
		}
	}
	if len(matches) == 1 {
		return matches[0]
	}
	return path
}

// Deliver answers a request about the repository of the given full name.
func (i *Images) Deliver(w http.ResponseWriter, r *http.Request, repository string, client Client) {
	w.Header().Set("Docker-Distribution-Api-Version", "registry/2.0")
	switch err := i.send(w, r, repository, client); {
	case err == nil:
	case errors.Is(err, ErrAbsent):
		sendJSON(w, http.StatusNotFound, "application/json", registryErrors("MANIFEST_UNKNOWN", err.Error()))
	case !problem.Refused(err):
		sendJSON(w, http.StatusBadGateway, "application/json", registryErrors("UNAVAILABLE", "provgate: "+err.Error()))
	default:
		client.RefusedPackage(repository, err)
		refuseAs(w, registryJSON, err)
	}
}

func (i *Images) send(w http.ResponseWriter, r *http.Request, repositoryName string, client Client) error {
	_, kind, reference, _ := upstream.SplitImagePath(r.URL.Path)
	known := i.repositories[repositoryName]
	switch {
	case !isRead(r):
		return problem.Refuse("%s %s: the gate only hands images out", r.Method, r.URL.Path)
	case strings.Trim(r.URL.Path, "/") == "v2":
		sendJSON(w, http.StatusOK, "application/json", struct{}{})
		return nil
	case !slices.Contains(imageKinds, kind):
		return ErrAbsent
	case known == nil:
		return i.unapproved(repositoryName, kind, reference)
	case kind == "tags":
		sendJSON(w, http.StatusOK, "application/json",
			map[string]any{"name": repositoryName, "tags": append([]string{}, slices.Sorted(maps.Keys(known.tags))...)})
		return nil
	case kind == "referrers":
		listed := append([]oci.Referrer{}, known.referrers[manifest.Digest(reference)]...)
		sendJSON(w, http.StatusOK, string(types.OCIImageIndex),
			map[string]any{"schemaVersion": 2, "mediaType": types.OCIImageIndex, "manifests": listed})
		return nil
	}
	file, found := known.files[manifest.Digest(reference)]
	if !found && kind == "manifests" {
		// Clients probe for signatures under such tags.
		if file, found = known.tags[reference]; !found && strings.HasPrefix(reference, "sha256-") {
			return ErrAbsent
		}
	}
	if !found || (kind == "manifests") != (file.listed.MediaType != "") {
		return i.unapproved(repositoryName, kind, reference)
	}
	if err := i.check(file.Manifest, file.Package); err != nil {
		return err
	}
	return file.send(w, r, client)
}

func (f imageFile) send(w http.ResponseWriter, r *http.Request, client Client) error {
	head := func() {
		w.Header().Set("Content-Type", cmp.Or(f.listed.MediaType, opaque))
		w.Header().Set("Docker-Content-Digest", string(f.Digest))
		w.Header().Set("Etag", strconv.Quote(string(f.Digest)))
	}
	// Asking whether a layer exists does not fetch it.
	if r.Method == http.MethodHead {
		head()
		w.Header().Set("Content-Length", strconv.FormatInt(f.listed.Size, 10))
		return nil
	}
	content, err := f.Open(r.Context(), f.Manifest, f.Package)
	if err != nil {
		return err
	}
	defer content.Close()
	client.Fetched(f.Release())
	head()
	http.ServeContent(w, r, "", time.Time{}, content)
	return nil
}

func (i *Images) unapproved(repository, kind, reference string) error {
	switch {
	case kind != "manifests":
		return problem.Refuse("%s of %s: %w", reference, repository, errUnapproved)
	case strings.Contains(reference, ":"):
		reference = repository + "@" + reference
	default:
		reference = repository + ":" + reference
	}
	if reason := i.withdrawn[reference]; reason != nil {
		return reason
	}
	return problem.Refuse("%s: %w", reference, errUnapproved).
		Hint("to approve it, under its registry's name: %s", problem.Command("image", "approve", reference))
}

// registryJSON stands for the distribution API's form of an error.
const registryJSON = "application/json; charset=utf-8"

func registryErrors(code, message string) any {
	return map[string]any{"errors": []map[string]string{{"code": code, "message": message}}}
}

func sendJSON(w http.ResponseWriter, status int, mediaType string, value any) {
	w.Header().Set("Content-Type", mediaType)
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // a client that left needs no answer
}

// ImageBlocks are the policy's blocks for images. They say which hosts are registries.
type ImageBlocks []policy.Image

// endpoints returns the registries that the policy names.
func (blocks ImageBlocks) endpoints() (endpoints []policy.Endpoint) {
	for _, block := range blocks {
		if e, err := policy.ParseEndpoint("https://" + block.Host); err == nil {
			endpoints = append(endpoints, e)
		}
	}
	return endpoints
}

// coversRegistry reports whether an image block is for a registry at HOST[:PORT].
func (blocks ImageBlocks) coversRegistry(host string) bool {
	registry, err := name.NewRegistry(usualHost(host))
	return err == nil &&
		slices.ContainsFunc(blocks, func(block policy.Image) bool { return policy.Glob(block.Host, registry.RegistryStr()) })
}

// mayBeRegistry reports whether an image block's pattern covers a host, at the web's ports or at the one that the block names.
// Its other ports stay open to grants, or image "*" would close every database.
func (blocks ImageBlocks) mayBeRegistry(to policy.Endpoint) bool {
	if (to.Port == 443 || to.Port == 80) && blocks.coversRegistry(to.Host) {
		return true
	}
	return slices.ContainsFunc(blocks, func(block policy.Image) bool {
		return strings.Contains(block.Host, ":") && policy.Glob(block.Host, to.Address())
	})
}

// serveImage answers the distribution API at every host that an image block covers, so that no grant opens a way round it.
func (g *Gate) serveImage(w http.ResponseWriter, r *http.Request, to policy.Endpoint, caller Caller) (handled bool) {
	repository, kind, _, _ := upstream.SplitImagePath(path.Clean(r.URL.Path)) // as the registry may read it
	host := strings.TrimPrefix(to.String(), to.Scheme+"://")
	// A pattern may also cover hosts whose own API starts with /v2/.
	if (r.URL.Path != "/v2/" && !slices.Contains(imageKinds, kind)) || !g.ImageBlocks.coversRegistry(host) {
		return false
	}
	images, err := g.Images()
	if err != nil {
		err = fmt.Errorf("reading the approved images: %w", err)
		caller.RefusedPackage(to.String(), err)
		refuseAs(w, registryJSON, err)
		return true
	}
	images.Deliver(w, r, fullName(host, repository), caller)
	return true
}
