package upstream

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/net/http/httpproxy"

	"github.com/provgate/provgate/internal/problem"
)

const imageLoginHint = "check the credentials for it in Docker's configuration: docker login"

// A registry hides a manifest from a client that does not accept its type.
const manifestTypes = string(types.OCIImageIndex + "," + types.OCIManifestSchema1 + "," + types.DockerManifestList + "," +
	types.DockerManifestSchema2)

// ForImages returns a client of image registries, which logs in with Docker's credentials.
func ForImages(offline bool) *Client {
	return newClient(offline, imageLoginHint, func() http.RoundTripper { return &logins{base: imageTransport()} })
}

func imageTransport() http.RoundTripper {
	return discreet{Access{Proxy: *httpproxy.FromEnvironment()}.transport()}
}

// discreet is a transport that guards credentials. Left to itself, go-containerregistry would
// send them over plain HTTP to a private address, or on to another host after a redirect.
type discreet struct{ next http.RoundTripper }

func (d discreet) RoundTrip(r *http.Request) (*http.Response, error) {
	host := r.URL.Hostname()
	mayHoldLogin := r.Header.Get("Authorization") != "" || r.Method == http.MethodPost
	local := host == "localhost" || net.ParseIP(host).IsLoopback()
	if mayHoldLogin && r.URL.Scheme != "https" && !local {
		return nil, permanent{problem.Fail("%s speaks plain HTTP, and no credentials are sent that way", r.URL.Host)}
	}
	// A form holds an identity token, and net/http sends a body again wherever a 307 points.
	if from := firstRequest(r).URL.Host; from != r.URL.Host && r.Method == http.MethodPost &&
		r.Header.Get("Content-Type") == "application/x-www-form-urlencoded" {
		return nil, permanent{
			problem.Fail("%s redirects a login to %s, and no credentials follow a redirect", from, r.URL.Host).Hint("tell whoever runs it"),
		}
	}
	return d.next.RoundTrip(r)
}

// SplitImagePath reads /v2/REPOSITORY/KIND/REFERENCE.
func SplitImagePath(path string) (repository, kind, reference string, ok bool) {
	parts := strings.Split(path, "/")
	if n := len(parts); n >= 5 && parts[1] == "v2" {
		return strings.Join(parts[2:n-2], "/"), parts[n-2], parts[n-1], true
	}
	return "", "", "", false
}

// logins holds a token for each repository. go-containerregistry sends it to that registry's host alone.
type logins struct {
	base   http.RoundTripper
	byName sync.Map // of http.RoundTripper
}

func (l *logins) RoundTrip(r *http.Request) (*http.Response, error) {
	first := firstRequest(r)
	repository, kind, _, _ := SplitImagePath(first.URL.Path)
	next, err := l.login(r.Context(), first.URL.Host+"/"+repository)
	if err != nil {
		return nil, explainRegistry(first.URL.Host, err)
	}
	r = r.Clone(r.Context())
	if kind != "blobs" {
		r.Header.Set("Accept", manifestTypes)
	}
	response, err := next.RoundTrip(r)
	return response, explainRegistry(first.URL.Host, err)
}

func (l *logins) login(ctx context.Context, fullName string) (http.RoundTripper, error) {
	if known, found := l.byName.Load(fullName); found {
		return known.(http.RoundTripper), nil
	}
	repository, err := name.NewRepository(fullName)
	if err != nil {
		return nil, permanent{err}
	}
	credentials, err := authn.Resolve(ctx, authn.DefaultKeychain, repository)
	if err != nil {
		return nil, permanent{problem.Fail("reading Docker's credentials: %w", err)}
	}
	scopes := []string{repository.Scope(transport.PullScope)}
	loggedIn, err := transport.NewWithContext(ctx, repository.Registry, credentials, l.base, scopes)
	if err == nil {
		l.byName.Store(fullName, loggedIn)
	}
	return loggedIn, err
}

// explainRegistry words a token service's denial as the registry's own.
func explainRegistry(host string, err error) error {
	var answer *transport.Error
	if errors.As(err, &answer) && (answer.StatusCode == http.StatusUnauthorized || answer.StatusCode == http.StatusForbidden) {
		return permanent{denied(host, answer.StatusCode, imageLoginHint)}
	}
	return err
}

// ImageLoginFiles returns the files from which go-containerregistry may take a login: Docker's and Podman's.
func ImageLoginFiles() (files []string) {
	home := os.Getenv("HOME")
	for _, file := range []string{
		home + "/.docker/config.json",
		os.Getenv("DOCKER_CONFIG") + "/config.json",
		os.Getenv("REGISTRY_AUTH_FILE"),
		os.Getenv("XDG_RUNTIME_DIR") + "/containers/auth.json",
		cmp.Or(os.Getenv("XDG_CONFIG_HOME"), home+"/.config") + "/containers/auth.json",
	} {
		if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() && !slices.Contains(files, file) {
			files = append(files, file)
		}
	}
	return files
}

// HasLogin reports whether Docker's configuration has credentials for a repository, or cannot be read.
func HasLogin(fullName string) bool {
	repository, err := name.NewRepository(fullName)
	if err != nil {
		return true
	}
	credentials, err := authn.DefaultKeychain.Resolve(repository)
	return err != nil || credentials != authn.Anonymous
}

type rawManifest []byte

func (m rawManifest) RawManifest() ([]byte, error)      { return m, nil }
func (rawManifest) MediaType() (types.MediaType, error) { return types.OCIManifestSchema1, nil }

// Push uploads the blobs and then their manifest. Where a registry has no referrers API, a subject's fallback tag is updated.
func (c *Client) Push(ctx context.Context, to name.Reference, manifest []byte, blobs ...v1.Layer) error {
	host := to.Context().RegistryStr()
	if c.offline {
		return problem.Fail("it must be sent to %s, and %w", host, ErrOffline)
	}
	pusher, err := remote.NewPusher(remote.WithAuthFromKeychain(authn.DefaultKeychain), remote.WithTransport(imageTransport()),
		remote.WithUserAgent("provgate"))
	for _, blob := range blobs {
		if err == nil {
			err = pusher.Upload(ctx, to.Context(), blob)
		}
	}
	if err == nil {
		err = pusher.Put(ctx, to, rawManifest(manifest))
	}
	return withoutSecrets(explainRegistry(host, err))
}
