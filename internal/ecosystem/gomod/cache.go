package gomod

import (
	"io"
	"io/fs"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/provgate/provgate/internal/archive"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/manifest"
)

const (
	cacheDir = "mod"
	// wholeFile is the name under which a unit has its artifact as it was fetched.
	wholeFile = "whole"
)

type plan struct {
	// Cached are the artifacts that the module cache holds, by purl. Modules names all that are approved.
	Cached  map[string]cached `json:"cached,omitempty"`
	Modules []string          `json:"modules,omitempty"`
	// Mentioned are the PATH@VERSION that are only named in the module graph. go list -m all wants an .info for each.
	Mentioned []string `json:"mentioned,omitempty"`
	Consulted []string `json:"consulted,omitempty"`
	// Toolchain is all that the plan of one has.
	Toolchain *toolchain `json:"toolchain,omitzero"`
}

type cached struct {
	Name string `json:"name"`
	info `json:",inline"`
	// Checksum is set for a zip.
	Checksum string `json:"checksum,omitzero"`
}

// info is a proxy's .info file.
type info struct {
	Version string    `json:"Version"`
	Time    time.Time `json:"Time,omitzero"`
}

func planOf(pins []*ecosystem.Pin, consulted []string) plan {
	p := plan{Cached: map[string]cached{}, Consulted: consulted}
	for _, pin := range pins {
		entry := cached{Name: pin.Name, info: info{Version: pin.Version}}
		if !pin.Metadata {
			entry.Checksum = pin.Checksum
		}
		if !pin.Metadata && !pin.FirstSeen && !pin.LastModified {
			entry.Time = pin.Published
		}
		p.Modules = append(p.Modules, pin.Name)
		if !pin.Foreign {
			p.Cached[pin.PURL] = entry
		}
	}
	p.Modules = ecosystem.Union(p.Modules)
	return p
}

// Unpack keeps the zip too, since go mod download and go mod verify look for it.
func (Ecosystem) Unpack(pkg manifest.Package, packed *io.SectionReader, budget *archive.Budget, add archive.AddFile) error {
	if err := add(wholeFile, 0o644, packed); err != nil || pkg.Metadata {
		return err
	}
	return archive.Unzip(packed, budget, func(name string, _ fs.FileMode, content io.Reader) error { return add(name, 0o644, content) })
}

// Placement implements ecosystem.Ecosystem.
func (Ecosystem) Placement(raw []byte, _ string) (ecosystem.Placement, error) {
	p, err := ecosystem.DecodePlan[plan](raw)
	if p.Toolchain != nil {
		return *p.Toolchain, err
	}
	return p, err
}

func (p plan) Needs(purl string) bool { return p.Cached[purl].Name != "" }

func (p plan) Compose(tree *treestore.Draft, units map[string]*treestore.Unit) error {
	tree.Mount(cacheDir)
	describe := func(name string, about info) {
		described, _ := json.Marshal(about) // plain values
		tree.Write(cacheDir+"/cache/download/"+proxyPath(name, about.Version, ".info"), 0o644, described)
	}
	for _, mentioned := range p.Mentioned {
		name, version, _ := strings.Cut(mentioned, "@")
		describe(name, info{Version: version})
	}
	for purl, entry := range p.Cached {
		files := units[purl]
		download := cacheDir + "/cache/download/" + proxyPath(entry.Name, entry.Version, "")
		if files == nil {
			return problem.Refuse("%s: the manifest installs it without pinning it", purl)
		}
		if entry.Checksum != "" || !p.Needs(newPin(entry.Name, entry.Version, "").PURL) {
			describe(entry.Name, entry.info)
		}
		if entry.Checksum == "" {
			tree.Link(download+".mod", files, wholeFile)
			continue
		}
		tree.Link(download+".zip", files, wholeFile)
		tree.Write(download+".ziphash", 0o644, []byte(entry.Checksum))
		name, version := escaped(entry.Name, entry.Version)
		folder := cacheDir + "/" + name + "@" + version
		tree.Folder(folder)
		for file := range files.Names() {
			if rest, inside := strings.CutPrefix(file, entry.Name+"@"+entry.Version+"/"); inside {
				tree.Link(folder+"/"+rest, files, file)
			}
		}
	}
	return nil
}

// Layer starts empty: go fetches what it needs from the gate, which is quicker than copying all.
func (Ecosystem) Layer(_, _ string) error { return nil }
