package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/keyring"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/team"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

func trustCommand(a *app) *cobra.Command {
	command := group("trust", "Share approvals and policy with a team",
		trustFollow(a), trustInit(a), trustStatus(a), trustKey(a), trustPending(a), trustSign(a), trustPublish(a),
		trustName(a), trustRenew(a), trustRotate(a))
	command.PersistentFlags().StringArrayVar(&a.keyFiles, "key", nil, "also sign with the key in `FILE`, or at that KMS URI; repeatable")
	return command
}

func (a *app) proposalFlag(command *cobra.Command) {
	command.Flags().StringVar(&a.proposal, "proposal", "", "in a team, write what others must sign or publish to `FILE`")
}

func trustInit(a *app) *cobra.Command {
	var roots, approvers []string
	var threshold int
	var encrypt bool
	var queue string
	command := &cobra.Command{
		Use:   "init FOLDER|s3://BUCKET/PREFIX",
		Short: "Publish a new repository for a team, and follow it",
		Long: `Publish a new repository for a team, and follow it. A role for which no public key is given gets a new key
in your state folder. trust rotate changes any role's keys later.`,
		Example: `  provgate trust init /srv/www/trust --approver ada.pub --approver bo.pub --threshold 2
  provgate trust init s3://acme-trust/main --root-key /mnt/usb/root.pub --key /mnt/usb/root.key`,
		Args: cobra.ExactArgs(1),
		RunE: a.with(session.Bare, func(_ *cobra.Command, s *session.Session, args []string) error {
			rootKeys, _, rootErr := team.ReadKeys(s, roots)
			approverKeys, named, approverErr := team.ReadKeys(s, approvers)
			if err := cmp.Or(rootErr, approverErr, trust.CheckNames(nil, named, nil)); err != nil {
				return usageError{err}
			}
			holders := trust.Holders{"root": {Keys: rootKeys}, "approver": {Keys: approverKeys, Threshold: threshold}}
			if err := team.Init(s, args[0], queue, holders, encrypt); err != nil {
				return err
			}
			if err := team.Name(s, named); err != nil {
				return err
			}
			return a.showTrust(s)
		}),
	}
	flags := command.Flags()
	flags.StringArrayVar(&roots, "root-key", nil, "give the root role to this public `KEY`, or the one in that file; repeatable")
	flags.StringArrayVar(&approvers, "approver", nil, "make an approver of this public `[NAME=]KEY`, or the one in that file; repeatable")
	flags.IntVar(&threshold, "threshold", 1, "demand `N` approvers for each manifest")
	flags.StringVar(&queue, "queue", "", "send proposals to the queue at `LOCATION`: a folder, s3://BUCKET/PREFIX or a mirror's address")
	flags.BoolVar(&encrypt, "encrypt", false, "protect the new keys with a passphrase")
	return command
}

func trustFollow(a *app) *cobra.Command {
	var root string
	var stop bool
	command := &cobra.Command{
		Use:   "follow [LOCATION --root DIGEST]",
		Short: "Use a team's approvals and policy in place of your own",
		Long: "Use a team's approvals and policy in place of your own. LOCATION is a URL, s3://BUCKET/PREFIX or a folder. With none, " +
			"refresh now.",
		Example: "  provgate trust follow https://trust.acme.test --root sha256:HEX",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case stop && (len(args) > 0 || root != ""):
				return usageError{errors.New("--stop stands alone")}
			case len(args) == 0 && root != "":
				return usageError{errors.New("--root needs a LOCATION")}
			case len(args) == 0 && !stop:
				return a.team(func(_ *cobra.Command, s *session.Session, _ []string) error {
					if err := s.Adopt(s.Repo.Update()); err != nil {
						return err
					}
					admit.FetchApprovals(cmd.Context(), s)
					return a.showTrust(s)
				})(cmd, args)
			}
			return a.with(session.Bare, func(_ *cobra.Command, s *session.Session, args []string) error {
				if stop {
					if err := team.Leave(s); err != nil {
						return err
					}
					return a.report("stopped", true, func() { a.ui.Notice("your personal approvals and policy count again") })
				}
				digest, err := manifest.ParseDigest(root)
				if err != nil {
					return usageError{errors.New("--root must give the sha256: digest that your team's admin has published")}
				}
				if err := team.Follow(s, args[0], digest); err != nil {
					return err
				}
				admit.FetchApprovals(cmd.Context(), s)
				return a.showTrust(s)
			})(cmd, args)
		},
	}
	command.Flags().StringVar(&root, "root", "", "the `DIGEST` of the repository's first root")
	command.Flags().BoolVar(&stop, "stop", false, "go back to your personal repository")
	return command
}

