package deb

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/ulikunitz/xz"

	"github.com/provgate/provgate/internal/archive"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

// A registry implements ecosystem.Registry and ecosystem.Relay.
type registry struct {
	ecosystem.Remote
	releases ecosystem.Memo[*release] // by address

	load   sync.Once
	listed map[string][]listedPackage // by Debian's name
	err    error
}

// Registry implements ecosystem.Ecosystem.
func (Ecosystem) Registry(remote ecosystem.Remote) ecosystem.Registry {
	return &registry{Remote: remote}
}

type listedPackage struct {
	file, sum string
	entry     *entry
	signer    string
}

func (r *registry) Pin(ask ecosystem.Ask) *ecosystem.Pin {
	architecture := strings.TrimSuffix(ask.File[strings.LastIndex(ask.File, "_")+1:], ".deb")
	pin := ecosystem.RegistryPin("deb", ask.Name, ask.Version, ask.File, "arch", architecture)
	pin.Foreign = true
	for _, e := range entriesOf(r.Config) {
		if e.base == ask.Base {
			pin.Index = e.source
		}
	}
	return pin
}

// Resolve finds a file in its source's signed indexes. apt takes the highest version from any source, so a name that
// several have needs a stated owner.
func (r *registry) Resolve(ctx context.Context, pins []*ecosystem.Pin) error {
	r.load.Do(func() { r.err = r.readIndexes(context.WithoutCancel(ctx)) })
	if errors.Is(r.err, upstream.ErrNotFound) {
		return problem.Fail("an index is missing: %v", r.err) // which says nothing about the package
	}
	if r.err != nil {
		return r.err
	}
	_, pattern, owned := r.Policy.Owner("deb", pins[0].Name)
	for _, pin := range pins {
		for _, p := range r.listed[path.Base(pin.Name)] {
			if p.entry.source != pin.Source && (!owned || pattern == ecosystem.EveryName) {
				return problem.Refuse("to choose between %s and %s, which both have that name", pin.Source, p.entry.source).
					Hint("this is what dependency confusion looks like; to state its owner: %s", problem.Command("allow", "source:deb:"+pin.Name+"=URL"))
			}
			digest, err := manifest.ParseDigest("sha256:" + p.sum)
			if err == nil && p.entry.source == pin.Source && path.Base(p.file) == pin.File {
				pin.Listed = &ecosystem.Listing{
					Package: manifest.Package{URL: p.entry.base + "/" + path.Clean(p.file), Digest: digest}, Claims: p.signer,
					Examine: func(blob *os.File) error { pin.Published = builtAt(blob); return nil },
				}
			}
		}
	}
	return nil
}

// builtAt reads the time in the archive's first header: an index dates no package.
func builtAt(deb io.ReaderAt) time.Time {
	var field [12]byte
	_, _ = deb.ReadAt(field[:], 24) // a short file has no date
	seconds, err := strconv.ParseInt(strings.TrimSpace(string(field[:])), 10, 64)
	if err != nil || seconds == 0 {
		return time.Time{}
	}
	return time.Unix(seconds, 0).UTC()
}

func (r *registry) readIndexes(ctx context.Context) error {
	r.listed = map[string][]listedPackage{}
	for _, e := range entriesOf(r.Config) {
		signed, err := r.release(ctx, e)
		if err != nil {
			return problem.Fail("%w", err).Hint("every one of apt's sources must answer, to rule out that two have a name")
		}
		folders := []string{"."}
		for _, component := range e.components {
			for _, architecture := range e.architectures {
				folders = append(folders, component+"/binary-"+architecture)
			}
			if signed.apart {
				folders = append(folders, component+"/binary-all")
			}
		}
		for _, folder := range folders {
			for _, name := range []string{"Packages.xz", "Packages.gz", "Packages"} { // as apt prefers them, so each is fetched once
				if file := path.Join(folder, name); signed.sums[file] != "" {
					if err := r.readIndex(ctx, &e, signed, file); err != nil {
						return err
					}
					break
				}
			}
		}
	}
	return nil
}

func (r *registry) readIndex(ctx context.Context, e *entry, signed *release, name string) error {
	file, err := r.index(ctx, *e, signed, name)
	if err != nil {
		return err
	}
	defer file.Close()
	content := io.Reader(bufio.NewReader(file))
	switch path.Ext(name) {
	case ".gz":
		content, err = gzip.NewReader(content)
	case ".xz":
		var info os.FileInfo
		if info, err = file.Stat(); err == nil {
			content, err = archive.OpenXZ(io.NewSectionReader(file, 0, info.Size()), xz.ReaderConfig{})
		}
	}
	if err != nil {
		return err
	}
	budget := archive.NewBudget(policy.Limits{Unpacked: r.Policy.Limits.Document, Ratio: 1 << 62}, 1)
	for fields := range paragraphs(budget.Meter(content), &err) {
		r.listed[fields["package"]] = append(r.listed[fields["package"]], listedPackage{fields["filename"], fields["sha256"], e, signed.signer})
	}
	return err
}

// Attest names the key of the release, whose index has the file's digest.
func (*registry) Attest(_ context.Context, pin *ecosystem.Pin) ([]manifest.Evidence, error) {
	signer, _ := pin.Listed.Claims.(string)
	return []manifest.Evidence{{Kind: manifest.Registry, Signer: signer}}, nil
}

func (*registry) Recorded(_ []*ecosystem.Pin, transcript ecosystem.Transcript) ([]byte, error) {
	return ecosystem.EncodePlan(ecosystem.Transcript{Commands: transcript.Commands})
}
