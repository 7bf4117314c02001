package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/oci"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/verify"
	"github.com/provgate/provgate/manifest"
)

func imageCommand(a *app) *cobra.Command {
	return group("image", "Verify and approve container images", imageVerify(a), imageApprove(a))
}

// checkImages finds the mistakes in references that were typed.
func checkImages(as string, references ...string) error {
	for _, given := range references {
		if strings.HasPrefix(given, oci.LayoutPrefix) {
			given = cmp.Or(as, "unnamed")
		} else if as != "" {
			return usageError{fmt.Errorf("--as names the image in a layout, and %s is none", given)}
		}
		if _, err := oci.ParseReference(given); err != nil {
			return usageError{err}
		}
	}
	return nil
}

type imageReport struct {
	Reference string              `json:"reference"`
	Pinned    string              `json:"pinned"`
	Evidence  []manifest.Evidence `json:"evidence"`
	Covers    []oci.Child         `json:"covers"`
	// Through is the index whose signatures count for it.
	Through manifest.Digest `json:"through,omitzero"`
	// Unsigned says that the policy allows its digest, so that no signature was looked for.
	Unsigned bool `json:"unsigned,omitzero"`
}

func reportImage(given string, image verify.Image) imageReport {
	return imageReport{given, image.Pinned.String(), image.Evidence, image.Covers(), image.Through(), image.Unsigned}
}

func imageVerify(a *app) *cobra.Command {
	var o verify.ImageOptions
	var files []string
	command := &cobra.Command{
		Use:   "verify [flags] REFERENCE...",
		Short: "Check an image's signatures and attestations, and print its pinned reference",
		Long: `Check an image's signatures and attestations against its image block, or against the signer that the flags name.
REFERENCE is in a registry, or in an OCI layout: oci:DIR, oci:DIR:TAG or oci:DIR@DIGEST.`,
		Example: `  provgate image verify oci.acme.test/acme/app:1.4
  provgate image verify --key cosign.pub oci:saved
  provgate image verify -f Dockerfile -f compose.yaml
  provgate image verify -f deploy`,
		RunE: a.looking(func(cmd *cobra.Command, s *session.Session, args []string) error {
			if len(args)+len(files) == 0 {
				return usageError{errors.New("name an image, or a file with -f")}
			}
			if err := cmp.Or(checkSignerFlags(o.Options), checkImages(o.As, args...)); err != nil {
				return err
			}
			checked, err := verify.Images(cmd.Context(), s, args, files, o)
			if err != nil {
				return err
			}
			return a.showImages(checked)
		}),
	}
	signerFlags(command, &o.Options)
	command.Flags().StringArrayVarP(&files, "file", "f", nil,
		"check every image that a Dockerfile, a Compose file or Kubernetes YAML `FILE` names, or a folder of them; repeatable")
	command.Flags().StringVar(&o.As, "as", "", "take the image in a layout for this `REFERENCE`")
	return command
}

func (a *app) showImages(checked []verify.CheckedImage) error {
	var reports []imageReport
	var problems problem.List
	for _, c := range checked {
		if c.Err != nil {
			problems = append(problems, c.Err)
			continue
		}
		reports = append(reports, reportImage(c.Given, c.Image))
		if a.json {
			continue
		}
		a.ui.Notice("verified %s", c.Given)
		for _, e := range c.Evidence {
			a.ui.line("  %s", verify.DescribeEvidence(e))
		}
		if c.Unsigned {
			a.ui.line("  %s", verify.ByDigestAlone)
		}
		if c.Through() != "" {
			a.ui.line("  through the index %s", c.Through())
		}
		for _, child := range c.Covers() {
			a.ui.line("  covers %s %s", child.Digest, child.Platform)
		}
		if c.Approved != "" && c.Approved != c.Pinned.Digest {
			a.ui.Notice("the tag has moved; it is approved as %s until: %s", c.Approved.Short(),
				problem.Command("image", "approve", c.Reference.String()))
		}
		say("%s", c.Pinned)
	}
	if len(problems) > 0 && len(reports) > 0 {
		return partlyDone{problems.Err(), "images", reports}
	}
	if len(problems) > 0 {
		return problems.Err()
	}
	return a.report("images", reports, func() {})
}

func imageApprove(a *app) *cobra.Command {
	var as string
	var consent bool
	command := &cobra.Command{
		Use:     "approve [flags] REFERENCE",
		Short:   "Verify an image and pin it, for run --image, the gate and serve",
		Example: "  provgate image approve oci.acme.test/acme/app:1.4\n  provgate image approve --as oci.acme.test/acme/app:1.4 oci:saved",
		Args:    cobra.ExactArgs(1),
		RunE: a.signing(func(cmd *cobra.Command, s *session.Session, args []string) error {
			if err := checkImages(as, args...); err != nil {
				return err
			}
			image, approval, err := admit.Image(cmd.Context(), s, args[0], as, consent)
			if err != nil {
				return err
			}
			return a.report("images", []imageReport{reportImage(args[0], image)}, func() {
				if approval.Change == nil {
					a.ui.Notice("%s was already approved", image.Reference)
				} else {
					a.ui.Notice("approved %s", image.Reference)
				}
				say("%s", image.Pinned)
			})
		}),
	}
	command.Flags().BoolVarP(&consent, "yes", "y", false, "approve without asking; every check still applies")
	command.Flags().StringVar(&as, "as", "", "take the image in a layout for this `REFERENCE`")
	a.proposalFlag(command)
	return command
}