// team gives an action a session that follows a team.
func (a *app) team(do action) func(*cobra.Command, []string) error {
	return a.looking(func(cmd *cobra.Command, s *session.Session, args []string) error {
		if s.Repo == nil || !s.Repo.Team() {
			return problem.Fail("no team's repository is followed").Hint("to follow one: provgate trust follow LOCATION --root DIGEST")
		}
		return do(cmd, s, args)
	})
}

type keyReport struct {
	Name   string `json:"name"`
	Public string `json:"public"`
}

func trustKey(a *app) *cobra.Command {
	var uri string
	var encrypt bool
	command := &cobra.Command{
		Use:   "key [NAME|PATH]",
		Short: "Make a signing key and print its public half; with no name, list yours",
		Example: `  provgate trust key --encrypt ada > ada.pub
  provgate trust key /mnt/usb/root
  provgate trust key --kms vault://approver ci`,
		Args: cobra.MaximumNArgs(1),
		RunE: a.with(session.Bare, func(_ *cobra.Command, s *session.Session, args []string) error {
			if len(args) == 1 {
				key, err := team.NewKey(s, args[0], uri, encrypt)
				if err != nil {
					return err
				}
				made := keyReport{key.Name, keyring.Format(key.Public())}
				return a.report("keys", []keyReport{made}, func() { say("%s", made.Public) })
			}
			if encrypt || uri != "" {
				return usageError{errors.New("--encrypt and --kms need a NAME for the new key")}
			}
			keys, err := s.Keys.List()
			if err != nil {
				return err
			}
			var listed []keyReport
			for _, key := range keys {
				listed = append(listed, keyReport{key.Name, keyring.Format(key.Public())})
			}
			return a.report("keys", listed, func() {
				for _, key := range listed {
					say("%s  %s", key.Public, key.Name)
				}
			})
		}),
	}
	command.Flags().StringVar(&uri, "kms", "", "refer to the Ed25519 key at `URI`, through the plugin sigstore-kms-SCHEME")
	command.Flags().BoolVar(&encrypt, "encrypt", false, "protect it with a passphrase, from the terminal or $"+keyring.PassphraseVariable)
	command.MarkFlagsMutuallyExclusive("kms", "encrypt")
	return command
}

func trustRenew(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "renew",
		Short: "Sign a new timestamp, and whatever else is about to expire and has its key at hand",
		Long: `Sign a new timestamp, and whatever else is about to expire and has its key at hand.
If the policy names a feed of advisories, then revoke the approved packages that it lists as malware.`,
		Example: "  provgate trust renew   # daily, wherever the online key is",
		Args:    cobra.NoArgs,
		RunE: a.with(session.Bare, func(cmd *cobra.Command, s *session.Session, _ []string) error {
			if err := team.Renew(s); err != nil {
				return err
			}
			unrevoked := team.RevokeMalware(cmd.Context(), s)
			return cmp.Or(a.showTrust(s), afterReport(a.ui, unrevoked))
		}),
	}
}

func trustRotate(a *app) *cobra.Command {
	var add, remove []string
	var threshold int
	command := &cobra.Command{
		Use:   "rotate root|policy|approver|online|artifact",
		Short: "Add or remove a role's keys, or change its threshold",
		Long: `Add or remove a role's keys, or change its threshold. This takes the online key and the policy key,
and for the root, policy and online roles the root keys too. A manifest counts only while enough of its signers are approvers.`,
		Example: "  provgate trust rotate approver --add cy.pub --remove bo.pub\n  provgate trust rotate online --add new.pub --remove " +
			"old.pub --key /mnt/usb/root.key",
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		ValidArgs: slices.Clone(team.Roles),
		RunE: a.signing(func(_ *cobra.Command, s *session.Session, args []string) error {
			added, named, addErr := team.ReadKeys(s, add)
			removed, _, removeErr := team.ReadKeys(s, remove)
			if err := cmp.Or(addErr, removeErr); err != nil {
				return usageError{err}
			}
			if len(add)+len(remove) == 0 && threshold == 0 {
				return usageError{fmt.Errorf("say what to change about the %s role", args[0])}
			}
			if args[0] == "approver" {
				if err := trust.CheckNames(s.Repo, named, removed); err != nil {
					return err
				}
			}
			if err := team.Rotate(s, args[0], added, removed, threshold); err != nil {
				return err
			}
			if args[0] == "approver" {
				if err := team.Name(s, named); err != nil {
					return err
				}
			}
			return a.showTrust(s)
		}),
	}
	command.Flags().StringArrayVar(&add, "add", nil, "add this public `KEY`, or the one in that file; repeatable")
	command.Flags().StringArrayVar(&remove, "remove", nil, "remove this public `KEY`; repeatable")
	command.Flags().IntVar(&threshold, "threshold", 0, "demand `N` of the approvers or root keys")
	return command
}
