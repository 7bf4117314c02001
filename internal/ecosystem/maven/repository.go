package maven

import (
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/archive"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

const (
	metadataFile  = "maven-metadata.xml"
	repositoryDir = "repository"
	wholeFile     = "whole"
	// A build tool's tree has distributionDir. It holds the archive whole, and its files in openedDir.
	distributionDir = "distribution"
	openedDir       = "home"
)

// Route reads a repository's layout. A name is GROUP/ARTIFACT, as in a purl.
func (Ecosystem) Route(_, requestPath string) ecosystem.Ask {
	var ask ecosystem.Ask
	if ending := path.Ext(requestPath); slices.Contains([]string{".sha1", ".md5", ".sha256", ".sha512"}, ending) {
		requestPath = strings.TrimSuffix(requestPath, ending)
		ask.Checksum = ending[1:]
	}
	parts := strings.Split(requestPath[1:], "/")
	if !fs.ValidPath(requestPath[1:]) || !ecosystem.Only(requestPath, "/._+~-") || len(parts) < 3 {
		return ecosystem.Ask{}
	}
	ask.Kind = ecosystem.Index
	ask.File = parts[len(parts)-1]
	parts = parts[:len(parts)-1]
	if last := parts[len(parts)-1]; ask.File != metadataFile || strings.HasSuffix(last, "-SNAPSHOT") {
		ask.Version = last
		parts = parts[:len(parts)-1]
	}
	artifact := parts[len(parts)-1]
	group := parts[:len(parts)-1]
	ask.Name = strings.Join(group, ".") + "/" + artifact
	if ask.File != metadataFile {
		ask.Kind = ecosystem.Artifact
	}
	if len(group) == 0 || strings.Contains(strings.Join(group, ""), ".") ||
		(ask.Kind == ecosystem.Artifact && !strings.HasPrefix(ask.File, artifact+"-")) {
		return ecosystem.Ask{}
	}
	return ask
}

// Path implements ecosystem.Ecosystem.
func (Ecosystem) Path(p manifest.Package) string {
	return "/" + pathOf(p.Name, p.Version, p.File)
}

func pathOf(name, version, file string) string {
	group, artifact, _ := strings.Cut(name, "/")
	return path.Join(strings.ReplaceAll(group, ".", "/"), artifact, version, file)
}

type plan struct {
	ecosystem.Transcript `json:",inline"`
	// Paths maps each purl to its place in a repository.
	Paths map[string]string `json:"paths,omitempty"`
	// Distribution is the purl of a build tool, in a manifest that has nothing else.
	Distribution string `json:"distribution,omitempty"`
}

// Index repeats what the recorded build was told, that some files do not exist included.
func (Ecosystem) Index(plans [][]byte) (ecosystem.Indexer, error) {
	var transcripts []ecosystem.Transcript
	for _, raw := range plans {
		transcript, err := ecosystem.DecodePlan[ecosystem.Transcript](raw)
		if err != nil {
			return nil, err
		}
		transcripts = append(transcripts, transcript)
	}
	return func(ask ecosystem.Ask, _ []manifest.Package) (ecosystem.Document, error) {
		for _, transcript := range transcripts {
			if body, seen := transcript.Documents[ask.Key()]; seen {
				return xmlDocument([]byte(body)), nil
			}
			if slices.Contains(transcript.Absent, ask.Key()) {
				return ecosystem.Document{}, upstream.ErrNotFound
			}
		}
		return ecosystem.Document{}, ecosystem.ErrUnknownName
	}, nil
}

func xmlDocument(body []byte) ecosystem.Document {
	return ecosystem.Document{ContentType: "text/xml", Body: body}
}

// Unpack keeps an artifact whole, and also opens a build tool's. A build may depend on the same archive as on any other.
func (Ecosystem) Unpack(p manifest.Package, packed *io.SectionReader, budget *archive.Budget, add archive.AddFile) error {
	isTool := p.Name == gradleTool.name || (p.Name == mavenTool.name && (p.Source == "" || strings.HasSuffix(p.File, "-bin.zip")))
	if err := add(wholeFile, 0o644, packed); err != nil || !isTool {
		return err
	}
	return archive.Unzip(packed, budget, archive.BelowTop(func(name string, mode fs.FileMode, content io.Reader) error {
		if path.Dir(name) == "bin" {
			mode = 0o755 // a zip file need not have modes
		}
		return add(openedDir+"/"+name, mode, content)
	}))
}

// Placement implements ecosystem.Ecosystem.
func (Ecosystem) Placement(raw []byte, _ string) (ecosystem.Placement, error) {
	return ecosystem.DecodePlan[plan](raw)
}

func (p plan) Needs(purl string) bool { return p.Paths[purl] != "" || purl == p.Distribution }

// Compose writes a local repository. With no record of where a file came from, Maven takes it as installed there.
func (p plan) Compose(tree *treestore.Draft, units map[string]*treestore.Unit) error {
	if files := units[p.Distribution]; files != nil {
		tree.Mount(distributionDir)
		for name := range files.Names() {
			tree.Link(distributionDir+"/"+name, files, name)
		}
		return nil
	}
	tree.Mount(repositoryDir)
	for purl, files := range units {
		tree.Link(repositoryDir+"/"+p.Paths[purl], files, wholeFile)
	}
	return nil
}
