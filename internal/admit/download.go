package admit

import (
	"context"
	"net/url"
	"path"
	"strings"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/manifest"
)

// generic is the ecosystem of a manifest that pins one file.
const generic = "generic"

// A Download asks to pin what is at an address, for install scripts to download.
type Download struct{ Address string }

func (d Download) establish(ctx context.Context, a admission) (*Candidate, error) {
	u, err := url.Parse(d.Address)
	if err != nil || u.User != nil || !strings.HasPrefix(u.Scheme, "http") {
		return nil, problem.Fail("a download is an http or https URL with no credentials in it")
	}
	origin, err := policy.ParseEndpoint(u.Scheme + "://" + u.Host)
	if err != nil {
		return nil, err
	}
	pin := manifest.Package{Name: path.Base("/" + u.Host + u.Path), URL: origin.String() + u.RequestURI()}
	pin.PURL = ecosystem.PURL(generic, pin.Name, "", "download_url", pin.URL)
	if pin.Digest, err = a.session.Sources.Downloads().Download(ctx, pin); err != nil {
		return nil, err
	}
	if err := a.session.Repo.Check(pin); err != nil {
		return nil, err
	}
	remark := approve.Remark{Package: pin.URL, Reason: "is " + string(pin.Digest) + "; allowed install scripts may download it"}
	return &Candidate{
		Change:   approve.Change{Name: pin.Name, Packages: 1, Added: []string{pin.Name}, Attention: []approve.Remark{remark}},
		manifest: manifest.Manifest{Key: session.DownloadKey(pin.URL), Name: pin.Name, Ecosystem: generic, Packages: []manifest.Package{pin}},
	}, nil
}
