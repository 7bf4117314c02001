package session

import (
	"context"
	"fmt"
	"net/url"
	"path"
	"strings"
	"time"

	packageurl "github.com/package-url/packageurl-go"
	"golang.org/x/net/http/httpproxy"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/fetch"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

// A file that an install script downloads is approved in a manifest of its own, found by its address.
func downloadKey(address string) string { return "download-" + manifest.Sum([]byte(address)).Hex() }

// Client reaches hosts that are no package source, and so carries no credentials.
func (s *Session) Client() *upstream.Client {
	return upstream.New(upstream.Access{Proxy: *httpproxy.FromEnvironment()}, s.Offline)
}

// Downloader fetches such files.
func (s *Session) Downloader() *fetch.Fetcher {
	return &fetch.Fetcher{Store: s.Store, Client: s.Client(), Limits: s.Policy.Limits}
}

// Download returns the pin for an address.
func (s *Session) Download(address string) (*manifest.Verified, manifest.Package, error) {
	verified, err := s.Repo.Manifest(downloadKey(address))
	if err != nil {
		return nil, manifest.Package{}, err
	}
	packages, err := verified.Packages()
	if err != nil || len(packages) != 1 {
		return nil, manifest.Package{}, fmt.Errorf("the manifest for %s does not pin one file: %w", address, err)
	}
	return verified, packages[0], nil
}

// ApproveDownload fetches an address, and pins what is there for install scripts to download.
func (s *Session) ApproveDownload(ctx context.Context, address string, consent bool) (a Approval, err error) {
	u, err := url.Parse(address)
	if err != nil || u.User != nil || !strings.HasPrefix(u.Scheme, "http") {
		return a, problem.Fail("a download is an http or https URL with no credentials in it")
	}
	origin, err := policy.ParseEndpoint(u.Scheme + "://" + u.Host)
	if err != nil {
		return a, err
	}
	pin := manifest.Package{Name: path.Base("/" + u.Host + u.Path), URL: origin.String() + u.RequestURI()}
	pin.PURL = packageurl.NewPackageURL("generic", "", pin.Name, "", packageurl.Qualifiers{{Key: "download_url", Value: pin.URL}}, "").ToString()
	if pin.Digest, err = s.Downloader().Download(ctx, pin); err != nil {
		return a, err
	}
	if err := s.Repo.Check(pin); err != nil {
		return a, err
	}
	change := downloadChange(pin)
	if err := s.ask(change, consent); err != nil {
		return a, err
	}
	now := time.Now()
	m := &manifest.Manifest{
		Key: downloadKey(pin.URL), Name: pin.Name, Ecosystem: "generic", Created: now, Expires: now.Add(s.Policy.Approval.ValidFor), Packages: []manifest.Package{pin},
	}
	if err := s.adopt(s.Repo.Approve(m)); err != nil {
		return a, s.propose(m.Name, err)
	}
	a.Change = &change
	a.Manifest, err = s.Repo.Manifest(m.Key)
	return a, err
}

func downloadChange(pin manifest.Package) approve.Change {
	return approve.Change{
		Name: pin.Name, Packages: 1, Added: []string{pin.Name},
		Attention: []approve.Remark{{Package: pin.URL, Reason: "is " + string(pin.Digest) + "; allowed install scripts may download it"}},
	}
}
