package build

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/provgate/provgate/internal/chain"
	"github.com/provgate/provgate/internal/compare"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/provenance"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/internal/verify"
	"github.com/provgate/provgate/manifest"
)

// Rebuilt is how an artifact compares with what its source builds to.
type Rebuilt struct {
	Artifact       string          `json:"artifact"`
	Digest         manifest.Digest `json:"digest"`
	Source         *Source         `json:"source"`
	compare.Result `json:",inline"`
	// Inputs are those that differ from its provenance, if provgate wrote that.
	Inputs []Change `json:"inputs"`
	// Link is empty unless it matched and an artifact key is at hand.
	Link string `json:"link,omitzero"`
	Run  string `json:"run"`
}

// Rebuild builds the source again and compares. A match is signed; a difference is no error here.
func Rebuild(ctx context.Context, s *session.Session, o Options, artifact string) (*Rebuilt, error) {
	file := s.Project.Locate(artifact)
	digests, err := provenance.DigestFile(file)
	if err != nil {
		return nil, err
	}
	earlier, subject := recordBeside(s, file)
	h := readHints(file, earlier, s.Policy.Limits)
	h.file, _ = filepath.EvalSymlinks(file) // it has just been read
	h.name = cmp.Or(subject, filepath.Base(file))
	w, err := build(ctx, s, o, h)
	if err != nil {
		return nil, err
	}
	defer w.discard()
	output, err := w.counterpart(h.name)
	if err != nil {
		return nil, err
	}
	r := &Rebuilt{Artifact: artifact, Digest: digests[0], Source: w.source, Run: w.outcome.Log.ID}
	if r.Result, err = compare.Files(file, output, s.Policy.Limits); err != nil {
		return nil, err
	}
	if again, err := provenance.DigestFile(file); err != nil || again[0] != digests[0] {
		return nil, problem.Fail("%s was changed while it was rebuilt", artifact)
	}
	if earlier != nil {
		now, err := w.record()
		if err != nil {
			return nil, err
		}
		r.Inputs = changes(earlier, now)
	}
	if r.Verdict != compare.Different {
		r.Link, err = VouchBeside(s, file, w.product(h.name, digests, r.Verdict))
	}
	return r, err
}

func recordBeside(s *session.Session, file string) (r *record, subject string) {
	// It may have none.
	beside, _ := ecosystem.ReadProjectFile(filepath.Dir(file), filepath.Base(file)+provenanceEnding, s.Policy.Limits.Document)
	return readRecord(beside)
}

// IsOwn reports whether the provenance beside a file says that provgate has built it.
func IsOwn(s *session.Session, file string) bool {
	r, _ := recordBeside(s, file)
	return r != nil
}

// VouchBeside signs a match, and also writes the link beside the artifact to be passed on.
func VouchBeside(s *session.Session, file string, product chain.Product) (string, error) {
	name, link, err := signMatch(s, product)
	if link == nil || err != nil {
		return "", err
	}
	return file + "." + name, replace(file+"."+name, 0o644, line(link))
}

// Vouch signs a match, and returns where its link is kept. That is empty if the user has no artifact key.
func Vouch(s *session.Session, product chain.Product) (string, error) {
	name, link, err := signMatch(s, product)
	if link == nil || err != nil {
		return "", err
	}
	return filepath.Join(s.Dirs.Links(), product.Digests[0].Hex(), chain.KeptName(name, link)), nil
}

// signMatch keeps the link as evidence.
func signMatch(s *session.Session, product chain.Product) (name string, link []byte, err error) {
	key, err := s.Repo.ArtifactSigner()
	if errors.Is(err, trust.ErrNoKey) {
		s.UI.Notice("the match is not signed, because you have no artifact key")
		return "", nil, nil
	} else if err != nil {
		return "", nil, err
	}
	if name, link, err = chain.SignLink(chain.Rebuild, product, key); err != nil {
		return "", nil, err
	}
	return name, link, verify.KeepLink(s, name, link, product.Digests)
}

// counterpart finds the output that has the artifact's name or, since files get renamed, the only one of its kind.
func (w *workshop) counterpart(name string) (string, error) {
	names := slices.Sorted(maps.Keys(w.outputs))
	alike := slices.DeleteFunc(slices.Clone(names), func(other string) bool { return filepath.Ext(other) != filepath.Ext(name) })
	for _, candidates := range [][]string{{name}, alike, names} {
		if len(candidates) == 1 && w.outputs[candidates[0]] != "" {
			return w.outputs[candidates[0]], nil
		}
	}
	return "", problem.Refuse("%s: the source builds no such file, only %s", name, text.Few(names, 5))
}

func readHints(file string, earlier *record, limits policy.Limits) (h hints) {
	if earlier != nil {
		definition := earlier.BuildDefinition
		return hints{
			dir: definition.ExternalParameters.Directory, time: time.Unix(definition.InternalParameters.SourceDateEpoch, 0),
			python: definition.InternalParameters.Python,
		}
	}
	if read := archiveRecipe(file).Hints; read != nil {
		h.dir, h.python = read(func(pattern string) []byte { return compare.ReadMember(file, pattern, limits) })
	}
	return h
}
