package cargo

import (
	"bytes"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

// downloads is where the gate's config.json says that crates are. No crate has that name.
const downloads = ".crates"

// Route reads the sparse index's paths, and those of its downloads.
func (Ecosystem) Route(base, requestPath string) ecosystem.Ask {
	return routeMirror(nil, base, requestPath, false)
}

func routeMirror(_ *ecosystem.Config, base, requestPath string, hasToken bool) ecosystem.Ask {
	parts := strings.Split(requestPath[1:], "/")
	name := path.Base(requestPath)
	switch {
	case requestPath == "/config.json":
		// cargo sends its token only if the index says that it needs one.
		body, _ := json.Marshal(map[string]any{"dl": base + "/" + downloads, "auth-required": hasToken}) // plain values
		return ecosystem.Ask{Kind: ecosystem.Fixed, Reply: &ecosystem.Document{ContentType: upstream.JSON, Body: body}}
	case len(parts) == 4 && parts[0] == downloads && validName(parts[1]) && validVersion(parts[2]):
		return ecosystem.Ask{Kind: ecosystem.Artifact, Name: strings.ToLower(parts[1]), Version: parts[2]}
	case validName(name) && requestPath == "/"+prefixOf(name)+"/"+name:
		return ecosystem.Ask{Kind: ecosystem.Index, Name: strings.ToLower(name)}
	}
	return ecosystem.Ask{}
}

// Path implements ecosystem.Ecosystem.
func (Ecosystem) Path(p manifest.Package) string {
	return "/" + downloads + "/" + p.Name + "/" + p.Version + "/download"
}

func prefixOf(name string) string {
	switch len(name) {
	case 1, 2:
		return fmt.Sprint(len(name))
	case 3:
		return "3/" + name[:1]
	}
	return name[:2] + "/" + name[2:4]
}

// Index repeats the lines that the source had at approval.
func (Ecosystem) Index(plans [][]byte) (ecosystem.Indexer, error) {
	return ecosystem.IndexApproved(plans, func(_ ecosystem.Ask, approved []manifest.Package) (ecosystem.Document, error) {
		document := ecosystem.Document{ContentType: ecosystem.PlainText}
		for _, p := range approved {
			document.Body = fmt.Appendln(document.Body, p.Listing)
		}
		return document, nil
	})
}

// A registry implements ecosystem.Registry.
type registry struct {
	ecosystem.Remote
	templates ecosystem.Memo[string] // by source
}

// Registry implements ecosystem.Ecosystem.
func (Ecosystem) Registry(remote ecosystem.Remote) ecosystem.Registry {
	return &registry{Remote: remote}
}

func (*registry) Pin(ask ecosystem.Ask) *ecosystem.Pin { return newPin(ask.Name, ask.Version) }

// A line is one version in the index.
type line struct {
	Name      string    `json:"name"`
	Version   string    `json:"vers"`
	Checksum  string    `json:"cksum"`
	Published time.Time `json:"pubtime"`
	Yanked    bool      `json:"yanked"`
	raw       []byte
}

// lines skips those that it cannot read, as cargo does.
func (r *registry) lines(ctx context.Context, source, name string) (lines []line, err error) {
	body, err := r.Document(ctx, source+"/"+prefixOf(name)+"/"+name)
	for raw := range bytes.Lines(body) {
		l := line{raw: bytes.TrimSpace(raw)}
		if json.Unmarshal(raw, &l, ecosystem.Lenient) == nil && strings.EqualFold(l.Name, name) && validVersion(l.Version) {
			lines = append(lines, l)
		}
	}
	return lines, err
}

func (l line) facts() manifest.Package {
	facts := newPin(l.Name, l.Version).Package
	facts.Digest, _ = manifest.ParseDigest("sha256:" + l.Checksum) // without one, the bytes are hashed
	facts.Published = l.Published.UTC()
	facts.Listing = string(l.raw)
	return facts
}

// template returns the source's address for downloads, with the markers that stand for a crate.
func (r *registry) template(ctx context.Context, source string) (string, error) {
	return r.templates.Do(source, func() (string, error) {
		var config struct {
			Downloads string `json:"dl"`
		}
		body, err := r.Document(context.WithoutCancel(ctx), source+"/config.json")
		if ecosystem.IgnoreMissing(err) != nil {
			return "", err
		}
		if json.Unmarshal(body, &config) != nil || !strings.HasPrefix(config.Downloads, "http") {
			return "", problem.Fail("%s has no config.json that says where its crates are", source).
				Hint("check the index's address in your cargo configuration")
		}
		if !strings.Contains(config.Downloads, "{") {
			return strings.TrimSuffix(config.Downloads, "/") + "/{crate}/{version}/download", nil
		}
		return config.Downloads, nil
	})
}

func (r *registry) Resolve(ctx context.Context, pins []*ecosystem.Pin) error {
	lines, err := r.lines(ctx, pins[0].Source, pins[0].Name)
	if err != nil {
		return err
	}
	template, err := r.template(ctx, pins[0].Source)
	if err != nil {
		return err
	}
	for _, pin := range pins {
		at := slices.IndexFunc(lines, func(l line) bool { return l.Version == pin.Version })
		if at < 0 {
			continue
		}
		l := lines[at]
		pin.Listed = &ecosystem.Listing{Package: l.facts()}
		pin.Listed.URL = strings.NewReplacer("{crate}", l.Name, "{version}", l.Version, "{sha256-checksum}", l.Checksum,
			"{prefix}", prefixOf(l.Name), "{lowerprefix}", prefixOf(pin.Name)).Replace(template)
		if l.Yanked {
			pin.Remarks = append(pin.Remarks, "has been yanked by its owners")
		}
	}
	return nil
}

func (r *registry) Offer(ctx context.Context, source string, ask ecosystem.Ask, judge ecosystem.Judge) (*ecosystem.Offer, error) {
	lines, err := r.lines(ctx, source, ask.Name)
	offer := &ecosystem.Offer{Document: ecosystem.Document{ContentType: ecosystem.PlainText}, Withheld: map[string]error{}}
	for _, l := range lines {
		facts := l.facts()
		facts.Source = source
		offer.Latest = l.Version
		if err := judge(facts); err != nil {
			offer.Omit(facts, err)
		} else {
			offer.Body = append(append(offer.Body, l.raw...), '\n')
		}
	}
	return offer, err
}
