package build

import (
	"bytes"
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/provgate/provgate/internal/chain"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/keyring"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/provenance"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/internal/verify"
	"github.com/provgate/provgate/manifest"
)

// Verified is what a layout, and any provenance, say of an artifact.
type Verified struct {
	manifest.Evidence `json:",inline"`
	Subjects          []string            `json:"subjects"`
	Steps             []string            `json:"steps"`
	Inspections       []string            `json:"inspections,omitempty"`
	Rebuilds          []manifest.Evidence `json:"rebuilds,omitempty"`
}

// Verify checks that an artifact key signed a file's provenance, and that its links meet the layout for builds.
// If export is set, what in-toto-verify needs is written there.
func Verify(ctx context.Context, s *session.Session, file, export string) (*Verified, error) {
	digests, err := provenance.DigestFile(s.Project.Locate(file))
	if err != nil {
		return nil, err
	}
	built, err := provenanceOf(ctx, s, file, digests)
	if err != nil {
		return nil, err
	}
	links, err := countedLinks(s, file, digests[0], built.Signer)
	if err != nil {
		return nil, err
	}
	files, err := trust.BuildLayout(s.Repo)
	if err != nil {
		return nil, err
	}
	verified := &Verified{Evidence: built}
	for _, link := range links {
		files[link.File] = link.Raw
		if link.Step == chain.Rebuild {
			verified.Rebuilds = append(verified.Rebuilds, verify.RebuildEvidence(link))
		}
	}
	work, discard, err := s.Throwaway()
	if err != nil {
		return nil, err
	}
	defer discard()
	if err := writeAll(s, work, files); err != nil {
		return nil, err
	}
	steps, err := chain.VerifySteps(filepath.Join(work, "root.layout"), [][]byte{files["policy.pub"]}, work)
	if err != nil {
		return nil, err
	}
	name, err := steps.Product(digests[0])
	verified.Steps = steps.Names()
	verified.Subjects = []string{name}
	if err != nil || export == "" {
		return verified, err
	}
	return verified, writeAll(s, s.Project.Locate(export), files)
}

func writeAll(s *session.Session, dir string, files map[string][]byte) error {
	err := makeFolder(s, dir)
	for name, content := range files {
		if err == nil {
			err = replace(filepath.Join(dir, name), 0o644, bytes.NewReader(content))
		}
	}
	return err
}

func provenanceOf(ctx context.Context, s *session.Session, file string, digests []manifest.Digest) (built manifest.Evidence, err error) {
	status, err := s.Repo.Status()
	for _, digest := range digests {
		err = cmp.Or(err, s.Repo.Revoked(manifest.Package{Name: file, Digest: digest}))
	}
	if err != nil {
		return built, err
	}
	var demand policy.Demand
	for _, key := range status.Holders["artifact"].Keys {
		demand.Signers = append(demand.Signers, policy.Signer{Key: key})
	}
	evidence, err := verify.Evidence(ctx, s, file, demand.Checks(), demand)
	built, found := manifest.Package{Evidence: evidence}.Find(manifest.Attested)
	if err != nil || found {
		return built, err
	}
	cause := "its provenance is about other bytes, or no artifact key signed it"
	if !filetree.Exists(s.Project.Locate(file) + provenanceEnding) {
		cause = "there is no provenance beside it"
	}
	return built, problem.Refuse("%s: %s", file, cause).
		Hint("for somebody else's artifact, say who should have signed: --key, or --issuer with --identity or --repository")
}

// countedLinks returns the builder's link, and those of others who got the same from the same source.
// A layout cannot say that two steps need different keys, so the builder's own rebuild is left out here.
func countedLinks(s *session.Session, file string, digest manifest.Digest, builder string) ([]*chain.Link, error) {
	links, err := verify.Links(s, file, digest)
	if err != nil {
		return nil, err
	}
	at := slices.IndexFunc(links, func(link *chain.Link) bool { return link.Step == chain.Build && keyring.ID(link.Signer) == builder })
	if at < 0 {
		return nil, problem.Refuse("%s: its builder's link is not beside it", file).
			Hint("provgate build writes it as %s.build.KEY.link", filepath.Base(file))
	}
	built := links[at]
	links = slices.DeleteFunc(links, func(link *chain.Link) bool {
		return link.Step != chain.Rebuild || keyring.ID(link.Signer) == builder || link.Source != built.Source || link.Name != built.Name
	})
	if wanted := int(s.Policy.Rebuilds); len(links) < wanted {
		return nil, problem.Refuse("%s: the policy demands %s from the same source, and it has %d", file,
			text.Count(wanted, "independent rebuild"), len(links)).
			Hint("have the holder of another artifact key run: %s", problem.Command("rebuild", file))
	}
	return append(links, built), nil
}

// VerifyLayout checks a file against anybody's in-toto layout, whose links lie beside that.
// Inspections run confined, on a copy of the file.
func VerifyLayout(ctx context.Context, s *session.Session, file, layout string, keyFiles []string) (*Verified, error) {
	var keys [][]byte
	for _, name := range keyFiles {
		key, err := os.ReadFile(s.Project.Locate(name))
		if err != nil {
			return nil, err
		}
		keys = append(keys, text.Unix(key))
	}
	layout = s.Project.Locate(layout)
	if _, err := os.Stat(layout); err != nil {
		return nil, err
	}
	steps, err := chain.VerifySteps(layout, keys, filepath.Dir(layout))
	if err != nil {
		return nil, err
	}
	digest, noDigest := manifest.ParseDigest(file)
	if noDigest != nil {
		digests, err := provenance.DigestFile(s.Project.Locate(file))
		if err != nil {
			return nil, err
		}
		digest = digests[0]
	}
	name, err := steps.Product(digest)
	if err != nil {
		return nil, err
	}
	work, discard, err := s.Throwaway()
	if err != nil {
		return nil, err
	}
	defer discard()
	verified := &Verified{Subjects: []string{name}, Steps: steps.Names()}
	copyIn := sync.OnceValue(func() error {
		if noDigest == nil {
			return problem.Fail("the layout's steps hold, but it needs the file itself, not a digest")
		}
		return filetree.CopyFile(filepath.Join(work, filepath.Base("/"+name)), s.Project.Locate(file))
	})
	verified.Inspections, err = steps.Inspect(func(command []string) (before, after map[string]string, err error) {
		if err := copyIn(); err != nil {
			return nil, nil, err
		}
		return inspect(ctx, s, work, command)
	})
	return verified, err
}

func inspect(ctx context.Context, s *session.Session, dir string, args []string) (before, after map[string]string, err error) {
	before = map[string]string{}
	after = map[string]string{}
	if err := eachFile(dir, func(name string, f file) { before[name] = f.sum }); err != nil || len(args) == 0 {
		return before, before, err
	}
	outcome, err := command{Root: dir, Dir: dir, Args: args}.run(ctx, s)
	if err != nil {
		return nil, nil, err
	}
	if outcome.NotStarted != nil {
		return nil, nil, problem.Fail("cannot start %s: %w", args[0], outcome.NotStarted)
	}
	if outcome.Status != 0 {
		return nil, nil, problem.Refuse("the artifact: %q ended with status %d", args, outcome.Status)
	}
	return before, after, eachFile(dir, func(name string, f file) { after[name] = f.sum })
}
