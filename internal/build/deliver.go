package build

import (
	"bytes"
	"cmp"
	"context"
	"crypto"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"

	"github.com/provgate/provgate/internal/chain"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/provenance"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/verify"
	"github.com/provgate/provgate/manifest"
)

// DefaultOutput is the folder that outputs go to. A recipe cannot choose it, or it could plant files that the host runs.
const DefaultOutput = "dist"

// An Output is one file that was built.
type Output struct {
	Path       string          `json:"path"`
	Digest     manifest.Digest `json:"digest"`
	Provenance string          `json:"provenance"`
	Link       string          `json:"link"`
}

// Built is what a build made, and from what.
type Built struct {
	Source  *Source  `json:"source"`
	Outputs []Output `json:"outputs"`
	Run     string   `json:"run"`
}

// Build runs the project's recipe, and writes each output to a folder with its provenance and link.
func Build(ctx context.Context, s *session.Session, o Options, folder string) (*Built, error) {
	key, err := s.Repo.ArtifactSigner()
	if err != nil {
		return nil, err
	}
	w, err := build(ctx, s, o, hints{})
	if err != nil {
		return nil, err
	}
	defer w.discard()
	described, err := w.record()
	if err != nil {
		return nil, err
	}
	folder = s.Project.Locate(folder)
	if err := makeFolder(s, folder); err != nil {
		return nil, err
	}
	built := &Built{Source: w.source, Run: w.outcome.Log.ID}
	for _, name := range slices.Sorted(maps.Keys(w.outputs)) {
		output, err := w.deliver(filepath.Join(folder, name), described, key)
		if err != nil {
			return nil, err
		}
		built.Outputs = append(built.Outputs, output)
	}
	return built, nil
}

func (w *workshop) product(name string, digests []manifest.Digest, verdict string) chain.Product {
	// Two links agree only if the tree, the folder and every input do.
	source := fmt.Sprintf("%s %q", w.source.Tree, w.source.Directory)
	for _, input := range w.inputs {
		source += fmt.Sprintf(" %q %s", input.Name, input.Digest["sha256"])
	}
	return chain.Product{
		Name: name, Digests: digests, Source: manifest.Sum([]byte(source)), Repository: w.source.Repository, Commit: w.source.Commit,
		Verdict: verdict,
	}
}

func (w *workshop) deliver(path string, described *record, key crypto.Signer) (Output, error) {
	name := filepath.Base(path)
	digests, err := provenance.DigestFile(w.outputs[name])
	if err != nil {
		return Output{}, err
	}
	bundle, bundleErr := provenance.Sign(key, name, digests[0], provenanceType, described)
	linkName, link, linkErr := chain.SignLink(chain.Build, w.product(name, digests, ""), key)
	content, openErr := os.Open(w.outputs[name])
	if err := cmp.Or(bundleErr, linkErr, openErr); err != nil {
		return Output{}, err
	}
	defer content.Close()
	info, err := content.Stat()
	if err != nil {
		return Output{}, err
	}
	output := Output{path, digests[0], path + provenanceEnding, path + "." + linkName}
	return output, errors.Join(verify.KeepLink(w.session, linkName, link, digests), replace(path, plainMode(info), content),
		replace(output.Provenance, 0o644, line(bundle)), replace(output.Link, 0o644, line(link)))
}

func line(content []byte) io.Reader { return bytes.NewReader(append(content, '\n')) }

// replace writes a file whole or not at all, and through no link at its place.
func replace(path string, mode fs.FileMode, content io.Reader) error {
	staged, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(mode))
	if err != nil {
		return err
	}
	defer staged.Cleanup() //nolint:errcheck // nothing is left once it is renamed
	if _, err := io.Copy(staged, content); err != nil {
		return err
	}
	return staged.CloseAtomicallyReplace()
}

// makeFolder refuses one that the project has turned into a link to somewhere else.
func makeFolder(s *session.Session, folder string) error {
	for dir := folder; dir != s.Project.Root && sandbox.Within(dir, s.Project.Root); dir = filepath.Dir(dir) {
		if filetree.Exists(dir) && !isPlain(dir) {
			return problem.Refuse("to write to %s: it is, or lies behind, a symbolic link", folder)
		}
	}
	return os.MkdirAll(folder, 0o755)
}
