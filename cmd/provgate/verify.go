package main

import (
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/build"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/verify"
	"github.com/provgate/provgate/manifest"
)

func verifyCommand(a *app) *cobra.Command {
	var o verify.Options
	var layout, export string
	var layoutKeys []string
	open := func(options session.Options) (*session.Session, error) {
		if layout != "" {
			return admit.Open(options) // inspections run in a sandbox, and that takes a signed policy
		}
		return session.Look(options)
	}
	command := &cobra.Command{
		Use:   "verify [flags] FILE|DIGEST",
		Short: "Check a file against its provenance, a Sigstore bundle or an in-toto layout",
		Long: `Check what provgate build made against its provenance and the layout for builds.
For anybody else's file or digest, say who should have signed it: --key, or --issuer with --identity or --repository,
in which * stands for any text. Or name their in-toto layout.`,
		Example: `  provgate verify dist/scanner-1.2.0.tgz
  provgate verify tool.tar.gz --issuer https://ci.acme.test --repository 'https://git.acme.test/acme/*'
  provgate verify sha256:HEX --bundle tool.intoto.jsonl --key acme.pub
  provgate verify tool.tar.gz --layout links/root.layout --layout-key owner.pub`,
		Args: cobra.ExactArgs(1),
		RunE: a.with(open, func(cmd *cobra.Command, s *session.Session, args []string) error {
			_, noDigest := manifest.ParseDigest(args[0])
			switch foreign := o != (verify.Options{}); {
			case (foreign && layout+export != "") || (layout != "" && export != ""):
				return usageError{errors.New("--layout and --export go with no other way to verify")}
			case layout != "":
				return a.showChain(args[0])(build.VerifyLayout(cmd.Context(), s, args[0], layout, layoutKeys))
			case !foreign && noDigest != nil && s.Repo == nil:
				return noArtifactKey(s, args[0])
			case !foreign && noDigest != nil:
				return a.showChain(args[0])(build.Verify(cmd.Context(), s, args[0], export))
			case !o.NamesSigner():
				return errWhoSigned
			}
			if err := checkSignerFlags(o); err != nil {
				return err
			}
			result, err := verify.File(cmd.Context(), s, args[0], o)
			if err != nil {
				return err
			}
			return a.report("verified", result, func() {
				say("verified %s", args[0])
				showEvidence(result.Evidence)
				field("predicate", result.PredicateType)
				field("subject", strings.Join(result.Subjects, ", "))
			})
		}),
	}
	command.Flags().StringVar(&o.Bundle, "bundle", "",
		"read the signature from `FILE` (default: beside the file, as .sigstore.json, .intoto.jsonl and the like)")
	command.Flags().StringVar(&export, "export", "", "write the layout, links and policy key to `DIR`, for in-toto-verify")
	command.Flags().StringVar(&layout, "layout", "", "check against the in-toto layout in `FILE`, with the links beside that")
	command.Flags().StringArrayVar(&layoutKeys, "layout-key", nil, "require the layout to be signed by the public key in `FILE`; repeatable")
	command.MarkFlagsRequiredTogether("layout", "layout-key")
	signerFlags(command, &o)
	return command
}

func (a *app) showChain(file string) func(*build.Verified, error) error {
	return func(verified *build.Verified, err error) error {
		if err != nil {
			return err
		}
		return a.report("verified", verified, func() {
			say("verified %s", file)
			showEvidence(verified.Evidence)
			field("steps", strings.Join(verified.Steps, ", "))
			field("inspected", strings.Join(verified.Inspections, ", "))
			for _, rebuild := range verified.Rebuilds {
				field("rebuilt by", rebuild.Signer)
			}
		})
	}
}

// noArtifactKey is the verdict on a file of one's own, where there is no trust repository.
func noArtifactKey(s *session.Session, file string) error {
	if _, err := os.Stat(s.Project.Locate(file)); err != nil {
		return err
	}
	return problem.Refuse("%s: no artifact key signed it, since you have none and follow no team", file).
		Hint("for somebody else's artifact, %v", errWhoSigned)
}

var errWhoSigned = usageError{errors.New("say who should have signed: --key, or --issuer with --identity or --repository")}

func checkSignerFlags(o verify.Options) error {
	if o.NamesSigner() && ((o.Key != "") == (o.Issuer != "") || (o.Key != "" && o.Identity != "") || o.Key+o.Identity+o.Repository == "") {
		return errWhoSigned
	}
	return nil
}

func signerFlags(command *cobra.Command, o *verify.Options) {
	flags := command.Flags()
	flags.StringVar(&o.Key, "key", "", "require a signature by the public key in `FILE`")
	flags.StringVar(&o.Identity, "identity", "", "require this `SIGNER`: a workflow's URL or an e-mail address")
	flags.StringVar(&o.Issuer, "issuer", "", "require this identity provider's `URL`")
	flags.StringVar(&o.Repository, "repository", "", "require a build from this source repository's `URL`")
	flags.StringVar(&o.PredicateType, "predicate-type", "", "require an attestation of this `TYPE`")
	flags.StringVar(&o.TrustedRoot, "trusted-root", "", "check against the Sigstore trusted root in `FILE`, not the trust repository's")
}
