package admit

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/provenance"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/internal/verify"
	"github.com/provgate/provgate/manifest"
)

const archivePrefix = "archive-"

// ArchiveKey is that of the manifest that pins a plugin's archive and holds its evidence.
func ArchiveKey(digest manifest.Digest) string { return archivePrefix + digest.Hex() }

// An ArchivePlan names the ecosystem that installs an archive, if one does.
type ArchivePlan struct {
	Ecosystem string `json:"ecosystem,omitzero"`
}

// An Archive asks to pin a plugin's file, with the evidence that lies beside it.
type Archive struct {
	// Staged is a copy, so that what is verified is what is kept.
	Staged string
	// Pin has no evidence.
	Pin   manifest.Package
	Files *treestore.Unit
	Plan  ArchivePlan
	// Demand is that of the plugin's block. A signature that cannot be checked is an error only if this is unmet without it.
	Demand policy.Demand
}

// OpenArchive copies a file into the folder work, and unpacks it. The store must be held while its Files are read.
func OpenArchive(ctx context.Context, s *session.Session, file, work string) (*Archive, error) {
	name := filepath.Base(file)
	a := &Archive{Staged: filepath.Join(work, "archive", name)}
	digest, err := a.stage(file, s.Policy.Limits.Artifact)
	if err != nil {
		return nil, err
	}
	a.Pin = manifest.Package{
		PURL: ecosystem.PURL(generic, name, "", "checksum", string(digest)), Name: name, URL: "file:" + name, Digest: digest,
	}
	if err := s.Repo.Check(a.Pin); err != nil {
		return nil, err
	}
	if err := s.Store.PutFile(a.Staged, digest); err != nil {
		return nil, err
	}
	if a.Files, err = s.Sources.Downloads().UnpackPlugin(ctx, a.Pin); err != nil {
		return nil, err
	}
	for _, eco := range all.Ecosystems {
		if alone := eco.Traits().Alone; alone != nil && alone.Owns(name, a.Files) {
			a.Plan.Ecosystem = eco.Name()
		}
	}
	return a, nil
}

// stage links the files beside the archive beside its copy.
func (a *Archive) stage(file string, limit int64) (manifest.Digest, error) {
	if info, err := os.Stat(file); err == nil && info.Size() > limit {
		return "", problem.Refuse("%s: it is larger than %s, which is the limit", file, humanize.IBytes(uint64(limit))).
			Hint("the limits block of the policy can raise it")
	}
	from, name := filepath.Split(file)
	dir := filepath.Dir(a.Staged)
	if err := os.Mkdir(dir, 0o700); err != nil {
		return "", err
	}
	beside, _ := os.ReadDir(from) // then it has no evidence
	for _, entry := range beside {
		if strings.HasPrefix(entry.Name(), name+".") {
			if err := os.Symlink(filepath.Join(from, entry.Name()), filepath.Join(dir, entry.Name())); err != nil {
				return "", err
			}
		}
	}
	if err := filetree.CopyFile(a.Staged, file); err != nil {
		return "", err
	}
	digests, err := provenance.DigestFile(a.Staged)
	if err != nil {
		return "", err
	}
	return digests[0], nil
}

func (a *Archive) establish(ctx context.Context, in admission) (*Candidate, error) {
	s := in.session
	found, err := verify.Evidence(ctx, s, a.Staged, s.Policy.PluginSigners().Checks(), a.Demand)
	if err != nil {
		return nil, err
	}
	pin := a.Pin
	key := ArchiveKey(pin.Digest)
	// Another block may rest on what was found before.
	if earlier, _ := recorded(s, key); len(earlier) > 0 {
		pin.Evidence = slices.DeleteFunc(slices.Clone(earlier[0].Evidence), func(e manifest.Evidence) bool { return slices.Contains(found, e) })
	}
	pin.Evidence = append(pin.Evidence, found...)
	candidate := &Candidate{
		Change:   approve.Change{Name: "the plugin in " + pin.Name, Packages: 1, Added: []string{string(pin.Digest)}},
		manifest: manifest.Manifest{Key: key, Name: pin.Name, Ecosystem: generic, Packages: []manifest.Package{pin}},
	}
	for _, e := range pin.Evidence {
		candidate.Change.Signed = append(candidate.Change.Signed, verify.DescribeEvidence(e))
	}
	candidate.manifest.Plan, err = ecosystem.EncodePlan(a.Plan)
	return candidate, err
}

// findArchive opens the signer's own copy of an archive, since no registry has one. Of several, it takes the one called name.
func (a admission) findArchive(ctx context.Context, digest manifest.Digest, name, work string) (*Archive, error) {
	dir := a.session.Project.Dir
	entries, _ := os.ReadDir(dir) // then it is not here
	found := ""
	for _, entry := range entries {
		if !entry.Type().IsRegular() || (found != "" && entry.Name() != name) {
			continue
		}
		if digests, err := provenance.DigestFile(filepath.Join(dir, entry.Name())); err == nil && digests[0] == digest {
			found = entry.Name()
		}
	}
	if found == "" {
		return nil, problem.Refuse("the proposal for %s: no file here is that archive", digest).
			Hint("sign it in the folder that has the archive and its signatures")
	}
	return OpenArchive(ctx, a.session, filepath.Join(dir, found), work)
}
