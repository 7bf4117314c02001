package approve

import (
	"bytes"
	"context"
	"errors"
	"net/url"

	"github.com/git-pkgs/purl"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/provenance"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

// NewVerifier checks evidence against the roots in the policy, else those in the
// trust repository, which get there from Sigstore's TUF repository when first needed.
func NewVerifier(repo *trust.Repository, signed *policy.Policy, client *upstream.Client) *provenance.Verifier {
	return newVerifier(repo, signed, client, repo != nil)
}

// newVerifier signs the roots that it fetches into the repository only if told to keep them.
func newVerifier(repo *trust.Repository, signed *policy.Policy, client *upstream.Client, keep bool) *provenance.Verifier {
	s := signed.Sigstore
	return provenance.New(func(ctx context.Context, name string, fresh bool) ([]byte, error) {
		given := s.TrustedRoot
		key := "trusted_root"
		target := name
		if name == provenance.RegistryKeys {
			public, _ := url.Parse(purl.DefaultRegistry("npm"))
			given = s.RegistryKeys
			key = "registry_keys"
			target = public.Host + "/keys.json"
		}
		if given != "" {
			return []byte(given), nil
		}
		mirror := provenance.Mirror{URL: s.TUFURL, Fetch: client.ForTUF(ctx)}
		// What one Sigstore instance said must not outlive the policy that chose it.
		if s.TUFRoot != "" {
			mirror.Root = []byte(s.TUFRoot)
			name = manifest.Sum(mirror.Root).Hex()[:16] + "-" + name
		}
		var stored []byte
		err := trust.ErrNotFound
		if repo != nil {
			stored, err = repo.EvidenceRoot(name)
		}
		if !errors.Is(err, trust.ErrNotFound) && (err != nil || !fresh) {
			return stored, err
		}
		document, err := mirror.Target(target)
		if err != nil {
			return nil, problem.Fail("cannot check its evidence, because Sigstore's TUF repository did not give %s: %w", target, err).
				Hint(`where that is out of reach, put a copy in the policy: sigstore { %s = file("...") }`, key)
		}
		if !keep {
			return document, nil
		}
		if !bytes.Equal(document, stored) {
			_, err = repo.SetEvidenceRoot(name, document)
		}
		if repo.Team() && err != nil {
			return document, nil //nolint:nilerr // only an admin can keep it, and it is verified either way
		}
		return document, err
	})
}
