package testregistry

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"

	"github.com/google/go-containerregistry/pkg/registry"
)

// Images is the front of an OCI registry. Its methods go past the front, so they are neither remembered nor intercepted.
type Images struct {
	*httptest.Server
	// Host is its name in a reference.
	Host string

	backend   http.Handler
	referrers bool

	mu        sync.Mutex
	requests  []string
	intercept func(http.ResponseWriter, *http.Request) bool
}

// NewImages starts a registry that has the referrers API.
func NewImages() *Images {
	return startImages(&Images{
		referrers: true, backend: registry.New(registry.WithReferrersSupport(true), registry.Logger(log.New(io.Discard, "", 0))),
	})
}

// ImagesAt starts a front for a running registry that lacks that API.
func ImagesAt(address string) *Images {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	return startImages(&Images{backend: proxy})
}

func startImages(r *Images) *Images {
	r.Server = httptest.NewServer(r)
	r.Host = r.Listener.Addr().String()
	return r
}

// Intercept lets answer take any request first. It returns whether it did.
func (r *Images) Intercept(answer func(http.ResponseWriter, *http.Request) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.intercept = answer
}

// Requests returns "METHOD PATH" for each request since the last call.
func (r *Images) Requests() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	asked := r.requests
	r.requests = nil
	return asked
}

func (r *Images) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	r.requests = append(r.requests, request.Method+" "+request.URL.Path)
	intercept := r.intercept
	r.mu.Unlock()
	if intercept == nil || !intercept(w, request) {
		r.backend.ServeHTTP(w, request)
	}
}

func (r *Images) call(method, target string, body Blob) *httptest.ResponseRecorder {
	request := httptest.NewRequest(method, r.URL+target, bytes.NewReader(body.Content))
	answer := httptest.NewRecorder()
	request.Header.Set("Content-Type", body.MediaType)
	request.Header.Set("Accept", ManifestType+", "+IndexType)
	r.backend.ServeHTTP(answer, request)
	if answer.Code >= 300 && method != http.MethodGet {
		panic(fmt.Sprintf("%s %s: %d %s", method, target, answer.Code, answer.Body))
	}
	return answer
}

// Push uploads an image under a tag or its digest.
func (r *Images) Push(repository, tag string, image *Image) {
	for _, child := range image.Children {
		r.Push(repository, child.Digest(), child)
	}
	if image.MediaType != IndexType {
		for _, blob := range append([]Blob{image.Config}, image.Layers...) {
			upload := must(url.Parse(r.call(http.MethodPost, "/v2/"+repository+"/blobs/uploads/", Blob{}).Header().Get("Location")))
			query := upload.Query()
			query.Set("digest", blob.Digest())
			r.call(http.MethodPut, upload.Path+"?"+query.Encode(), Blob{MediaType: "application/octet-stream", Content: blob.Content})
		}
	}
	r.call(http.MethodPut, "/v2/"+repository+"/manifests/"+tag, image.Blob)
}

// Layers returns those of a manifest, or of every manifest in an index. It returns none if there is no such tag.
func (r *Images) Layers(repository, tag string) (layers []Blob) {
	var manifest struct {
		Layers, Manifests []struct {
			MediaType, Digest string
			Annotations       map[string]string
		}
	}
	must(0, json.Unmarshal(r.call(http.MethodGet, "/v2/"+repository+"/manifests/"+tag, Blob{}).Body.Bytes(), &manifest))
	for _, child := range manifest.Manifests {
		layers = append(layers, r.Layers(repository, child.Digest)...)
	}
	for _, layer := range manifest.Layers {
		layers = append(layers,
			Blob{layer.MediaType, r.call(http.MethodGet, "/v2/"+repository+"/blobs/"+layer.Digest, Blob{}).Body.Bytes(), layer.Annotations})
	}
	return layers
}

// Attach adds a signature, an attestation or a bundle to an image, where cosign would put it.
func (r *Images) Attach(repository string, subject *Image, evidence Blob) {
	if ending, legacy := map[string]string{SignatureType: ".sig", EnvelopeType: ".att"}[evidence.MediaType]; legacy {
		tag := subject.Tag(ending)
		r.Push(repository, tag, NewImage(nil, append(r.Layers(repository, tag), evidence)...))
		return
	}
	refer := func(bundle Blob) *Image {
		empty := Blob{MediaType: "application/vnd.oci.empty.v1+json", Content: []byte("{}")}
		return newManifest(JSON{"artifactType": BundleType, "subject": subject.Descriptor()}, empty, []Blob{bundle})
	}
	referrers := []*Image{refer(evidence)}
	if r.referrers {
		r.Push(repository, referrers[0].Digest(), referrers[0])
		return
	}
	for _, earlier := range r.Layers(repository, subject.Tag("")) {
		referrers = append(referrers, refer(earlier))
	}
	r.Push(repository, subject.Tag(""), NewIndex(referrers...))
}
